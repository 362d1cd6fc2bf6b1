//! The transcendental functions that networks use most, as vectors with no fused multiply-add.

use std::f32::consts::{FRAC_1_SQRT_2, LOG2_E};

use super::simd::Vector;

/// ln 2 in two parts. The first is so short that its product with an exponent is exact.
const LN_2_HIGH: f32 = 355.0 / 512.0;
const LN_2_LOW: f32 = (std::f64::consts::LN_2 - LN_2_HIGH as f64) as f32;
const FRACTION_BITS: u32 = f32::MANTISSA_DIGITS - 1;

/// Horner's rule, with the constant term first.
#[inline(always)]
pub(super) fn polynomial<V: Vector, const N: usize>(x: V, coefficients: [f32; N]) -> V {
    let mut sum = V::float(coefficients[N - 1]);
    for index in (0..N - 1).rev() {
        sum = sum * x + V::float(coefficients[index]);
    }
    sum
}

#[inline(always)]
pub(super) fn exp<V: Vector>(x: V) -> V {
    // Beyond these bounds the result is zero or infinite.
    let (exponent, fraction) = split_exp(x.at_least(V::float(-105.0)).at_most(V::float(89.0)));
    // Two factors reach the subnormals and the top binade, which one cannot.
    let half = (exponent * V::float(0.5)).floor();
    (fraction + V::float(1.0)) * power_of_two(half) * power_of_two(exponent - half)
}

#[inline(always)]
pub(super) fn tanh<V: Vector>(x: V) -> V {
    let (exponent, fraction) = split_exp(x.abs().at_most(V::float(10.0)) * V::float(2.0));
    let scale = power_of_two(exponent);
    let expm1 = scale * fraction + (scale - V::float(1.0));
    (expm1 / (expm1 + V::float(2.0))) | x.sign_bit()
}

#[inline(always)]
pub(super) fn sigmoid<V: Vector>(x: V) -> V {
    let (small, one) = (exp(x.abs().negative()), V::float(1.0));
    x.less(V::float(0.0)).select(small, one) / (one + small)
}

#[inline(always)]
pub(super) fn log<V: Vector>(x: V) -> V {
    let subnormal = x.less(V::float(f32::MIN_POSITIVE));
    let normal = subnormal.select(x * V::float((1 << FRACTION_BITS) as f32), x);
    // x = 2^exponent * (1 + f), with 1 + f from the root of a half to the root of two.
    let shifted = normal.int_add(V::float(1.0).int_sub(V::float(FRAC_1_SQRT_2)));
    let bias = subnormal.select(V::float(127.0 + FRACTION_BITS as f32), V::float(127.0));
    let exponent = shifted.shift_right(FRACTION_BITS).int_to_float() - bias;
    let f = (shifted & V::splat((1 << FRACTION_BITS) - 1)).int_add(V::float(FRAC_1_SQRT_2)) - V::float(1.0);
    // log(1 + f) = 2 atanh(s) = f - s * (f - series), where the exact `f` carries most of the value.
    let s = f / (f + V::float(2.0));
    let series = s * s * polynomial(s * s, [2.0 / 3.0, 2.0 / 5.0, 2.0 / 7.0, 2.0 / 9.0]);
    let log = exponent * V::float(LN_2_HIGH) + (f - (s * (f - series) - exponent * V::float(LN_2_LOW)));
    let zero = V::float(0.0);
    x.equal(zero).select(V::float(f32::NEG_INFINITY), x.is_finite().select(log, x) | x.less(zero))
}

/// Rounds halves away from zero.
#[inline(always)]
pub(super) fn round<V: Vector>(x: V) -> V {
    // Adding a whole half would carry the largest value below a half up to one.
    (x + (V::float(0.5_f32.next_down()) | x.sign_bit())).trunc()
}

/// `(n, f)` such that e^x = 2^n * (1 + f), by Taylor's series.
#[inline(always)]
fn split_exp<V: Vector>(x: V) -> (V, V) {
    let n = (x * V::float(LOG2_E)).rint();
    let r = x - n * V::float(LN_2_HIGH) - n * V::float(LN_2_LOW);
    let series = polynomial(r, [1.0 / 2.0, 1.0 / 6.0, 1.0 / 24.0, 1.0 / 120.0, 1.0 / 720.0, 1.0 / 5040.0]);
    (n, r + r * r * series)
}

#[inline(always)]
fn power_of_two<V: Vector>(exponent: V) -> V {
    exponent.float_to_int().int_add(V::splat(127)).shift_left(FRACTION_BITS)
}

#[inline(always)]
pub(super) fn erf<V: Vector>(x: V) -> V {
    x.each_float(x, |x, _| libm::erff(x))
}

#[inline(always)]
pub(super) fn gelu<V: Vector>(x: V) -> V {
    x.each_float(x, |x, _| 0.5 * x * libm::erfcf(-x * FRAC_1_SQRT_2))
}
