//! `map` and `fill`: an element-wise expression, as one generated codelet or a chain of library vertices.

use std::sync::Arc;

use backend::error::Result;
use backend::program::{Action, Map};
use backend::tensor::Tensor;
use vertices::cost::{self, Work};
use vertices::formula::{Formula, Op};

use super::constant::constant_bits;
use super::expr::{self, Expr};
use crate::graph::{Graph, Label, Mapping};

impl Graph {
    /// `out = expr`, with the operands broadcast to the shape of `out` and the result cast to its type.
    pub fn map(&mut self, out: &Tensor, expr: impl Into<Expr>) -> Result<()> {
        self.op("map", |graph| {
            graph.check_operand("out", out)?;
            graph.evaluate(out, expr.into()).map_err(|error| error.at("expr"))
        })
    }

    /// Checks that a map could give `expr` to a tensor of this type and shape, and appends nothing.
    pub(crate) fn check_map(
        &mut self,
        name: &str,
        ty: isa::ElementType,
        shape: &[usize],
        expr: &Expr,
    ) -> Result<()> {
        let out = self.blank().temporary(name, ty, shape, Mapping::Auto)?;
        self.capture(|graph| broadcast_all(&out, &expr::lower(graph, expr, ty)?.1).map(drop)).map(drop)
    }

    /// Sets every element.
    pub fn fill(&mut self, dst: &Tensor, value: f64) -> Result<()> {
        self.op("fill", |graph| {
            graph.check_operand("dst", dst)?;
            let what = format!("the value for `{}`", dst.name);
            let bits = constant_bits(&what, value, dst.ty).map_err(|error| error.at("value"))?;
            graph.set(dst, bits, Work::Fill(dst.ty))
        })
    }

    /// Gives every element these bits, at the cost of `work`.
    pub(crate) fn set(&mut self, dst: &Tensor, bits: u32, work: Work) -> Result<()> {
        let mut formula = Formula::default();
        formula.push(Op::Constant(bits), dst.ty);
        self.emit_map(Map { out: dst.clone(), inputs: Vec::new(), formula: Arc::new(formula), work })
    }

    /// `map` within the scope of the op being lowered.
    pub(crate) fn evaluate(&mut self, out: &Tensor, expr: Expr) -> Result<()> {
        let (formula, inputs) = expr::lower(self, &expr, out.ty)?;
        let spread = broadcast_all(out, &inputs)?;
        if out.elements() == 0 {
            return Ok(());
        }
        match formula.nodes[formula.nodes.len() - 1].op {
            Op::Constant(bits) => self.set(out, bits, Work::Fill(out.ty)),
            Op::Input(input) => self.emit_copy(out, &inputs[input]),
            _ if formula.operations() == 1
                || cost::fuses(&formula) && !spread.iter().any(Tensor::repeats) =>
            {
                self.emit_formula(out, formula, &inputs)
            }
            _ => self.chain(out, &formula, &inputs),
        }
    }

    /// `out = expr` in one step that costs what the library's `work` does.
    pub(crate) fn evaluate_as(&mut self, out: &Tensor, expr: Expr, work: Work) -> Result<()> {
        let map = self.lower_map(out, &expr, work)?;
        self.emit_map(map)
    }

    /// `out = expr` in one step, at the price of the vertex for `priced`, which reads the same tensors.
    pub(crate) fn evaluate_priced_as(&mut self, out: &Tensor, expr: Expr, priced: &Expr) -> Result<()> {
        let (formula, inputs) = expr::lower(self, priced, out.ty)?;
        let work = map_work(out, Arc::new(formula), &broadcast_all(out, &inputs)?);
        self.evaluate_as(out, expr, work)
    }

    pub(crate) fn lower_map(&mut self, out: &Tensor, expr: &Expr, work: Work) -> Result<Map> {
        let (formula, inputs) = expr::lower(self, expr, out.ty)?;
        Ok(Map { out: out.clone(), inputs: broadcast_all(out, &inputs)?, formula: Arc::new(formula), work })
    }

    fn emit_formula(&mut self, out: &Tensor, formula: Formula, inputs: &[Tensor]) -> Result<()> {
        let (formula, inputs) = (Arc::new(formula), broadcast_all(out, inputs)?);
        let work = map_work(out, formula.clone(), &inputs);
        self.emit_map(Map { out: out.clone(), inputs, formula, work })
    }

    /// One compute set for each operation, with its result in a temporary.
    fn chain(&mut self, out: &Tensor, formula: &Formula, inputs: &[Tensor]) -> Result<()> {
        self.fix_layouts_together(&[out].into_iter().chain(inputs).collect::<Vec<_>>());
        let mut results: Vec<Option<Tensor>> = Vec::new();
        for (number, node) in formula.nodes.iter().enumerate() {
            let label = match node.op {
                Op::Input(_) | Op::Constant(_) => {
                    results.push(if let Op::Input(input) = node.op {
                        Some(inputs[input].clone())
                    } else {
                        None
                    });
                    continue;
                }
                Op::Cast(_) => "cast",
                Op::Unary(op, _) => op.name(),
                Op::Binary(op, ..) => op.name(),
                Op::Select(..) => "where",
                Op::Clip(..) => "clip",
            };
            let (mut link, mut operands) = (Formula::default(), Vec::new());
            let op = node.op.with_operands(|operand| match &results[operand] {
                Some(tensor) => {
                    operands.push(tensor.clone());
                    link.input(tensor.ty, tensor.elements() == 1)
                }
                None => link.push(formula.nodes[operand].op, formula.nodes[operand].ty),
            });
            link.push(op, node.ty);
            if number + 1 == formula.nodes.len() {
                return self.emit_formula(out, link, &operands);
            }
            let result = self.link_result(label, node.ty, out, &operands)?;
            self.op(label, |graph| graph.emit_formula(&result, link, &operands))?;
            results.push(Some(result));
        }
        Ok(())
    }

    /// A temporary no larger than the operands need, mapped like `out` or else like one of them.
    fn link_result(
        &mut self,
        label: &'static str,
        ty: isa::ElementType,
        out: &Tensor,
        operands: &[Tensor],
    ) -> Result<Tensor> {
        let mut shape = vec![1; out.shape().len()];
        for operand in operands {
            let extents = shape.iter_mut().rev().zip(operand.shape().iter().rev());
            extents.for_each(|(extent, &needed)| *extent = needed.max(*extent));
        }
        let len = shape.iter().product::<usize>() as u64;
        let model = [out].into_iter().chain(operands).find(|model| model.elements() == len);
        let mapping = model.map_or(Mapping::Linear, |model| Mapping::Like(model.clone()));
        self.temporary(Label::after(out, label), ty, &shape, mapping)
    }

    /// Appends a map. If it would overwrite what it still has to read, it goes through a temporary.
    pub(crate) fn emit_map(&mut self, mut map: Map) -> Result<()> {
        if map.out.elements() == 0 {
            return Ok(());
        }
        self.fix_layouts_together(&[&map.out].into_iter().chain(&map.inputs).collect::<Vec<_>>());
        if !map.inputs_where(false).any(|input| map.out.clobbers(input)) {
            self.emit(Action::Map(vec![map]));
            return Ok(());
        }
        let result = self.temporary_like(Label::after(&map.out, "new"), map.out.ty, &map.out)?;
        let out = std::mem::replace(&mut map.out, result.clone());
        if let Work::Map { in_place, .. } = &mut map.work {
            *in_place = false;
        }
        self.emit(Action::Map(vec![map]));
        self.op("copy", |graph| graph.emit_copy(&out, &result))
    }
}

fn map_work(out: &Tensor, formula: Arc<Formula>, inputs: &[Tensor]) -> Work {
    Work::Map { formula, in_place: inputs.iter().any(|input| input.var == out.var && input.walks_like(out)) }
}

/// The inputs with the shape of `out`, apart from single elements, which stay as they are.
fn broadcast_all(out: &Tensor, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let spread =
        |input: &Tensor| if input.elements() == 1 { Ok(input.clone()) } else { input.broadcast_to(out) };
    inputs.iter().map(spread).collect()
}
