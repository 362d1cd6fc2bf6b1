//! Initial values, each of which depends on the seed and its index alone.

use std::f32::consts::FRAC_PI_2;

use half::f16;
use isa::ElementType::{self, F16, F32};

use super::hash::{Indices, Noise, mix};
use super::lower::integer_range;
use super::math::{log, polynomial};
use super::rounding::{FloatMode, Overflow, replace_overflow};
use super::simd::{Simd, SimdTask, Vector, Word};

/// Fills `out` from a normal distribution. Values go to the nearest that the type has.
pub fn normal(simd: Simd, ty: ElementType, mean: f64, std: f64, seed: u64, first_index: u64, out: &mut [u8]) {
    draw(simd, ty, Distribution::Normal { mean, std }, seed, first_index, out);
}

/// Fills `out` evenly from `low` up to, but without, `high`. If the type has no such value, it gives one beside `low`.
pub fn uniform(
    simd: Simd,
    ty: ElementType,
    low: f64,
    high: f64,
    seed: u64,
    first_index: u64,
    out: &mut [u8],
) {
    draw(simd, ty, Distribution::Uniform { low, high }, seed, first_index, out);
}

#[derive(Clone, Copy)]
enum Distribution {
    Normal { mean: f64, std: f64 },
    Uniform { low: f64, high: f64 },
}

fn draw(
    simd: Simd,
    ty: ElementType,
    distribution: Distribution,
    seed: u64,
    mut index: u64,
    mut out: &mut [u8],
) {
    while !out.is_empty() {
        // Noise repeats after 2^32 indices, so each such span has keys of its own.
        let span_bytes = ((1 << 32) - u64::from(index as u32)) * ty.size() as u64;
        let (span, rest) = out.split_at_mut(span_bytes.min(out.len() as u64) as usize);
        let (key, indices) = (mix(seed, index >> 32), Indices { first: index as u32, step: 1 });
        index = index.wrapping_add((span.len() / ty.size()) as u64);
        simd.run(Draw { ty, distribution, key, indices, out: span });
        out = rest;
    }
}

struct Draw<'a> {
    ty: ElementType,
    distribution: Distribution,
    key: u64,
    indices: Indices,
    out: &'a mut [u8],
}

impl SimdTask for Draw<'_> {
    type Output = ();

    #[inline(always)]
    fn run<V: Vector>(self) {
        let ty = self.ty;
        let (least, most) = integer_range(ty).into_inner();
        match self.distribution {
            Distribution::Normal { mean, std } if ty.is_float() => self.fill(
                #[inline(always)]
                |a: V, b| V::float(mean as f32) + V::float(std as f32) * standard_normal(a, b),
            ),
            Distribution::Normal { mean, std } => self.fill(
                #[inline(always)]
                |a: V, b| {
                    standard_normal(a, b).each(b, |z, _| {
                        (libm::rint(mean + std * f64::from(f32::from_bits(z))) as i64).clamp(least, most)
                            as u32
                    })
                },
            ),
            Distribution::Uniform { low, high } if ty.is_float() => {
                let (least, most) = (float_at_least(ty, low), -float_at_least(ty, (-high).next_up()));
                // In halves, since the whole width may be too large for an `f32`.
                let (half_low, half_width) = ((low / 2.0) as f32, ((high - low) / 2.0) as f32);
                self.fill(
                    #[inline(always)]
                    |a: V, _| {
                        let fraction = a.shift_right(8).int_to_float() * V::float(1.0 / (1 << 24) as f32);
                        let half = V::float(half_low) + V::float(half_width) * fraction;
                        (half + half).at_most(V::float(most)).at_least(V::float(least))
                    },
                );
            }
            Distribution::Uniform { low, high } => {
                let first = (libm::ceil(low) as i64).clamp(least, most);
                let count = ((libm::ceil(high) as i64).clamp(first + 1, most + 1) - first) as u128;
                self.fill(
                    #[inline(always)]
                    |a: V, b| {
                        a.each(b, |a, b| {
                            let fraction = u128::from(a) << 32 | u128::from(b);
                            (first as u32).wrapping_add(((fraction * count) >> 64) as u32)
                        })
                    },
                );
            }
        }
    }
}

impl Draw<'_> {
    /// `sample` makes a value from two independent random words.
    #[inline(always)]
    fn fill<V: Vector>(self, sample: impl Fn(V, V) -> V) {
        let mut a = Noise::new(mix(self.key, 0), self.indices);
        let mut b = Noise::new(mix(self.key, 1), self.indices);
        for bytes in self.out.chunks_mut(V::LANES * self.ty.size()) {
            let values = sample(a.next_words(), b.next_words());
            match self.ty {
                F32 => values.store_some(F32, bytes),
                F16 => {
                    replace_overflow(values, &mut Overflow::new(FloatMode::default())).store_some(F16, bytes)
                }
                ty => values.store_some(ty, bytes),
            }
        }
    }
}

/// The Box-Muller transform, whose tails reach 6.6 deviations with 32 bits.
#[inline(always)]
fn standard_normal<V: Vector>(a: V, b: V) -> V {
    let scale = 1.0 / (1_u32 << 31) as f32;
    let fraction = (a.shift_right(1).int_to_float() + V::float(0.5)) * V::float(scale);
    let radius = (log(fraction) * V::float(-2.0)).sqrt();
    let angle = b.int_to_float() * V::float(FRAC_PI_2 * scale);
    const SINE: [f32; 6] =
        [1.0, -1.0 / 6.0, 1.0 / 120.0, -1.0 / 5040.0, 1.0 / 362_880.0, -1.0 / 39_916_800.0];
    radius * angle * polynomial(angle * angle, SINE)
}

/// The least finite value of the type that is not below `bound`, or else its largest.
fn float_at_least(ty: ElementType, bound: f64) -> f32 {
    let largest = if ty == F16 { f16::MAX.to_f64_const() } else { f32::MAX.into() };
    let bound = bound.clamp(-largest, largest);
    let nearest = Word::float(bound as f32).narrow(ty);
    let value = |bits| Word::widen(ty, bits).value();
    match value(nearest) {
        near if f64::from(near) >= bound || near.is_nan() => near,
        near if near.is_sign_negative() => value(nearest - 1),
        _ => value(nearest + 1),
    }
}
