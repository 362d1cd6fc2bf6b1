//! Vectors as wide as the host's registers.

use bytemuck::{cast_slice, cast_slice_mut};
use fearless_simd::prelude::*;
use isa::ElementType;

use super::levels::{self, Level};
use super::task::SimdTask;
use super::vector::{Vector, methods, operators};

#[inline]
pub(super) fn run<L: Level, T: SimdTask>(level: L, task: T) -> T::Output {
    level.vectorize(
        #[inline(always)]
        || task.run::<Native<L>>(),
    )
}

#[derive(Clone, Copy)]
struct Native<L: Level>(L::u32s);

impl<L: Level> Native<L> {
    #[inline(always)]
    fn floats(self) -> L::f32s {
        self.0.bitcast()
    }

    #[inline(always)]
    fn ints(self) -> L::i32s {
        self.0.bitcast()
    }

    #[inline(always)]
    fn of_floats(floats: L::f32s) -> Self {
        Self(floats.bitcast())
    }

    #[inline(always)]
    fn of_mask(mask: L::mask32s) -> Self {
        Self(mask.to_vector().bitcast())
    }

    /// The compiler turns this loop, and that of `narrow`, into single instructions.
    #[inline(always)]
    fn widen<const SIZE: usize>(bytes: &[u8], word: impl Fn([u8; SIZE]) -> u32) -> Self {
        let mut vector = Self::splat(0);
        for (lane, &element) in vector.0.as_mut_slice().iter_mut().zip(bytes.as_chunks().0) {
            *lane = word(element);
        }
        vector
    }

    #[inline(always)]
    fn narrow<const SIZE: usize>(self, bytes: &mut [u8], element: impl Fn(u32) -> [u8; SIZE]) {
        for (place, &lane) in bytes.as_chunks_mut().0.iter_mut().zip(self.0.as_slice()) {
            *place = element(lane);
        }
    }
}

operators!(<L: Level> Native<L>, |a, b| {
    Add add: Self::of_floats(a.floats() + b.floats()),
    Sub sub: Self::of_floats(a.floats() - b.floats()),
    Mul mul: Self::of_floats(a.floats() * b.floats()),
    Div div: Self::of_floats(a.floats() / b.floats()),
    BitAnd bitand: Self(a.0 & b.0),
    BitOr bitor: Self(a.0 | b.0),
    BitXor bitxor: Self(a.0 ^ b.0),
});

impl<L: Level> Vector for Native<L> {
    const LANES: usize = L::u32s::LEN;
    const REGISTERS: usize = L::REGISTERS;

    #[inline(always)]
    fn splat(word: u32) -> Self {
        Self(L::u32s::splat(L::TOKEN, word))
    }

    #[inline(always)]
    fn load(ty: ElementType, bytes: &[u8]) -> Self {
        use ElementType::{F16, F32, I8, I16, I32, U16, U32};
        let bytes = &bytes[..Self::LANES * ty.size()];
        match ty {
            F32 | I32 | U32 => {
                let mut vector = Self::splat(0);
                cast_slice_mut(vector.0.as_mut_slice()).copy_from_slice(bytes);
                vector
            }
            F16 => Self::of_floats(L::TOKEN.load_halves(bytes)),
            I16 => Self::widen(bytes, |element| i16::from_le_bytes(element) as u32),
            U16 => Self::widen(bytes, |element| u16::from_le_bytes(element).into()),
            I8 => Self::widen(bytes, |[element]| element as i8 as u32),
            _ => Self::widen(bytes, |[element]| element.into()),
        }
    }

    #[inline(always)]
    fn store(self, ty: ElementType, bytes: &mut [u8]) {
        let bytes = &mut bytes[..Self::LANES * ty.size()];
        match ty.size() {
            4 => bytes.copy_from_slice(cast_slice(self.0.as_slice())),
            2 if ty.is_float() => L::TOKEN.store_halves(self.floats(), bytes),
            2 => self.narrow(bytes, |word| (word as u16).to_le_bytes()),
            _ => self.narrow(bytes, |word| [word as u8]),
        }
    }

    #[inline(always)]
    fn prefetch(address: *const u8) {
        levels::prefetch(address);
    }

    #[inline(always)]
    fn any(self) -> bool {
        self.ints().simd_lt(0).any_true()
    }

    methods! {
        select(mask, yes, no): Self(mask.ints().simd_lt(0).select(yes.0, no.0)),
        less(a, b): Self::of_mask(a.floats().simd_lt(b.floats())),
        less_equal(a, b): Self::of_mask(a.floats().simd_le(b.floats())),
        equal(a, b): Self::of_mask(a.floats().simd_eq(b.floats())),
        mul_add(a, b, c): Self::of_floats(a.floats().mul_add_precise(b.floats(), c.floats())),
        sqrt(a): Self::of_floats(a.floats().sqrt()),
        floor(a): Self::of_floats(a.floats().floor()),
        trunc(a): Self::of_floats(a.floats().trunc()),
        rint(a): Self::of_floats(a.floats().round_ties_even()),
        float_to_int(a): Self(a.floats().to_int::<L::i32s>().bitcast()),
        int_to_float(a): Self::of_floats(a.ints().to_float()),
        int_add(a, b): Self(a.0 + b.0),
        int_sub(a, b): Self(a.0 - b.0),
        int_mul(a, b): Self(a.0 * b.0),
        int_less(a, b): Self::of_mask(a.ints().simd_lt(b.ints())),
        int_equal(a, b): Self::of_mask(a.0.simd_eq(b.0)),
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
