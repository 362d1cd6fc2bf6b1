//! Every operation on every type that it accepts.

use ipusim_vertices::formula::{Binary, Op, Unary};
use ipusim_vertices::kernel::{Fault, mix};
use isa::ElementType::{self, Bool, F16, F32};

use crate::reference::{evaluate, float_unary, value};
use crate::support::{Call, NEAREST, STOCHASTIC, TO_NAN, awkward, ordinary, single};

/// Each combination of the inputs' awkward values, of which every `stride`th is kept.
fn combinations(inputs: &[ElementType], stride: usize) -> Vec<Vec<u32>> {
    let mut rows = vec![Vec::new()];
    for &ty in inputs {
        let elements = awkward(ty).into_iter().step_by(stride);
        rows =
            elements.flat_map(|element| rows.iter().map(move |row| [row, &[element][..]].concat())).collect();
    }
    rows
}

/// Inexact functions may be this many units in the last place from the true result.
fn tolerance(op: Op, ty: ElementType) -> u32 {
    use Unary::*;
    let inexact = matches!(
        op,
        Op::Unary(Rsqrt | Cbrt | Exp | Exp2 | Expm1 | Log | Log1p | Sin | Cos | Tan | Arcsin, _)
            | Op::Unary(Tanh | Sigmoid | Erf | Gelu, _)
            | Op::Binary(Binary::Power | Binary::Arctan2, ..)
    );
    match ty {
        F32 if inexact => 4,
        F16 if inexact => 1,
        _ => 0,
    }
}

fn check(inputs: &[ElementType], op: Op, to: ElementType, mut rows: Vec<Vec<u32>>) {
    let (formula, from) = (single(inputs, op, to), inputs[0]);
    for mode in [NEAREST, TO_NAN].into_iter().take(if to == F16 { 2 } else { 1 }) {
        let expect = |row: &[u32]| evaluate(op, from, to, row, mode);
        rows.retain(|row| expect(row).is_some());
        let columns: Vec<Vec<_>> =
            (0..inputs.len()).map(|at| rows.iter().map(|row| row[at]).collect()).collect();
        let call = Call::new(&formula, mode, &columns);
        let results = call.run().unwrap();
        assert!(call.run_scalars().unwrap() == results, "scalars differ for {op:?} on {from}");
        for (row, result) in rows.iter().zip(results) {
            let expected = expect(row).unwrap();
            let finite = value(to, result).is_finite() && value(to, expected).is_finite();
            let tolerance = if finite { tolerance(op, to) } else { 0 };
            assert!(
                result.abs_diff(expected) <= tolerance,
                "{op:?} {from} {to} {row:x?}: {result:x}, not {expected:x}"
            );
        }
    }
}

#[test]
fn unary_operations_match_the_reference() {
    for &op in Unary::ALL {
        for &ty in ElementType::ALL.iter().filter(|&&ty| op.accepts(ty)) {
            let mut rows = combinations(&[ty], 1);
            // Its far tail is looked at below.
            rows.retain(|row| !(op == Unary::Gelu && (-15.0..-1.0).contains(&value(ty, row[0]))));
            check(&[ty], Op::Unary(op, 0), if op.is_test() { Bool } else { ty }, rows);
        }
    }
}

#[test]
fn binary_operations_match_the_reference() {
    for &ty in ElementType::ALL {
        let rows = combinations(&[ty; 2], 1);
        for &op in Binary::ALL.iter().filter(|op| op.accepts(ty)) {
            check(&[ty; 2], Op::Binary(op, 0, 1), if op.is_comparison() { Bool } else { ty }, rows.clone());
        }
    }
}

#[test]
fn casts_select_and_clip_match_the_reference() {
    for &ty in ElementType::ALL {
        for &to in ElementType::ALL {
            check(&[ty], Op::Cast(0), to, combinations(&[ty], 1));
        }
        check(&[Bool, ty, ty], Op::Select(0, 1, 2), ty, combinations(&[Bool, ty, ty], 1));
        check(&[ty; 3], Op::Clip(0, 1, 2), ty, combinations(&[ty; 3], if ty == Bool { 1 } else { 4 }));
    }
}

#[test]
fn an_integer_division_by_zero_is_a_fault_wherever_it_is() {
    for &ty in ElementType::ALL.iter().filter(|ty| ty.is_integer()) {
        for (op, position) in [(Binary::Divide, 0), (Binary::Remainder, 9), (Binary::Divide, 18)] {
            let mut columns = [vec![5; 19], vec![2; 19]];
            columns[1][position] = 0;
            let formula = single(&[ty; 2], Op::Binary(op, 0, 1), ty);
            let call = Call::new(&formula, NEAREST, &columns);
            assert_eq!(
                (call.run(), call.run_scalars()),
                (Err(Fault::DivisionByZero), Err(Fault::DivisionByZero))
            );
        }
    }
}

#[test]
fn vectorised_functions_are_accurate_over_their_range() {
    let mut elements: Vec<u32> = (0..u32::MAX).step_by(200_003).collect();
    elements.extend([2.0, 15.0, 105.0].into_iter().flat_map(|scale| ordinary(F32, 1, 20_000, scale)));
    let columns = [elements];
    for op in [Unary::Exp, Unary::Log, Unary::Tanh, Unary::Sigmoid, Unary::Erf, Unary::Gelu] {
        let results = Call::new(&single(&[F32], Op::Unary(op, 0), F32), NEAREST, &columns).run().unwrap();
        for (&element, result) in columns[0].iter().zip(results) {
            let x = value(F32, element);
            let (result, exact) = (f32::from_bits(result), float_unary(op, x) as f32);
            // Rounding x^2 / 2 inside gelu's exponential costs accuracy where the result is tiny.
            let allowed = if op == Unary::Gelu { 8.0 + x.min(0.0).powi(2) / 2.0 } else { 4.0 };
            let error = f64::from(result.to_bits().abs_diff(exact.to_bits()));
            assert!(
                error <= allowed || result.is_nan() && exact.is_nan(),
                "{op:?}({x}) is {result}, not {exact}"
            );
        }
    }
}

/// The references above allow a few units of error. This pins the very bits, on whichever host runs it.
#[test]
fn inexact_results_are_the_same_on_every_host() {
    let unaries = Unary::ALL.iter().filter(|op| op.accepts(F32) && !op.is_test()).map(|&op| Op::Unary(op, 0));
    let binaries = [Binary::Remainder, Binary::Power, Binary::Arctan2].map(|op| Op::Binary(op, 0, 1));
    let mut digest = 0;
    for op in unaries.chain(binaries) {
        for (ty, scale) in [(F32, 1.0), (F32, 100.0), (F16, 10.0)] {
            let columns = [1, 2].map(|seed| ordinary(ty, seed, 500, scale));
            let results = Call::new(&single(&[ty; 2], op, ty), STOCHASTIC, &columns).run().unwrap();
            digest = results.into_iter().map(u64::from).fold(digest, mix);
        }
    }
    assert_eq!(digest, 11_084_767_425_221_022_231);
}
