//! Reductions of runs and of columns.

use ipusim_vertices::formula::{Binary, Reduction};
use ipusim_vertices::kernel::{Simd, reduce};
use isa::ElementType::{self, F16, F32};

use crate::reference::{bits, float_binary, integer_binary, value, wrap};
use crate::support::{NEAREST, on_every_level, ordinary, pack, values};

/// The accumulator's value after these elements.
fn expected(kind: Reduction, ty: ElementType, elements: &[u32]) -> f64 {
    let op = match kind {
        Reduction::Sum | Reduction::SquareSum => Binary::Add,
        Reduction::Product => Binary::Multiply,
        Reduction::Max => Binary::Maximum,
        Reduction::Min => Binary::Minimum,
    };
    let power = if kind == Reduction::SquareSum { 2 } else { 1 };
    let (terms, wide) = (values(ty, elements).into_iter(), reduce::accumulator_type(ty));
    if ty.is_float() {
        return terms.map(|x| x.powi(power)).reduce(|a, b| float_binary(op, a, b)).unwrap();
    }
    let total = terms.map(|x| (x as i128).pow(power as u32)).reduce(|a, b| integer_binary(op, a, b).unwrap());
    value(wide, wrap(wide, total.unwrap()))
}

fn run(simd: Simd, kind: Reduction, ty: ElementType, parts: &[&[u32]]) -> f64 {
    let mut accumulator = reduce::identity(kind, ty);
    parts.iter().for_each(|part| reduce::run(simd, kind, ty, &pack(ty, part), &mut accumulator));
    value(reduce::accumulator_type(ty), accumulator)
}

#[test]
fn runs_and_columns_match_the_reference_on_every_level() {
    for &ty in ElementType::ALL {
        for &kind in Reduction::ALL {
            let elements = ordinary(ty, 1, 3 * 37, if ty.is_float() { 2.5 } else { 1e5 });
            let assert_close = |result: f64, elements: &[u32]| {
                let expected = expected(kind, ty, elements);
                let tolerance = if ty.is_float() { 1e-5 * expected.abs() } else { 0.0 };
                assert!((result - expected).abs() <= tolerance, "{kind:?} of {ty}: {result}, not {expected}");
            };
            for length in [1, 7, 16, 31, 32, 75, 111] {
                let (head, tail) = elements[..length].split_at(length / 9);
                assert_close(on_every_level(|simd| run(simd, kind, ty, &[head, tail])), &elements[..length]);
            }
            let results = on_every_level(|simd| {
                let mut sums = vec![reduce::identity(kind, ty); 37];
                elements
                    .chunks(37)
                    .for_each(|row| reduce::columns(simd, kind, ty, &pack(ty, row), &mut sums));
                values(reduce::accumulator_type(ty), &sums)
            });
            for (column, &result) in results.iter().enumerate() {
                assert_close(result, &[0, 37, 74].map(|row| elements[row + column]));
            }
        }
    }
}

#[test]
fn a_nan_anywhere_reaches_the_result() {
    for &kind in Reduction::ALL {
        for (ty, position) in [(F32, 0), (F16, 20), (F32, 35), (F16, 42)] {
            let mut elements = ordinary(ty, 2, 43, 1.0);
            elements[position] = bits(ty, f64::NAN, NEAREST);
            assert!(Simd::available().all(|simd| run(simd, kind, ty, &[&elements]).is_nan()), "{kind:?}");
        }
    }
}

#[test]
fn a_long_sum_stays_accurate() {
    let elements = ordinary(F32, 3, 150_000, 1.0);
    let result = run(Simd::detect(), Reduction::SquareSum, F32, &[&elements]);
    assert!((result / expected(Reduction::SquareSum, F32, &elements) - 1.0).abs() < 2e-6, "{result}");
}
