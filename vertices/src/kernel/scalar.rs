//! Formulas on single elements, as instructions over a table of slots.

use isa::ElementType;

use super::Fault;
use super::hash::{Indices, Noise, mix};
use super::lower::{Definition, Lowered};
use super::primitive::{MAX_OPERANDS, Pass, Primitive, divide};
use super::rounding::FloatMode;
use super::simd::Word;
use crate::formula::{Binary, Formula};

/// Instructions that give what a [`Kernel`](super::Kernel) gives at index 0. Only the last writes `out_slot`.
///
/// `new_slot` provides a slot that starts with the given bits, for a constant or a temporary.
pub fn compile(
    formula: &Formula,
    mode: FloatMode,
    input_slots: &[u32],
    out_slot: u32,
    new_slot: &mut dyn FnMut(u32) -> u32,
) -> Vec<Instruction> {
    let mut formula = formula.clone();
    formula.inputs.iter_mut().for_each(|input| input.scalar = true);
    let lowered = Lowered::new(&formula, mode);
    let (mut instructions, slots) = compile_uniforms(&lowered, input_slots, Some(out_slot), new_slot);
    if slots[lowered.result] != out_slot {
        instructions.push(Instruction::new(COPY, [slots[lowered.result]; MAX_OPERANDS], out_slot));
    }
    instructions
}

/// The instructions for every uniform value that the result needs, and each one's slot.
pub(super) fn compile_uniforms(
    lowered: &Lowered,
    input_slots: &[u32],
    out_slot: Option<u32>,
    new_slot: &mut dyn FnMut(u32) -> u32,
) -> (Vec<Instruction>, Vec<u32>) {
    let mut instructions = Vec::new();
    let mut slots = vec![0; lowered.definitions.len()];
    for value in lowered.live().into_iter().filter(|&value| lowered.uniform[value]) {
        slots[value] = match &lowered.definitions[value] {
            Definition::Input(index) => input_slots[*index],
            Definition::Constant(word) => new_slot(*word),
            Definition::Apply { primitive, operands, .. } => {
                let out = out_slot.filter(|_| value == lowered.result).unwrap_or_else(|| new_slot(0));
                let operands = std::array::from_fn(|index| slots[operands[index.min(operands.len() - 1)]]);
                instructions.push(Instruction::new(*primitive, operands, out));
                out
            }
        };
    }
    (instructions, slots)
}

const COPY: Primitive = Primitive::Narrow(ElementType::U32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Instruction {
    opcode: Opcode,
    primitive: Primitive,
    /// Those that the primitive lacks repeat its last.
    operands: [u32; MAX_OPERANDS],
    out: u32,
}

/// The primitives that loops mostly use, which take one jump to reach.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Opcode {
    Copy,
    FloatAdd,
    FloatSubtract,
    FloatMultiply,
    FloatDivide,
    FloatLess,
    SignedToFloat,
    UnsignedToFloat,
    Add,
    Subtract,
    Multiply,
    SignedRemainder,
    UnsignedRemainder,
    And,
    Xor,
    SignedLess,
    UnsignedLess,
    Equal,
    NotEqual,
    Other,
}

impl Instruction {
    /// `key` seeds stochastic rounding.
    #[inline(always)]
    pub fn execute(&self, slots: &mut [u32], key: u64) -> Result<(), Fault> {
        let (a, b) = (slots[self.operands[0] as usize], slots[self.operands[1] as usize]);
        let (x, y) = (f32::from_bits(a), f32::from_bits(b));
        slots[self.out as usize] = match self.opcode {
            Opcode::Copy => a,
            Opcode::FloatAdd => (x + y).to_bits(),
            Opcode::FloatSubtract => (x - y).to_bits(),
            Opcode::FloatMultiply => (x * y).to_bits(),
            Opcode::FloatDivide => (x / y).to_bits(),
            Opcode::FloatLess => (x < y).into(),
            Opcode::SignedToFloat => (a as i32 as f32).to_bits(),
            Opcode::UnsignedToFloat => (a as f32).to_bits(),
            Opcode::Add => a.wrapping_add(b),
            Opcode::Subtract => a.wrapping_sub(b),
            Opcode::Multiply => a.wrapping_mul(b),
            Opcode::SignedRemainder if b != 0 => divide(a, b, true).1,
            Opcode::UnsignedRemainder if b != 0 => divide(a, b, false).1,
            Opcode::And => a & b,
            Opcode::Xor => a ^ b,
            Opcode::SignedLess => ((a as i32) < b as i32).into(),
            Opcode::UnsignedLess => (a < b).into(),
            Opcode::Equal => (a == b).into(),
            Opcode::NotEqual => (a != b).into(),
            _ => self.evaluate([a, b, slots[self.operands[2] as usize]], key)?,
        };
        Ok(())
    }

    #[inline(never)]
    fn evaluate(&self, operands: [u32; MAX_OPERANDS], key: u64) -> Result<u32, Fault> {
        let mut pass = ScalarPass { operands, key, result: 0 };
        self.primitive.apply(&mut pass)?;
        Ok(pass.result)
    }

    fn new(primitive: Primitive, operands: [u32; MAX_OPERANDS], out: u32) -> Self {
        use Primitive::{Float, IntToFloat, Signed, Unsigned};
        let opcode = match primitive {
            COPY | Primitive::Widen(ElementType::Bool | ElementType::U8 | ElementType::U16) => Opcode::Copy,
            Float(Binary::Add) => Opcode::FloatAdd,
            Float(Binary::Subtract) => Opcode::FloatSubtract,
            Float(Binary::Multiply) => Opcode::FloatMultiply,
            Float(Binary::Divide) => Opcode::FloatDivide,
            Float(Binary::Less) => Opcode::FloatLess,
            IntToFloat { signed: true } => Opcode::SignedToFloat,
            IntToFloat { signed: false } => Opcode::UnsignedToFloat,
            Signed(Binary::Remainder) => Opcode::SignedRemainder,
            Unsigned(Binary::Remainder) => Opcode::UnsignedRemainder,
            Signed(Binary::Less) => Opcode::SignedLess,
            Unsigned(Binary::Less) => Opcode::UnsignedLess,
            Signed(op) | Unsigned(op) => match op {
                Binary::Add => Opcode::Add,
                Binary::Subtract => Opcode::Subtract,
                Binary::Multiply => Opcode::Multiply,
                Binary::And => Opcode::And,
                Binary::Xor => Opcode::Xor,
                Binary::Equal => Opcode::Equal,
                Binary::NotEqual => Opcode::NotEqual,
                _ => Opcode::Other,
            },
            _ => Opcode::Other,
        };
        Self { opcode, primitive, operands, out }
    }
}

struct ScalarPass {
    operands: [u32; MAX_OPERANDS],
    key: u64,
    result: u32,
}

impl Pass<Word> for ScalarPass {
    #[inline(always)]
    fn map<const N: usize>(
        &mut self,
        from: ElementType,
        to: ElementType,
        mut function: impl FnMut([Word; N]) -> Word,
    ) {
        self.result =
            function(std::array::from_fn(|index| Word::widen(from, self.operands[index]))).narrow(to);
    }

    fn coefficient(&self, _: usize) -> Word {
        unreachable!("only values that vary by element are fused")
    }

    #[inline(always)]
    fn noise(&self, site: u32) -> Noise<Word> {
        Noise::new(mix(self.key, site.into()), Indices::default())
    }
}
