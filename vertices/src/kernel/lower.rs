//! Turns a typed formula into primitives on words, with every rounding and wrap spelt out.

use std::collections::HashMap;

use isa::ElementType::{self, Bool, F16, F32, U32};
use smallvec::SmallVec;

use super::fused::Fused;
use super::primitive::Primitive;
use super::rounding::{FloatMode, Rounding};
use super::simd::Word;
use crate::formula::{Binary, Formula, FormulaNode, Op, Unary};

/// Values that are each defined once, operands first.
#[derive(Default)]
pub(super) struct Lowered {
    pub definitions: Vec<Definition>,
    /// For each value, whether it is the same for all elements.
    pub uniform: Vec<bool>,
    /// The result, as an element.
    pub result: ValueId,
    known: HashMap<Definition, ValueId>,
}

/// An index into [`Lowered::definitions`].
pub(super) type ValueId = usize;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Definition {
    /// An element, not yet widened.
    Input(usize),
    Constant(u32),
    Apply(Primitive, ValueIds),
    Fused {
        fused: Fused,
        /// These all vary by element.
        operands: ValueIds,
        /// These are all uniform.
        coefficients: ValueIds,
    },
}

pub(super) type ValueIds = SmallVec<[ValueId; 4]>;

impl Definition {
    /// The operands, and then any coefficients.
    pub fn reads(&self) -> (&[ValueId], &[ValueId]) {
        match self {
            Self::Input(_) | Self::Constant(_) => (&[], &[]),
            Self::Apply(_, operands) => (operands, &[]),
            Self::Fused { operands, coefficients, .. } => (operands, coefficients),
        }
    }
}

impl Lowered {
    pub fn new(formula: &Formula, mode: FloatMode) -> Self {
        let mut lowered = Self::default();
        let mut words = Vec::with_capacity(formula.nodes.len());
        let scalars = narrowed_scalars(formula);
        for (site, &node) in formula.nodes.iter().enumerate() {
            let round = Primitive::Round(Rounding { mode, site: site as u32, of_scalar: scalars[site] });
            words.push(lowered.node(formula, node, &words, round));
        }
        lowered.result = lowered.narrow(formula.result_type(), words[words.len() - 1]);
        lowered
    }

    /// The values that the result needs, in order.
    pub fn live(&self) -> Vec<ValueId> {
        let mut live = vec![false; self.definitions.len()];
        live[self.result] = true;
        for (value, definition) in self.definitions.iter().enumerate().rev() {
            let (operands, coefficients) = definition.reads();
            if live[value] {
                operands.iter().chain(coefficients).for_each(|&operand| live[operand] = true);
            }
        }
        (0..live.len()).filter(|&value| live[value]).collect()
    }

    /// Whether the result depends on any rounding to `f16`.
    pub fn rounds(&self) -> bool {
        self.live().into_iter().any(|value| {
            matches!(
                self.definitions[value],
                Definition::Apply(Primitive::Round(_) | Primitive::RoundAndNarrow(_), _)
            )
        })
    }

    pub fn apply(&mut self, primitive: Primitive, operands: &[ValueId]) -> ValueId {
        let uniform = operands.iter().all(|&operand| self.uniform[operand]);
        let fused = if uniform { None } else { self.fuse(primitive, operands) };
        self.define(fused.unwrap_or_else(|| Definition::Apply(primitive, operands.into())), uniform)
    }

    pub fn constant(&mut self, word: u32) -> ValueId {
        self.define(Definition::Constant(word), true)
    }

    fn define(&mut self, definition: Definition, uniform: bool) -> ValueId {
        *self.known.entry(definition).or_insert_with_key(|definition| {
            self.definitions.push(definition.clone());
            self.uniform.push(uniform);
            self.definitions.len() - 1
        })
    }

    fn with_constant(&mut self, primitive: Primitive, value: ValueId, word: u32) -> ValueId {
        let constant = self.constant(word);
        self.apply(primitive, &[value, constant])
    }

    fn node(
        &mut self,
        formula: &Formula,
        FormulaNode { op, ty }: FormulaNode,
        words: &[ValueId],
        round: Primitive,
    ) -> ValueId {
        let type_of = |node: usize| formula.nodes[node].ty;
        let value = match op {
            Op::Input(index) => {
                let element = self.define(Definition::Input(index), formula.inputs[index].scalar);
                if ty.size() == 4 { element } else { self.apply(Primitive::Widen(ty), &[element]) }
            }
            Op::Constant(bits) => self.constant(Word::widen(ty, bits).0),
            Op::Cast(a) if type_of(a) == ty => return words[a],
            Op::Cast(a) => self.cast(type_of(a), ty, words[a]),
            Op::Unary(op, a) if type_of(a).is_float() => self.apply(Primitive::FloatUnary(op), &[words[a]]),
            Op::Unary(op, a) => self.integer_unary(op, ty, words[a]),
            Op::Binary(op, a, b) => self.binary(op, type_of(a), words[a], words[b]),
            Op::Select(condition, yes, no) => {
                self.apply(Primitive::Select, &[words[condition], words[yes], words[no]])
            }
            Op::Clip(x, low, high) => {
                let raised = self.binary(Binary::Maximum, ty, words[x], words[low]);
                self.binary(Binary::Minimum, ty, raised, words[high])
            }
        };
        if ty != F16 || is_exact(op) {
            return value;
        }
        let value = match op {
            Op::Unary(Unary::Exp | Unary::Exp2 | Unary::Expm1, a) => self.keep_finite(value, &[words[a]]),
            Op::Binary(Binary::Power, a, b) => {
                // A negative power of zero is a true infinity, which the reciprocal's test tells apart.
                let reciprocal = self.apply(Primitive::FloatUnary(Unary::Reciprocal), &[words[a]]);
                self.keep_finite(value, &[words[a], reciprocal, words[b]])
            }
            _ => value,
        };
        self.apply(round, &[value])
    }

    /// Where all the `witnesses` are finite, an infinity is only an `f32` overflow, and must round as one.
    fn keep_finite(&mut self, value: ValueId, witnesses: &[ValueId]) -> ValueId {
        let mut finite = self.with_constant(Primitive::Float(Binary::Minimum), value, f32::MAX.to_bits());
        finite = self.with_constant(Primitive::Float(Binary::Maximum), finite, f32::MIN.to_bits());
        for &witness in witnesses {
            let is_finite = self.apply(Primitive::FloatUnary(Unary::IsFinite), &[witness]);
            finite = self.apply(Primitive::Select, &[is_finite, finite, value]);
        }
        finite
    }

    fn cast(&mut self, from: ElementType, to: ElementType, value: ValueId) -> ValueId {
        match (from.is_float(), to.is_float()) {
            _ if to == Bool => self.with_constant(arithmetic(Binary::NotEqual, from), value, 0),
            (true, true) => value,
            (false, true) => self.apply(Primitive::IntToFloat { signed: from != U32 }, &[value]),
            (false, false) => self.wrap(to, value),
            (true, false) => {
                let word = self.apply(Primitive::FloatToInt { signed: to != U32 }, &[value]);
                if to.size() == 4 {
                    return word;
                }
                let (low, high) = integer_range(to).into_inner();
                let raised = self.with_constant(Primitive::Signed(Binary::Maximum), word, low as u32);
                self.with_constant(Primitive::Signed(Binary::Minimum), raised, high as u32)
            }
        }
    }

    fn integer_unary(&mut self, op: Unary, ty: ElementType, x: ValueId) -> ValueId {
        let (zero, signed) = (self.constant(0), ty.is_signed_integer());
        match op {
            Unary::Negative => self.binary(Binary::Subtract, ty, zero, x),
            Unary::Abs if signed => {
                let negative = self.binary(Binary::Subtract, ty, zero, x);
                self.binary(Binary::Maximum, ty, x, negative)
            }
            Unary::Abs => x,
            Unary::Sign => {
                let capped = self.with_constant(arithmetic(Binary::Minimum, ty), x, 1);
                self.with_constant(Primitive::Signed(Binary::Maximum), capped, -1_i32 as u32)
            }
            Unary::Square => self.binary(Binary::Multiply, ty, x, x),
            Unary::Relu => self.binary(Binary::Maximum, ty, x, zero),
            Unary::Invert => {
                let ones = if signed { u32::MAX } else { *integer_range(ty).end() as u32 };
                self.with_constant(Primitive::Unsigned(Binary::Xor), x, ones)
            }
            _ => unreachable!("{} does not accept {ty}", op.name()),
        }
    }

    fn binary(&mut self, op: Binary, ty: ElementType, a: ValueId, b: ValueId) -> ValueId {
        use Binary::{Add, Divide, Multiply, Power, ShiftLeft, Subtract};
        let (op, a, b) = match op {
            Binary::Greater => (Binary::Less, b, a),
            Binary::GreaterEqual => (Binary::LessEqual, b, a),
            Power if ty.is_float() && self.definitions[b] == Definition::Constant(2_f32.to_bits()) => {
                (Multiply, a, a)
            }
            _ => (op, a, b),
        };
        let value = self.apply(arithmetic(op, ty), &[a, b]);
        let can_wrap =
            ty.is_integer() && matches!(op, Add | Subtract | Multiply | Divide | Power | ShiftLeft);
        if can_wrap { self.wrap(ty, value) } else { value }
    }

    fn wrap(&mut self, ty: ElementType, value: ValueId) -> ValueId {
        if ty.size() == 4 {
            return value;
        }
        let element = self.apply(Primitive::Narrow(ty), &[value]);
        self.apply(Primitive::Widen(ty), &[element])
    }

    fn narrow(&mut self, ty: ElementType, word: ValueId) -> ValueId {
        match &self.definitions[word] {
            _ if ty.size() == 4 => word,
            Definition::Apply(Primitive::Widen(from), operands) if *from == ty => operands[0],
            Definition::Apply(Primitive::Round(rounding), operands) if ty == F16 => {
                self.apply(Primitive::RoundAndNarrow(*rounding), &[operands[0]])
            }
            // A scalar's word is its element already, unless a sign or a float was widened.
            _ if self.uniform[word] && !ty.is_float() && !ty.is_signed_integer() => word,
            _ => self.apply(Primitive::Narrow(ty), &[word]),
        }
    }
}

/// For each node, whether it is a scalar that is cast to `f16` as an operand of arithmetic.
fn narrowed_scalars(formula: &Formula) -> Vec<bool> {
    let (uniform, mut narrowed) = (formula.uniform_nodes(), vec![false; formula.nodes.len()]);
    for node in formula.nodes.iter().filter(|node| node.ty == F16 && matches!(node.op, Op::Binary(..))) {
        for operand in node.op.operands() {
            narrowed[operand] = uniform[operand] && matches!(formula.nodes[operand].op, Op::Cast(_));
        }
    }
    narrowed
}

/// The values of an integer type, or of `bool`.
pub(super) fn integer_range(ty: ElementType) -> std::ops::RangeInclusive<i64> {
    let count = if ty == Bool { 2 } else { 1 << (8 * ty.size()) };
    if ty.is_signed_integer() { -count / 2..=count / 2 - 1 } else { 0..=count - 1 }
}

fn arithmetic(op: Binary, ty: ElementType) -> Primitive {
    match ty {
        F32 | F16 => Primitive::Float(op),
        _ if ty.is_signed_integer() => Primitive::Signed(op),
        _ => Primitive::Unsigned(op),
    }
}

/// Whether `f16` operands always give a result that needs no rounding.
fn is_exact(op: Op) -> bool {
    use Unary::{Abs, Ceil, Floor, Negative, Relu, Rint, Round, Sign, Trunc};
    match op {
        Op::Input(_) | Op::Constant(_) | Op::Select(..) | Op::Clip(..) => true,
        Op::Cast(_) => false,
        Op::Unary(op, _) => matches!(op, Negative | Abs | Sign | Relu | Floor | Ceil | Trunc | Rint | Round),
        Op::Binary(op, ..) => matches!(op, Binary::Maximum | Binary::Minimum | Binary::Remainder),
    }
}
