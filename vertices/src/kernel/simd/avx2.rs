//! Vectors for x86-64 hosts with AVX2 and F16C.

#![allow(unsafe_code)]

use std::arch::x86_64::*;

use bytemuck::{bytes_of, cast, pod_read_unaligned};
use isa::ElementType;

use super::task::SimdTask;
use super::vector::{LANES, Vector, methods, operators};

/// Proof that the host has the instructions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Detected(());

impl Detected {
    pub(super) fn new() -> Option<Self> {
        (is_x86_feature_detected!("avx2") && is_x86_feature_detected!("f16c")).then_some(Self(()))
    }

    #[inline]
    pub(super) fn run<T: SimdTask>(self, task: T) -> T::Output {
        #[target_feature(enable = "avx2,f16c")]
        fn enter<T: SimdTask>(task: T) -> T::Output {
            task.run::<Avx2>()
        }
        // SAFETY: `self` exists only if both features were detected.
        unsafe { enter(task) }
    }
}

#[derive(Clone, Copy)]
struct Avx2(__m256);

/// Wraps intrinsics that touch no memory, and makes a vector of their result.
macro_rules! avx2 {
    ($intrinsics:expr) => {
        // SAFETY: `Avx2` is private, and only `Detected::run` hands it to other code.
        Avx2(cast(unsafe { $intrinsics }))
    };
}

impl Avx2 {
    #[inline(always)]
    fn ints(self) -> __m256i {
        cast(self.0)
    }

    /// Converts the lanes to `f16`, and packs them into the low half.
    #[inline(always)]
    fn halves(self) -> Self {
        avx2!(_mm256_castsi128_si256(_mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(self.0)))
    }

    /// The low 16 bits of each lane, in the low half.
    #[inline(always)]
    fn shorts(self) -> Self {
        let low = (self & Self::splat(0xffff)).ints();
        avx2!(_mm256_permute4x64_epi64::<0b1000>(_mm256_packus_epi32(low, low)))
    }
}

operators!(Avx2, |a, b| {
    Add add: avx2!(_mm256_add_ps(a.0, b.0)),
    Sub sub: avx2!(_mm256_sub_ps(a.0, b.0)),
    Mul mul: avx2!(_mm256_mul_ps(a.0, b.0)),
    Div div: avx2!(_mm256_div_ps(a.0, b.0)),
    BitAnd bitand: avx2!(_mm256_and_ps(a.0, b.0)),
    BitOr bitor: avx2!(_mm256_or_ps(a.0, b.0)),
    BitXor bitxor: avx2!(_mm256_xor_ps(a.0, b.0)),
});

impl Vector for Avx2 {
    const LANES: usize = LANES;

    #[inline(always)]
    fn splat(word: u32) -> Self {
        avx2!(_mm256_set1_epi32(word as i32))
    }

    #[inline(always)]
    fn load(ty: ElementType, bytes: &[u8]) -> Self {
        use ElementType::{F16, F32, I8, I16, I32, U16, U32};
        let bytes = &bytes[..LANES * ty.size()];
        match ty {
            F32 | I32 | U32 => Self(pod_read_unaligned(bytes)),
            F16 => avx2!(_mm256_cvtph_ps(pod_read_unaligned(bytes))),
            I16 => avx2!(_mm256_cvtepi16_epi32(pod_read_unaligned(bytes))),
            U16 => avx2!(_mm256_cvtepu16_epi32(pod_read_unaligned(bytes))),
            I8 => avx2!(_mm256_cvtepi8_epi32(_mm_cvtsi64_si128(pod_read_unaligned(bytes)))),
            _ => avx2!(_mm256_cvtepu8_epi32(_mm_cvtsi64_si128(pod_read_unaligned(bytes)))),
        }
    }

    #[inline(always)]
    fn store(self, ty: ElementType, bytes: &mut [u8]) {
        let packed = match ty.size() {
            4 => self,
            2 if ty.is_float() => self.halves(),
            2 => self.shorts(),
            _ => {
                let shorts = (self & Self::splat(0xff)).shorts().ints();
                avx2!(_mm256_packus_epi16(shorts, shorts))
            }
        };
        let size = LANES * ty.size();
        bytes[..size].copy_from_slice(&bytes_of(&packed.0)[..size]);
    }

    methods! {
        select(mask, yes, no): avx2!(_mm256_blendv_ps(no.0, yes.0, mask.0)),
        less(a, b): avx2!(_mm256_cmp_ps::<_CMP_LT_OQ>(a.0, b.0)),
        less_equal(a, b): avx2!(_mm256_cmp_ps::<_CMP_LE_OQ>(a.0, b.0)),
        equal(a, b): avx2!(_mm256_cmp_ps::<_CMP_EQ_OQ>(a.0, b.0)),
        // These two return their second operand when either is a NaN, or both are zeros.
        at_least(a, bound): avx2!(_mm256_max_ps(bound.0, a.0)),
        at_most(a, bound): avx2!(_mm256_min_ps(bound.0, a.0)),
        sqrt(a): avx2!(_mm256_sqrt_ps(a.0)),
        floor(a): avx2!(_mm256_floor_ps(a.0)),
        trunc(a): avx2!(_mm256_round_ps::<{ _MM_FROUND_TO_ZERO | _MM_FROUND_NO_EXC }>(a.0)),
        rint(a): avx2!(_mm256_round_ps::<{ _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC }>(a.0)),
        nearest_half(a): avx2!(_mm256_cvtph_ps(_mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(a.0))),
        float_to_int(a): avx2!(_mm256_cvttps_epi32(a.0)),
        int_to_float(a): avx2!(_mm256_cvtepi32_ps(a.ints())),
        int_add(a, b): avx2!(_mm256_add_epi32(a.ints(), b.ints())),
        int_sub(a, b): avx2!(_mm256_sub_epi32(a.ints(), b.ints())),
        int_mul(a, b): avx2!(_mm256_mullo_epi32(a.ints(), b.ints())),
        int_less(a, b): avx2!(_mm256_cmpgt_epi32(b.ints(), a.ints())),
        int_equal(a, b): avx2!(_mm256_cmpeq_epi32(a.ints(), b.ints())),
    }

    #[inline(always)]
    fn shift_left(self, bits: u32) -> Self {
        avx2!(_mm256_sllv_epi32(self.ints(), Self::splat(bits).ints()))
    }

    #[inline(always)]
    fn shift_right(self, bits: u32) -> Self {
        avx2!(_mm256_srlv_epi32(self.ints(), Self::splat(bits).ints()))
    }
}
