//! Formulas on single elements, as instructions over a table of slots.

use isa::ElementType::{self, Bool, F16, I8, I16, U8, U16};

use super::fault::Fault;
use super::hash::{Indices, Noise, mix};
use super::lower::{Definition, Lowered};
use super::primitive::{MAX_OPERANDS, Pass, Primitive, divide};
use super::rounding::{FloatMode, Rounding};
use super::simd::{Vector, Word};
use super::surprise::Surprise;
use crate::formula::{Binary, Formula, Unary};

/// Returns instructions that give what a [`Kernel`](super::Kernel) gives at index 0. Only the last writes
/// `out_slot`.
///
/// `new_slot` provides a slot that starts with the given bits, for a constant or a temporary.
pub fn compile(
    formula: &Formula,
    mode: FloatMode,
    input_slots: &[u32],
    out_slot: u32,
    new_slot: &mut dyn FnMut(u32) -> u32,
) -> Vec<ScalarInstruction> {
    let mut formula = formula.clone();
    formula.inputs.iter_mut().for_each(|input| input.scalar = true);
    let lowered = Lowered::new(&formula, mode);
    let (mut instructions, slots) = compile_uniforms(&lowered, input_slots, Some(out_slot), new_slot);
    if slots[lowered.result] != out_slot {
        instructions.push(ScalarInstruction::new(COPY, [slots[lowered.result]; MAX_OPERANDS], out_slot));
    }
    instructions
}

/// Returns the instructions for every uniform value that the result needs, and each one's slot.
pub(super) fn compile_uniforms(
    lowered: &Lowered,
    input_slots: &[u32],
    out_slot: Option<u32>,
    new_slot: &mut dyn FnMut(u32) -> u32,
) -> (Vec<ScalarInstruction>, Vec<u32>) {
    let mut instructions = Vec::new();
    let mut slots = vec![0; lowered.definitions.len()];
    for value in lowered.live().into_iter().filter(|&value| lowered.uniform[value]) {
        slots[value] = match &lowered.definitions[value] {
            Definition::Input(index) => input_slots[*index],
            Definition::Constant(word) => new_slot(*word),
            Definition::Fused { .. } => unreachable!("only values that vary by element are fused"),
            Definition::Apply(primitive, operands) => {
                let out = out_slot.filter(|_| value == lowered.result).unwrap_or_else(|| new_slot(0));
                let operands = std::array::from_fn(|index| slots[operands[index.min(operands.len() - 1)]]);
                instructions.push(ScalarInstruction::new(*primitive, operands, out));
                out
            }
        };
    }
    (instructions, slots)
}

const COPY: Primitive = Primitive::Narrow(ElementType::U32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ScalarInstruction {
    opcode: Opcode,
    primitive: Primitive,
    /// The operands' slots. A primitive with fewer operands repeats its last one.
    operands: [u32; MAX_OPERANDS],
    out: u32,
}

/// Gives the primitives that loops mostly use an opcode each, which takes one jump to reach.
macro_rules! opcodes {
    (|$a:ident, $b:ident| $($opcode:ident($primitive:pat) $(if $guard:expr)? => $result:expr,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        enum Opcode { $($opcode,)* Other }

        impl Opcode {
            fn new(primitive: Primitive) -> Self {
                use {Binary::*, Primitive::*};
                match primitive { $($primitive => Self::$opcode,)* _ => Self::Other }
            }

            #[inline(always)]
            fn evaluate(self, $a: Word, $b: Word) -> Option<Word> {
                match self { $(Self::$opcode $(if $guard)? => Some($result),)* _ => None }
            }
        }
    };
}

opcodes! { |a, b|
    Copy(COPY | Widen(Bool | U8 | U16)) => a,
    WidenHalf(Widen(F16)) => Word::widen(F16, a.0),
    WidenShort(Widen(I16)) => Word::widen(I16, a.0),
    WidenByte(Widen(I8)) => Word::widen(I8, a.0),
    NarrowShort(Narrow(I16 | U16)) => Word(a.narrow(U16)),
    NarrowByte(Narrow(I8 | U8)) => Word(a.narrow(U8)),
    SignedToFloat(IntToFloat { signed: true }) => a.int_to_float(),
    UnsignedToFloat(IntToFloat { signed: false }) => Word::float(a.0 as f32),
    FloatAdd(Float(Add)) => a + b,
    FloatSubtract(Float(Subtract)) => a - b,
    FloatMultiply(Float(Multiply)) => a * b,
    FloatDivide(Float(Divide)) => a / b,
    FloatLess(Float(Less)) => Word(a.less(b).0 & 1),
    Sqrt(FloatUnary(Unary::Sqrt)) => a.sqrt(),
    IntAdd(Signed(Add) | Unsigned(Add)) => a.int_add(b),
    IntSubtract(Signed(Subtract) | Unsigned(Subtract)) => a.int_sub(b),
    IntMultiply(Signed(Multiply) | Unsigned(Multiply)) => a.int_mul(b),
    SignedDivide(Signed(Divide)) if b.0 != 0 => Word(divide(a.0, b.0, true).0),
    UnsignedDivide(Unsigned(Divide)) if b.0 != 0 => Word(divide(a.0, b.0, false).0),
    SignedRemainder(Signed(Remainder)) if b.0 != 0 => Word(divide(a.0, b.0, true).1),
    UnsignedRemainder(Unsigned(Remainder)) if b.0 != 0 => Word(divide(a.0, b.0, false).1),
    IntAnd(Signed(And) | Unsigned(And)) => a & b,
    IntOr(Signed(Or) | Unsigned(Or)) => a | b,
    IntXor(Signed(Xor) | Unsigned(Xor)) => a ^ b,
    SignedLess(Signed(Less)) => Word(a.int_less(b).0 & 1),
    UnsignedLess(Unsigned(Less)) => Word((a.0 < b.0).into()),
    IntEqual(Signed(Equal) | Unsigned(Equal)) => Word((a.0 == b.0).into()),
    IntNotEqual(Signed(NotEqual) | Unsigned(NotEqual)) => Word((a.0 != b.0).into()),
}

impl ScalarInstruction {
    /// `key` seeds stochastic rounding.
    #[inline(always)]
    pub fn execute(&self, slots: &mut [u32], key: u64) -> Result<(), Fault> {
        let (a, b) = (slots[self.operands[0] as usize], slots[self.operands[1] as usize]);
        slots[self.out as usize] = match self.opcode.evaluate(Word(a), Word(b)) {
            Some(Word(result)) => result,
            None => self.evaluate([a, b, slots[self.operands[2] as usize]], key)?,
        };
        Ok(())
    }

    #[inline(never)]
    fn evaluate(&self, operands: [u32; MAX_OPERANDS], key: u64) -> Result<u32, Fault> {
        let mut pass = ScalarPass { operands, key, result: 0 };
        self.primitive.apply(&mut pass)?;
        if let Primitive::Round(Rounding { of_scalar: true, .. }) = self.primitive {
            let [before, after] = [operands[0], pass.result].map(f32::from_bits);
            if before != after && (after == 0.0 || after == 1.0) {
                Surprise::ScalarLost.raise();
            }
        }
        Ok(pass.result)
    }

    fn new(primitive: Primitive, operands: [u32; MAX_OPERANDS], out: u32) -> Self {
        Self { opcode: Opcode::new(primitive), primitive, operands, out }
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

    #[inline(always)]
    fn noise(&self, site: u32) -> Noise<Word> {
        Noise::new(mix(self.key, site.into()), Indices::default())
    }
}
