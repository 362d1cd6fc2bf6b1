//! Building a formula with PopLibs' simplifications, and with each distinct part once.

use backend::array::decode;
use backend::tensor::Tensor;
use isa::ElementType;
use rustc_hash::FxHashMap;
use vertices::formula::{Binary, Formula, FormulaNode, Op, Unary};

#[derive(Default)]
pub(super) struct Builder {
    formula: Formula,
    tensors: Vec<Tensor>,
    uniform: Vec<bool>,
    nodes: FxHashMap<FormulaNode, usize>,
    inputs: FxHashMap<Tensor, usize>,
    /// Each cast that stands for an operation with no effect, and the node whose value it has.
    idle_casts: FxHashMap<usize, usize>,
}

impl Builder {
    pub fn ty(&self, node: usize) -> ElementType {
        self.formula.nodes[node].ty
    }

    pub fn is_uniform(&self, node: usize) -> bool {
        self.uniform[node]
    }

    pub fn input(&mut self, tensor: &Tensor) -> usize {
        *self.inputs.entry(tensor.clone()).or_insert_with(|| {
            self.tensors.push(tensor.clone());
            self.uniform.push(tensor.elements() == 1);
            self.formula.input(tensor.ty, tensor.elements() == 1)
        })
    }

    pub fn push(&mut self, op: Op, ty: ElementType) -> usize {
        if let Op::Binary(op, a, b) = op
            && let Some(simpler) = self.simplify(op, a, b, ty)
        {
            return simpler;
        }
        *self.nodes.entry(FormulaNode { op, ty }).or_insert_with(|| {
            self.uniform.push(op.operands().all(|operand| self.uniform[operand]));
            self.formula.push(op, ty)
        })
    }

    fn simplify(&mut self, op: Binary, a: usize, b: usize, ty: ElementType) -> Option<usize> {
        use Binary::{Add, And, Divide, Multiply, Power, Remainder, ShiftRight, Subtract};
        let constant = |node: usize| match self.formula.nodes[node].op {
            Op::Constant(bits) => Some(decode(self.ty(node), bits)),
            _ => None,
        };
        let unsigned = ty.is_integer() && !ty.is_signed_integer();
        let unary = match (op, constant(a), constant(b)) {
            (Add | Subtract, _, Some(0.0)) | (Multiply | Divide | Power, _, Some(1.0)) => {
                return Some(self.unchanged(a));
            }
            (Add, Some(0.0), _) | (Multiply, Some(1.0), _) => return Some(self.unchanged(b)),
            (Divide | Remainder, _, Some(divisor)) if unsigned && (divisor as u32).is_power_of_two() => {
                let divisor = divisor as u32;
                let (op, bits) =
                    if op == Divide { (ShiftRight, divisor.ilog2()) } else { (And, divisor - 1) };
                let right = self.push(Op::Constant(bits), ty);
                return Some(self.push(Op::Binary(op, a, right), ty));
            }
            (Power, _, Some(2.0)) => Unary::Square,
            (Power, _, Some(0.5)) => Unary::Sqrt,
            (Power, _, Some(-0.5)) => Unary::Rsqrt,
            (Power, _, Some(-1.0)) if ty.is_float() => Unary::Reciprocal,
            _ => return None,
        };
        Some(self.push(Op::Unary(unary, a), ty))
    }

    /// PopLibs leaves a cast in place of an operation with no effect, and that makes a fused loop scalar.
    fn unchanged(&mut self, node: usize) -> usize {
        if matches!(self.formula.nodes[node].op, Op::Constant(_)) || self.idle_casts.contains_key(&node) {
            return node;
        }
        let cast = self.push(Op::Cast(node), self.ty(node));
        self.idle_casts.insert(cast, node);
        cast
    }

    /// The formula of `result` alone. No simplification drops an input.
    pub fn finish(self, result: usize) -> (Formula, Vec<Tensor>) {
        // With nothing else to do, such a cast is only a copy.
        let copied = self.idle_casts.get(&result).filter(|&&node| self.formula.nodes[node].op.is_leaf());
        let result = copied.copied().unwrap_or(result);
        let mut used = vec![false; result + 1];
        used[result] = true;
        for node in (0..=result).rev() {
            if used[node] {
                self.formula.nodes[node].op.operands().for_each(|operand| used[operand] = true);
            }
        }
        let mut formula = Formula { inputs: self.formula.inputs, nodes: Vec::new() };
        let mut renumbered = vec![0; used.len()];
        for (old, node) in
            self.formula.nodes.iter().enumerate().take(used.len()).filter(|&(old, _)| used[old])
        {
            renumbered[old] = formula.push(node.op.with_operands(|operand| renumbered[operand]), node.ty);
        }
        (formula, self.tensors)
    }
}
