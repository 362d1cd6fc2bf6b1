//! Rounding an `f32` to a value that an `f16` can hold.

use super::hash::Noise;
use super::simd::Vector;
use super::surprise::Surprise;

/// How `f16` results are rounded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct FloatMode {
    /// Round away from zero with a probability equal to the fraction cut off, instead of to nearest even.
    pub stochastic: bool,
    /// A finite value that is too large becomes a NaN, instead of ±65504.
    pub overflow_to_nan: bool,
}

/// A place in a formula where an `f32` is rounded to `f16`. Each `site` has noise of its own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Rounding {
    pub mode: FloatMode,
    pub site: u32,
    /// Whether it rounds an `f32` scalar for arithmetic in `f16`.
    pub of_scalar: bool,
}

const LARGEST: f32 = half::f16::MAX.to_f32_const();
const SMALLEST_NORMAL: f32 = half::f16::MIN_POSITIVE.to_f32_const();
/// Halfway from the largest value to 2^16.
const ROUNDS_TO_INFINITY: f32 = 65520.0;
/// How many more bits of fraction an `f32` has.
const CUT_BITS: u32 = f32::MANTISSA_DIGITS - half::f16::MANTISSA_DIGITS;

/// Replaces overflows, and remembers whether there was one.
pub(super) struct Overflow<V> {
    replacement: V,
    seen: V,
}

impl<V: Vector> Overflow<V> {
    #[inline(always)]
    pub fn new(mode: FloatMode) -> Self {
        Self {
            replacement: V::float(if mode.overflow_to_nan { f32::NAN } else { LARGEST }),
            seen: V::splat(0),
        }
    }

    #[inline(always)]
    fn replace(&mut self, overflows: V, x: V) -> V {
        self.seen = self.seen | overflows;
        overflows.select(self.replacement | x.sign_bit(), x)
    }

    /// Raises the thread's flag if any value overflowed.
    #[inline(always)]
    pub fn report(self) {
        if self.seen.any() {
            Surprise::Overflow.raise();
        }
    }
}

/// Replaces the finite values whose nearest `f16` is infinite.
#[inline(always)]
pub(super) fn replace_overflow<V: Vector>(x: V, overflow: &mut Overflow<V>) -> V {
    overflow.replace(V::float(ROUNDS_TO_INFINITY).less_equal(x.abs()) & x.is_finite(), x)
}

#[inline(always)]
pub(super) fn round_to_nearest<V: Vector>(x: V, overflow: &mut Overflow<V>) -> V {
    replace_overflow(x, overflow).nearest_half()
}

/// Adds noise to the bits that will be cut off, so that they carry as often as their value says.
#[inline(always)]
pub(super) fn round_stochastically<V: Vector>(x: V, overflow: &mut Overflow<V>, noise: &mut Noise<V>) -> V {
    let magnitude = x.abs();
    // Subnormals are spaced like the lowest normal numbers, so they are rounded among those.
    let lift = magnitude.less(V::float(SMALLEST_NORMAL)) & V::float(SMALLEST_NORMAL);
    let noisy = (magnitude + lift).int_add(noise.next_high_bits().shift_right(32 - CUT_BITS));
    let rounded = (noisy & V::splat(u32::MAX << CUT_BITS)) - lift;
    let finite = x.is_finite();
    overflow.replace(V::float(LARGEST).less(rounded) & finite, finite.select(rounded | x.sign_bit(), x))
}
