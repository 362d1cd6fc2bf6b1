//! Generated codelets.

use ipusim_vertices::cost::{Regions, fuses, price_vectorised, vectorisation_blocker};
use ipusim_vertices::formula::{Binary, Formula, Op, Unary};
use isa::ElementType::{F16, F32, I16};
use isa::Target;

use crate::{binary, cycles, map, unary};

const LONG: Regions = Regions::contiguous(12_000);

fn then(mut formula: Formula, op: impl Fn(&mut Formula, usize) -> Op) -> Formula {
    let (last, ty) = (formula.nodes.len() - 1, formula.result_type());
    let op = op(&mut formula, last);
    formula.push(op, ty);
    formula
}

fn times(formula: Formula, constant: f32) -> Formula {
    then(formula, |formula, last| {
        Op::Binary(Binary::Multiply, last, formula.push(Op::Constant(constant.to_bits()), F32))
    })
}

#[test]
fn one_operation_lands_near_its_library_vertex() {
    let mut ratios = Vec::new();
    for ty in [F32, F16] {
        let binaries = [
            Binary::Add,
            Binary::Multiply,
            Binary::Maximum,
            Binary::Divide,
            Binary::Remainder,
            Binary::Power,
            Binary::Less,
        ];
        let unaries =
            [Unary::Negative, Unary::Square, Unary::Sqrt, Unary::Rsqrt, Unary::Exp, Unary::Log, Unary::Tanh];
        let formulas = binaries.into_iter().flat_map(|op| [binary(op, ty, false), binary(op, ty, true)]);
        for formula in formulas.chain(unaries.map(|op| unary(Op::Unary(op, 0), ty, ty))) {
            let generated = price_vectorised(&Target::default(), &formula, &[LONG]).total();
            let ratio = generated as f64 / cycles(&map(formula.clone()), LONG) as f64;
            assert!((0.6..1.5).contains(&ratio), "{ratio}: {formula:?}");
            ratios.push((ratio - 1.0).abs());
        }
    }
    ratios.sort_by(f64::total_cmp);
    assert!(ratios[ratios.len() / 2] < 0.1, "{ratios:?}");
}

#[test]
fn a_division_costs_more_than_an_addition() {
    let of = |op| cycles(&map(times(binary(op, F32, false), 3.0)), LONG);
    assert!(of(Binary::Divide) > of(Binary::Add) * 3 / 2);
}

#[test]
fn even_a_cast_that_changes_nothing_makes_the_loop_scalar() {
    let plain = times(binary(Binary::Add, F32, false), 3.0);
    let cast = then(plain.clone(), |_, last| Op::Cast(last));
    assert_eq!(vectorisation_blocker(&plain), None);
    assert_eq!(vectorisation_blocker(&cast).unwrap(), "a cast from f32 to f32");
    assert!(cycles(&map(cast.clone()), LONG) > 2 * cycles(&map(plain.clone()), LONG));
    assert_eq!(price_vectorised(&Target::default(), &cast, &[LONG]).total(), cycles(&map(plain), LONG));
}

#[test]
fn work_on_scalars_alone_is_paid_once() {
    let scaled_by = |op| {
        map(then(unary(Op::Unary(Unary::Sqrt, 0), F32, F32), |formula, last| {
            let (base, step) = (formula.input(F32, true), formula.input(F32, true));
            Op::Binary(Binary::Multiply, last, formula.push(Op::Binary(op, base, step), F32))
        }))
    };
    let extra =
        |regions| cycles(&scaled_by(Binary::Power), regions) - cycles(&scaled_by(Binary::Add), regions);
    assert!(extra(LONG) > 1000);
    assert_eq!(extra(LONG), extra(Regions::contiguous(120)));
}

#[test]
fn fusing_follows_poplibs() {
    let scalar = || {
        let mut formula = Formula::default();
        formula.input(F32, true);
        formula
    };
    let with_scalar =
        |op| then(scalar(), move |formula, last| Op::Binary(op, last, formula.input(F32, true)));
    let add = || binary(Binary::Add, F32, false);
    assert!(fuses(&times(add(), 3.0)) && fuses(&times(scalar(), -0.5)) && fuses(&with_scalar(Binary::Add)));
    assert!(!fuses(&add()) && !fuses(&times(scalar(), 3.0)) && !fuses(&with_scalar(Binary::Divide)));
    assert!(!fuses(&times(add(), f32::INFINITY)));
    assert!(!fuses(&then(binary(Binary::Add, I16, false), |_, last| Op::Unary(Unary::Abs, last))));
}

#[test]
fn a_codelets_name_is_pinned() {
    assert_eq!(map(times(binary(Binary::Add, F32, true), 3.0)).name(), "FusedMap<7af9b1fa>");
}

#[test]
fn every_part_of_a_formula_is_in_its_codelets_name() {
    let add = || binary(Binary::Add, F32, false);
    let formulas = [
        times(add(), 3.0),
        times(add(), 4.0),
        times(binary(Binary::Subtract, F32, false), 3.0),
        times(binary(Binary::Add, F32, true), 3.0),
        then(add(), |_, last| Op::Unary(Unary::Exp, last)),
        then(add(), |_, last| Op::Unary(Unary::Log, last)),
        then(binary(Binary::Add, F16, false), |_, last| Op::Unary(Unary::Exp, last)),
        then(add(), |_, last| Op::Binary(Binary::Divide, last, 0)),
        then(add(), |_, last| Op::Binary(Binary::Divide, 0, last)),
    ];
    let names = formulas.map(|formula| map(formula).name());
    for (index, name) in names.iter().enumerate() {
        assert!(name.starts_with("FusedMap<") && !names[..index].contains(name), "{names:?}");
    }
}
