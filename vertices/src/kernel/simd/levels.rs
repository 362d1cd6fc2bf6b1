//! What the kernels need of a set of vector instructions, beyond what `fearless_simd` gives.

#![allow(unsafe_code)]

use bytemuck::{bytes_of, pod_read_unaligned};
use fearless_simd::{SimdInto, kernel};

/// A set of vector instructions, with its conversions of `f16`.
pub(super) trait Level: fearless_simd::Simd {
    /// The proof that the host has them. This trait is private, and only a detected level is ever named with it.
    const TOKEN: Self;
    const REGISTERS: usize;

    /// Widens a vector's worth of bytes.
    fn load_halves(self, bytes: &[u8]) -> Self::f32s;
    /// Rounds to nearest even, into a vector's worth of bytes.
    fn store_halves(self, floats: Self::f32s, bytes: &mut [u8]);
}

/// Stable Rust has no such hint for other hosts.
#[inline(always)]
pub(super) fn prefetch(_address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 host has SSE, and a prefetch reads nothing.
    unsafe {
        _mm_prefetch::<_MM_HINT_T1>(_address.cast());
    }
}

macro_rules! level {
    ($level:ident, $floats:ident, $registers:literal, $widen:expr, $narrow:expr) => {
        impl Level for $level {
            // SAFETY: vectors reach other code only through `native::run`, which takes a real token.
            const TOKEN: Self = unsafe { Self::assume_supported() };
            const REGISTERS: usize = $registers;

            #[inline(always)]
            fn load_halves(self, bytes: &[u8]) -> Self::f32s {
                kernel!(
                    #[inline(always)]
                    fn widen(token: $level, bytes: &[u8]) -> $floats<$level> {
                        ($widen)(pod_read_unaligned(bytes)).simd_into(token)
                    }
                );
                widen(self, bytes)
            }

            #[inline(always)]
            fn store_halves(self, floats: Self::f32s, bytes: &mut [u8]) {
                kernel!(
                    #[inline(always)]
                    fn narrow(_token: $level, floats: $floats<$level>, bytes: &mut [u8]) {
                        bytes.copy_from_slice(bytes_of(&($narrow)(floats.into())));
                    }
                );
                narrow(self, floats, bytes);
            }
        }
    };
}

cfg_select! {
    target_arch = "x86_64" => {
        use std::arch::x86_64::*;

        use fearless_simd::{Avx2, Avx512, f32x8, f32x16};

        level!(Avx2, f32x8, 16, _mm256_cvtph_ps, _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>);
        level!(Avx512, f32x16, 32, _mm512_cvtph_ps, _mm512_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>);
    }
    target_arch = "aarch64" => {
        use std::arch::aarch64::*;

        use fearless_simd::{Neon, f32x4};

        level!(Neon, f32x4, 32, |bits| vcvt_f32_f16(vreinterpret_f16_u16(bits)), |floats| {
            vreinterpret_u16_f16(vcvt_f16_f32(floats))
        });
    }
    _ => {}
}
