//! Rounding to `f16`, to nearest and stochastically.

use std::slice;

use half::f16;
use ipusim_vertices::formula::{Binary, Formula, Op};
use ipusim_vertices::kernel::{FloatMode, Kernel, Simd};
use isa::ElementType::{F16, F32};

use crate::reference::{bits, value};
use crate::support::{
    Call, KEY, NEAREST, STOCHASTIC, TO_NAN, assert_uncorrelated, awkward, mean, single, values,
};

const SAMPLES: usize = 1 << 15;

fn narrowing() -> Formula {
    single(&[F32], Op::Cast(0), F16)
}

/// Every `f16`, and the `f32` values at and beside each midpoint between two of them.
fn boundaries() -> Vec<u32> {
    let around = |half: u16| {
        let x = f16::from_bits(half).to_f32();
        let next = f16::from_bits(half.wrapping_add(1)).to_f32().clamp(-65536.0, 65536.0);
        let middle = (x + next) / 2.0;
        [x, middle.next_down(), middle, middle.next_up()].map(f32::to_bits)
    };
    (0..=u16::MAX).flat_map(around).chain(awkward(F32)).collect()
}

fn round_many(x: f32, mode: FloatMode) -> Vec<f64> {
    values(F16, &Call::new(&narrowing(), mode, &[vec![x.to_bits(); SAMPLES]]).run().unwrap())
}

#[test]
fn every_boundary_rounds_as_the_half_crate_does() {
    let columns = [boundaries()];
    let mut and_widening = narrowing();
    and_widening.push(Op::Cast(1), F32);
    for mode in [NEAREST, TO_NAN] {
        let expected: Vec<_> = columns[0].iter().map(|&x| bits(F16, value(F32, x), mode)).collect();
        assert!(Call::new(&narrowing(), mode, &columns).run().unwrap() == expected);
        let widened: Vec<_> = expected.iter().map(|&half| bits(F32, value(F16, half), mode)).collect();
        assert!(Call::new(&and_widening, mode, &columns).run().unwrap() == widened);
    }
}

#[test]
fn stochastic_rounding_gives_a_neighbour_and_keeps_exact_values() {
    let columns = [boundaries()];
    for (&x, result) in columns[0].iter().zip(Call::new(&narrowing(), STOCHASTIC, &columns).run().unwrap()) {
        let x = value(F32, x);
        let nearest = bits(F16, x, NEAREST);
        let beyond = (value(F16, result) - x) * (value(F16, nearest) - x) < 0.0;
        assert!(result == nearest || beyond && result.abs_diff(nearest) == 1, "{x} became {result:x}");
    }
}

#[test]
fn stochastic_rounding_is_unbiased() {
    let tiny = 2_f32.powi(-24);
    for (below, spacing) in
        [(1.0, 1.0 / 1024.0), (2047.0, 1.0), (-2048.0, -2.0), (0.0, tiny), (-1023.0 * tiny, -tiny)]
    {
        for fraction in [1.0 / 256.0, 0.125, 0.5, 0.875] {
            let mean = mean(&round_many(below + fraction * spacing, STOCHASTIC));
            let (share, fraction) = ((mean - f64::from(below)) / f64::from(spacing), f64::from(fraction));
            let error = (fraction * (1.0 - fraction) / SAMPLES as f64).sqrt();
            assert!((share - fraction).abs() < 4.0 * error, "{share} went up from {below}, not {fraction}");
        }
    }
}

#[test]
fn rounding_up_from_the_largest_value_overflows() {
    assert_eq!(mean(&round_many(-65512.0, STOCHASTIC)), -65504.0);
    let results = round_many(65512.0, FloatMode { overflow_to_nan: true, ..STOCHASTIC });
    let share = results.iter().filter(|result| result.is_nan()).count() as f64 / SAMPLES as f64;
    assert!((share - 0.25).abs() < 0.01, "{share}");
}

#[test]
fn noise_is_uncorrelated_across_neighbours_keys_and_sites() {
    let (first_site, mut second_site) = (narrowing(), narrowing());
    second_site.push(Op::Cast(0), F16);
    for x in [2049_f32, 2048.25] {
        let columns = [vec![x.to_bits(); SAMPLES]];
        let round = |formula, key| {
            values(F16, &Call { key, ..Call::new(formula, STOCHASTIC, &columns) }.run().unwrap())
        };
        let base = round(&first_site, KEY);
        for lag in (1..=16).chain([32, 64, 89, 256, 1024, 4096]) {
            assert_uncorrelated(&base, &base[lag..]);
        }
        for key in [KEY + 1, KEY - 1, KEY + (1 << 32)] {
            assert_uncorrelated(&base, &round(&first_site, key));
        }
        assert_uncorrelated(&base, &round(&second_site, KEY));
    }
}

#[test]
fn noise_follows_the_logical_index_however_the_elements_are_split() {
    let mut formula = single(&[F16], Op::Constant(f16::from_f32(0.3).to_bits().into()), F16);
    for _ in 0..3 {
        let last = formula.push(Op::Binary(Binary::Multiply, 0, formula.nodes.len() - 1), F16);
        formula.push(Op::Binary(Binary::Add, last, 1), F16);
    }
    let column = vec![f16::from_f32(1.1).to_bits().into(); 5001];
    let whole = Call::new(&formula, STOCHASTIC, slice::from_ref(&column)).run().unwrap();
    for (first_index, index_step, length) in [(13, 1, 4500), (3, 7, 700), (5000, -2, 2501), (4999, 1, 1)] {
        let columns = [column[..length].to_vec()];
        let part =
            Call { first_index, index_step, ..Call::new(&formula, STOCHASTIC, &columns) }.run().unwrap();
        let expected: Vec<_> =
            (0..length as i64).map(|i| whole[(first_index as i64 + i * index_step) as usize]).collect();
        assert!(part == expected, "from {first_index} by {index_step}");
    }
}

#[test]
fn only_kernels_that_round_to_f16_are_stochastic() {
    let rounds =
        |formula: Formula, mode| Kernel::compile(&formula, mode, Simd::detect()).rounds_stochastically();
    assert!(rounds(narrowing(), STOCHASTIC));
    assert!(!rounds(narrowing(), NEAREST));
    assert!(!rounds(single(&[F16], Op::Cast(0), F16), STOCHASTIC));
    assert!(!rounds(single(&[F32], Op::Binary(Binary::Add, 0, 0), F32), STOCHASTIC));
}
