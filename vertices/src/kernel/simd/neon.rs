//! Vectors for AArch64, where every host has NEON: a pair of registers of four lanes.

#![allow(unsafe_code)]

use std::arch::aarch64::*;

use bytemuck::{bytes_of, cast, pod_read_unaligned};
use isa::ElementType;

use super::task::SimdTask;
use super::vector::{LANES, Vector, methods, operators};

#[inline(never)]
pub(super) fn run<T: SimdTask>(task: T) -> T::Output {
    task.run::<Neon>()
}

#[derive(Clone, Copy)]
struct Neon([uint32x4_t; 2]);

const _: () = assert!(cfg!(target_feature = "neon"));

/// Wraps intrinsics that touch no memory.
macro_rules! neon {
    ($intrinsics:expr) => {
        // SAFETY: the whole build has NEON, as is asserted above.
        unsafe { $intrinsics }
    };
}

/// Applies an intrinsic to both registers, whatever the types of its lanes.
macro_rules! both {
    ($intrinsic:ident($($operand:expr),*)) => {
        Neon(neon!([cast($intrinsic($(cast($operand.0[0])),*)), cast($intrinsic($(cast($operand.0[1])),*))]))
    };
}

impl Neon {
    #[inline(always)]
    fn from_halves([low, high]: [uint16x4_t; 2]) -> Self {
        Self(neon!([
            cast(vcvt_f32_f16(vreinterpret_f16_u16(low))),
            cast(vcvt_f32_f16(vreinterpret_f16_u16(high)))
        ]))
    }

    #[inline(always)]
    fn halves(self) -> [uint16x4_t; 2] {
        let [low, high] = self.0;
        neon!([vreinterpret_u16_f16(vcvt_f16_f32(cast(low))), vreinterpret_u16_f16(vcvt_f16_f32(cast(high)))])
    }

    #[inline(always)]
    fn from_signed(shorts: int16x8_t) -> Self {
        Self(cast(neon!([vmovl_s16(vget_low_s16(shorts)), vmovl_high_s16(shorts)])))
    }

    #[inline(always)]
    fn from_unsigned(shorts: uint16x8_t) -> Self {
        Self(neon!([vmovl_u16(vget_low_u16(shorts)), vmovl_high_u16(shorts)]))
    }

    #[inline(always)]
    fn shorts(self) -> uint16x8_t {
        neon!(vmovn_high_u32(vmovn_u32(self.0[0]), self.0[1]))
    }
}

operators!(Neon, |a, b| {
    Add add: both!(vaddq_f32(a, b)),
    Sub sub: both!(vsubq_f32(a, b)),
    Mul mul: both!(vmulq_f32(a, b)),
    Div div: both!(vdivq_f32(a, b)),
    BitAnd bitand: both!(vandq_u32(a, b)),
    BitOr bitor: both!(vorrq_u32(a, b)),
    BitXor bitxor: both!(veorq_u32(a, b)),
});

impl Vector for Neon {
    const LANES: usize = LANES;

    #[inline(always)]
    fn splat(word: u32) -> Self {
        Self([neon!(vdupq_n_u32(word)); 2])
    }

    #[inline(always)]
    fn load(ty: ElementType, bytes: &[u8]) -> Self {
        use ElementType::{F16, F32, I8, I16, I32, U16, U32};
        let bytes = &bytes[..LANES * ty.size()];
        match ty {
            F32 | I32 | U32 => Self(pod_read_unaligned(bytes)),
            F16 => Self::from_halves(pod_read_unaligned(bytes)),
            I16 => Self::from_signed(pod_read_unaligned(bytes)),
            U16 => Self::from_unsigned(pod_read_unaligned(bytes)),
            I8 => Self::from_signed(neon!(vmovl_s8(pod_read_unaligned(bytes)))),
            _ => Self::from_unsigned(neon!(vmovl_u8(pod_read_unaligned(bytes)))),
        }
    }

    #[inline(always)]
    fn store(self, ty: ElementType, bytes: &mut [u8]) {
        let bytes = &mut bytes[..LANES * ty.size()];
        match ty.size() {
            4 => bytes.copy_from_slice(bytes_of(&self.0)),
            2 if ty.is_float() => bytes.copy_from_slice(bytes_of(&self.halves())),
            2 => bytes.copy_from_slice(bytes_of(&self.shorts())),
            _ => bytes.copy_from_slice(bytes_of(&neon!(vmovn_u16(self.shorts())))),
        }
    }

    methods! {
        select(mask, yes, no): both!(vbslq_u32(mask, yes, no)),
        less(a, b): both!(vcltq_f32(a, b)),
        less_equal(a, b): both!(vcleq_f32(a, b)),
        equal(a, b): both!(vceqq_f32(a, b)),
        sqrt(a): both!(vsqrtq_f32(a)),
        floor(a): both!(vrndmq_f32(a)),
        trunc(a): both!(vrndq_f32(a)),
        rint(a): both!(vrndnq_f32(a)),
        nearest_half(a): Self::from_halves(a.halves()),
        float_to_int(a): both!(vcvtq_s32_f32(a)),
        int_to_float(a): both!(vcvtq_f32_s32(a)),
        int_add(a, b): both!(vaddq_u32(a, b)),
        int_sub(a, b): both!(vsubq_u32(a, b)),
        int_mul(a, b): both!(vmulq_u32(a, b)),
        int_less(a, b): both!(vcltq_s32(a, b)),
        int_equal(a, b): both!(vceqq_u32(a, b)),
    }

    #[inline(always)]
    fn shift_left(self, bits: u32) -> Self {
        let bits = Self::splat(bits);
        both!(vshlq_u32(self, bits))
    }

    #[inline(always)]
    fn shift_right(self, bits: u32) -> Self {
        // A negative count shifts the other way.
        self.shift_left(bits.wrapping_neg())
    }
}
