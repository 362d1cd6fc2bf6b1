//! The transcendental functions that networks use most, as vectors.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LOG2_E};

use super::simd::Vector;

/// ln 2 in two parts. The first is so short that its product with an exponent is exact.
const LN_2_HIGH: f32 = 355.0 / 512.0;
const LN_2_LOW: f32 = (std::f64::consts::LN_2 - LN_2_HIGH as f64) as f32;
const FRACTION_BITS: u32 = f32::MANTISSA_DIGITS - 1;

/// The constant term comes first. Horner's rule runs over pairs of terms, which halves the wait for a result.
#[inline(always)]
pub(super) fn polynomial<V: Vector, const N: usize>(x: V, coefficients: [f32; N]) -> V {
    const { assert!(N.is_multiple_of(2)) };
    let mut sum = V::float(coefficients[N - 2]) + V::float(coefficients[N - 1]) * x;
    for &[constant, linear] in coefficients[..N - 2].as_chunks().0.iter().rev() {
        sum = sum * (x * x) + (V::float(constant) + V::float(linear) * x);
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
pub(super) fn erf<V: Vector>(x: V) -> V {
    // A least-squares fit of erf(x) / x in x^2, up to 1, with a relative error under 6e-8.
    const NEAR_ZERO: [f32; 6] =
        [FRAC_2_SQRT_PI, -0.3761232, 0.112801306, -0.02670995, 0.0049160235, -0.0005625396];
    let (magnitude, one) = (x.abs(), V::float(1.0));
    let far = one - erfc(magnitude, x * x);
    magnitude.less(one).select(x * polynomial(x * x, NEAR_ZERO), far | x.sign_bit())
}

#[inline(always)]
pub(super) fn gelu<V: Vector>(x: V) -> V {
    let half = V::float(0.5);
    let tail = half * erfc(x.abs() * V::float(FRAC_1_SQRT_2), half * x * x);
    x * x.less(V::float(0.0)).select(tail, V::float(1.0) - tail)
}

/// Computes 1 - erf(x), for an `x` that is not negative.
#[inline(always)]
fn erfc<V: Vector>(x: V, square: V) -> V {
    // A least-squares fit of erfc(x) e^(x^2) / t in t - 1/2, up to x = 10.5, with a relative error under 4e-8.
    const FIT: [f32; 10] = [
        0.51079136,
        0.68716097,
        0.5589431,
        0.14574136,
        -0.17202334,
        -0.10292265,
        0.09735101,
        0.046264295,
        -0.067481786,
        0.012054659,
    ];
    let t = V::float(2.0) / (V::float(2.0) + x);
    t * polynomial(t - V::float(0.5), FIT) * exp(square.negative())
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

/// Returns `(n, f)` such that e^x = 2^n * (1 + f), by Taylor's series.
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
