//! Vectors of one word, in plain Rust: for scalars, and for hosts with no level of their own.

use half::f16;
use isa::ElementType;

use super::task::SimdTask;
use super::vector::{Vector, methods, operators};

/// A vector of one lane.
#[derive(Clone, Copy, Debug)]
pub struct Word(pub u32);

#[inline(never)]
pub(super) fn run<T: SimdTask>(task: T) -> T::Output {
    task.run::<Word>()
}

impl Word {
    #[inline(always)]
    pub fn value(self) -> f32 {
        f32::from_bits(self.0)
    }

    /// Makes a word from an element's bytes, which are zero-extended in `bits`.
    #[inline(always)]
    pub fn widen(ty: ElementType, bits: u32) -> Self {
        match ty {
            ElementType::F16 => Self::float(f16::from_bits(bits as u16).to_f32_const()),
            ElementType::I16 => Self(bits as i16 as u32),
            ElementType::I8 => Self(bits as i8 as u32),
            _ => Self(bits),
        }
    }

    /// Returns the bytes of this word as an element, zero-extended.
    #[inline(always)]
    pub fn narrow(self, ty: ElementType) -> u32 {
        match ty {
            ElementType::F16 => f16::from_f32_const(self.value()).to_bits().into(),
            _ => self.0 & (u32::MAX >> (32 - 8 * ty.size())),
        }
    }

    #[inline(always)]
    fn mask(set: bool) -> Self {
        Self(u32::from(set).wrapping_neg())
    }
}

operators!(<> Word, |a, b| {
    Add add: Word::float(a.value() + b.value()),
    Sub sub: Word::float(a.value() - b.value()),
    Mul mul: Word::float(a.value() * b.value()),
    Div div: Word::float(a.value() / b.value()),
    BitAnd bitand: Word(a.0 & b.0),
    BitOr bitor: Word(a.0 | b.0),
    BitXor bitxor: Word(a.0 ^ b.0),
});

impl Vector for Word {
    const LANES: usize = 1;
    const REGISTERS: usize = 16;

    #[inline(always)]
    fn splat(word: u32) -> Self {
        Self(word)
    }

    #[inline(always)]
    fn load(ty: ElementType, bytes: &[u8]) -> Self {
        let mut bits = [0; 4];
        bits[..ty.size()].copy_from_slice(&bytes[..ty.size()]);
        Self::widen(ty, u32::from_le_bytes(bits))
    }

    #[inline(always)]
    fn store(self, ty: ElementType, bytes: &mut [u8]) {
        bytes[..ty.size()].copy_from_slice(&self.narrow(ty).to_le_bytes()[..ty.size()]);
    }

    #[inline(always)]
    fn any(self) -> bool {
        self.0 != 0
    }

    methods! {
        select(mask, yes, no): Self(mask.0 & yes.0 | !mask.0 & no.0),
        less(a, b): Self::mask(a.value() < b.value()),
        less_equal(a, b): Self::mask(a.value() <= b.value()),
        equal(a, b): Self::mask(a.value() == b.value()),
        mul_add(a, b, c): Self::float(libm::fmaf(a.value(), b.value(), c.value())),
        sqrt(a): Self::float(a.value().sqrt()),
        floor(a): Self::float(libm::floorf(a.value())),
        trunc(a): Self::float(libm::truncf(a.value())),
        rint(a): Self::float(libm::rintf(a.value())),
        float_to_int(a): Self(a.value() as i32 as u32),
        int_to_float(a): Self::float(a.0 as i32 as f32),
        int_add(a, b): Self(a.0.wrapping_add(b.0)),
        int_sub(a, b): Self(a.0.wrapping_sub(b.0)),
        int_mul(a, b): Self(a.0.wrapping_mul(b.0)),
        int_less(a, b): Self::mask((a.0 as i32) < b.0 as i32),
        int_equal(a, b): Self::mask(a.0 == b.0),
    }

    #[inline(always)]
    fn shift_left(self, bits: u32) -> Self {
        Self(self.0 << bits)
    }

    #[inline(always)]
    fn shift_right(self, bits: u32) -> Self {
        Self(self.0 >> bits)
    }
}
