//! Vectors in plain Rust: one word for scalars, and eight for hosts with no level of their own.

use half::f16;
use isa::ElementType;

use super::task::SimdTask;
use super::vector::{LANES, Vector, methods, operators};

/// A vector of one lane.
#[derive(Clone, Copy, Debug)]
pub struct Word(pub u32);

#[inline(never)]
pub(super) fn run<T: SimdTask>(task: T) -> T::Output {
    task.run::<Words>()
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

operators!(Word, |a, b| {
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

    methods! {
        select(mask, yes, no): Self(mask.0 & yes.0 | !mask.0 & no.0),
        less(a, b): Self::mask(a.value() < b.value()),
        less_equal(a, b): Self::mask(a.value() <= b.value()),
        equal(a, b): Self::mask(a.value() == b.value()),
        sqrt(a): Self::float(a.value().sqrt()),
        floor(a): Self::float(libm::floorf(a.value())),
        trunc(a): Self::float(libm::truncf(a.value())),
        rint(a): Self::float(libm::rintf(a.value())),
        nearest_half(a): Self::widen(ElementType::F16, a.narrow(ElementType::F16)),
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

#[derive(Clone, Copy)]
struct Words([Word; LANES]);

impl Words {
    #[inline]
    fn from_fn(lane: impl Fn(usize) -> Word) -> Self {
        Self(std::array::from_fn(lane))
    }
}

/// These are not forced inline: eight copies of each lane's code would take long to compile.
macro_rules! by_lane {
    ($($method:ident($($operand:ident),*)),* $(,)?) => {$(
        #[inline]
        fn $method(self $(, $operand: Self)*) -> Self {
            Self::from_fn(|lane| self.0[lane].$method($($operand.0[lane]),*))
        }
    )*};
}

operators!(Words, |a, b| {
    Add add: Words::from_fn(|lane| a.0[lane] + b.0[lane]),
    Sub sub: Words::from_fn(|lane| a.0[lane] - b.0[lane]),
    Mul mul: Words::from_fn(|lane| a.0[lane] * b.0[lane]),
    Div div: Words::from_fn(|lane| a.0[lane] / b.0[lane]),
    BitAnd bitand: Words::from_fn(|lane| a.0[lane] & b.0[lane]),
    BitOr bitor: Words::from_fn(|lane| a.0[lane] | b.0[lane]),
    BitXor bitxor: Words::from_fn(|lane| a.0[lane] ^ b.0[lane]),
});

impl Vector for Words {
    const LANES: usize = LANES;

    #[inline]
    fn splat(word: u32) -> Self {
        Self([Word(word); LANES])
    }

    #[inline(always)]
    fn load(ty: ElementType, bytes: &[u8]) -> Self {
        #[inline(never)]
        fn widen(ty: ElementType, bytes: &[u8]) -> Words {
            Words::from_fn(|lane| Word::load(ty, &bytes[lane * ty.size()..]))
        }
        match ty.size() {
            4 => Self(bytemuck::pod_read_unaligned::<[u32; LANES]>(&bytes[..4 * LANES]).map(Word)),
            _ => widen(ty, bytes),
        }
    }

    #[inline(always)]
    fn store(self, ty: ElementType, bytes: &mut [u8]) {
        #[inline(never)]
        fn narrow(words: Words, ty: ElementType, bytes: &mut [u8]) {
            for (lane, word) in words.0.into_iter().enumerate() {
                word.store(ty, &mut bytes[lane * ty.size()..]);
            }
        }
        match ty.size() {
            4 => bytes[..4 * LANES].copy_from_slice(bytemuck::bytes_of(&self.0.map(|word| word.0))),
            _ => narrow(self, ty, bytes),
        }
    }

    by_lane! {
        select(yes, no), less(b), less_equal(b), equal(b), sqrt(), floor(), trunc(), rint(), nearest_half(),
        float_to_int(), int_to_float(), int_add(b), int_sub(b), int_mul(b), int_less(b), int_equal(b),
    }

    #[inline]
    fn shift_left(self, bits: u32) -> Self {
        Self::from_fn(|lane| self.0[lane].shift_left(bits))
    }

    #[inline]
    fn shift_right(self, bits: u32) -> Self {
        Self::from_fn(|lane| self.0[lane].shift_right(bits))
    }
}
