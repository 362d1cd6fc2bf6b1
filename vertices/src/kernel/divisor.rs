//! Division of many values by one, with the bits of a true division and a fraction of its time.
//!
//! A product with the rounded reciprocal, corrected once by its exact remainder, is the correctly rounded quotient.
//! See Brisebarre, Muller and Raina, "Accelerating correctly rounded floating-point division when the divisor is
//! known in advance" (2004).

use super::simd::Vector;

/// Within these, neither the quotient nor the remainder can overflow or be subnormal.
const DIVISORS: std::ops::Range<f32> = 1e-6..1e6;
const LEAST_DIVIDEND: f32 = 1e-22;
const GREATEST_DIVIDEND: f32 = 1e30;

#[derive(Clone, Copy)]
pub(super) struct Divisor<V> {
    value: V,
    reciprocal: V,
    is_quick: bool,
}

impl<V: Vector> Divisor<V> {
    #[inline(always)]
    pub fn new(bits: u32) -> Self {
        let value = f32::from_bits(bits);
        let is_quick = V::LANES > 1 && DIVISORS.contains(&value);
        Self { value: V::float(value), reciprocal: V::float(1.0 / value), is_quick }
    }

    #[inline(always)]
    pub fn divide(self, x: V) -> V {
        let too_small = V::float(0.0).less(x.abs()) & x.abs().less(V::float(LEAST_DIVIDEND));
        if !self.is_quick || (too_small | V::float(GREATEST_DIVIDEND).less(x.abs())).any() {
            return x / self.value;
        }
        let estimate = x * self.reciprocal;
        // The remainder is negated, so that a zero keeps its sign.
        estimate.mul_add(self.value, x.negative()).mul_add(self.reciprocal.negative(), estimate)
    }
}

#[cfg(test)]
mod tests {
    use isa::ElementType::F32;

    use super::*;
    use crate::kernel::hash::mix;
    use crate::kernel::simd::{Simd, SimdTask};

    struct Compare(u32, Vec<u32>);

    impl SimdTask for &Compare {
        type Output = ();

        #[inline(always)]
        fn run<V: Vector>(self) {
            for lanes in self.1.chunks_exact(V::LANES) {
                let x = V::load(F32, bytemuck::cast_slice(lanes));
                let (got, wanted) = (Divisor::new(self.0).divide(x), x / V::splat(self.0));
                assert_eq!((got | got.is_nan()).words(), (wanted | wanted.is_nan()).words(), "{:#x}", self.0);
            }
        }
    }

    #[test]
    fn it_has_the_bits_of_a_true_division() {
        let odd = [0.0, -0.0, f32::INFINITY, f32::NAN, 1e-22, 1e-40, 1e30, 3e38].map(f32::to_bits);
        let plain = [1e-6, 0.001, 0.1, 1f32.next_down(), 1.0, 999_999.0, -3.0].map(f32::to_bits);
        let random = (0..200).map(|seed| 0x3600_0000 + (mix(seed, 0) % 0x1300_0000) as u32);
        for divisor in odd.into_iter().chain(plain).chain(random) {
            // Neighbours share their sign and exponent, so that most vectors take the quick way.
            let dividend = |at: u64| (at as u32 / 16) << 23 | mix(at, divisor.into()) as u32 >> 9;
            let dividends = (0..8192).map(dividend).chain(odd.into_iter().flat_map(|bits| [bits; 16]));
            let compare = Compare(divisor, dividends.collect());
            Simd::available().for_each(|simd| simd.run(&compare));
        }
    }
}
