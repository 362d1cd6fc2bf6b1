//! Generated codelets.

use ipusim_vertices::cost::{Regions, explain, fuses, price, price_vectorised, vectorisation_blocker};
use ipusim_vertices::formula::{Binary, Formula, Op, Unary};
use isa::ElementType::{self, Bool, F16, F32, I16, I32};
use isa::Target;

use crate::{binary, cycles, map, target_with, unary};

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
    assert!(10 * cycles(&map(cast.clone()), LONG) > 19 * cycles(&map(plain.clone()), LONG));
    assert_eq!(price_vectorised(&Target::default(), &cast, &[LONG]).total(), cycles(&map(plain), LONG));
}

/// The slots of one trip of the loop.
fn loop_slots(formula: Formula) -> u64 {
    let text = explain(&Target::default(), &map(formula), &[LONG]);
    let row = text.lines().find(|line| line.starts_with("loop ")).unwrap();
    row.split_whitespace().nth(1).unwrap().parse().unwrap()
}

/// `where(x <= 0, 0, x)`
fn thresholded(ty: ElementType) -> Formula {
    let mut formula = Formula::default();
    let (x, zero) = (formula.input(ty, false), formula.push(Op::Constant(0), ty));
    let is_cut = formula.push(Op::Binary(Binary::LessEqual, x, zero), Bool);
    formula.push(Op::Select(is_cut, zero, x), ty);
    formula
}

#[test]
fn a_comparison_or_a_condition_makes_the_loop_scalar() {
    assert_eq!(vectorisation_blocker(&thresholded(F32)).unwrap(), "the comparison `less_equal`");
    let masked = then(binary(Binary::Add, F32, false), |formula, last| {
        Op::Select(formula.input(Bool, false), last, 0)
    });
    assert_eq!(vectorisation_blocker(&masked).unwrap(), "an operand of type bool");
    // A load, a comparison, a transfer, a branch, a move, a store and the loop's own branch.
    assert_eq!(loop_slots(thresholded(F32)), 7);
    assert_eq!(cycles(&map(thresholded(F32)), LONG) / 12_000, 7);
}

#[test]
fn a_lone_f16_is_stored_by_a_routine_and_shuffled_for_arithmetic() {
    assert_eq!(loop_slots(thresholded(F16)), loop_slots(thresholded(F32)) + 9);
    let scalar = |op| loop_slots(then(binary(op, F16, false), |_, last| Op::Cast(last)));
    // Two loads, the shuffles and the operation, the address, the routine and the branch.
    assert_eq!([Binary::Add, Binary::Multiply, Binary::Maximum].map(scalar), [15, 15, 16]);
}

#[test]
fn only_a_hardware_loop_loads_a_trip_ahead() {
    let cast = |formula| then(formula, |_, last| Op::Cast(last));
    let plain = times(binary(Binary::Add, F32, false), 3.0);
    assert_eq!([loop_slots(plain.clone()), loop_slots(cast(plain))], [3, 3]);
    let with_a_call = then(binary(Binary::Add, F32, false), |_, last| Op::Unary(Unary::Erf, last));
    assert_eq!(loop_slots(with_a_call), 2 + 1 + 39 + 1 + 1);
}

#[test]
fn gelu_and_erf_take_the_vendors_slots_an_element() {
    for (op, ty, slots) in
        [(Unary::Gelu, F16, 16), (Unary::Erf, F16, 13), (Unary::Gelu, F32, 22), (Unary::Erf, F32, 41)]
    {
        let price = price(&Target::default(), &map(unary(Op::Unary(op, 0), ty, ty)), &[LONG]).cycles;
        assert_eq!((price.total() / 12_000, price.inferred), (slots, 0), "{op:?} {ty}");
    }
}

#[test]
fn clip_round_and_a_reciprocal_root_take_the_compilers_instructions() {
    let after_a_product =
        |op: fn(&mut Formula, usize) -> Op| then(times(unary(Op::Unary(Unary::Abs, 0), F32, F32), 3.0), op);
    let slots = |op| loop_slots(after_a_product(op));
    assert_eq!(slots(|_, x| Op::Clip(x, 0, 0)), slots(|_, x| Op::Binary(Binary::Maximum, x, 0)) + 1);
    assert_eq!(slots(|_, x| Op::Unary(Unary::Round, x)), slots(|_, x| Op::Unary(Unary::Floor, x)));
    let one_over = |formula: &mut Formula, last| {
        Op::Binary(Binary::Divide, formula.push(Op::Constant(1_f32.to_bits()), F32), last)
    };
    let spelt_out = then(after_a_product(|_, x| Op::Unary(Unary::Sqrt, x)), one_over);
    assert_eq!(loop_slots(spelt_out), slots(|_, x| Op::Unary(Unary::Rsqrt, x)));
}

#[test]
fn a_scalar_loop_has_a_1d_vertex_only_if_it_has_integers() {
    let is_1d = |formula| explain(&Target::default(), &map(formula), &[LONG]).contains("(1D)");
    let cast = |ty| then(binary(Binary::Add, ty, false), |_, last| Op::Cast(last));
    assert!(is_1d(cast(I32)));
    assert!(!is_1d(cast(F32)) && !is_1d(thresholded(F32)));
}

#[test]
fn work_on_scalars_is_paid_once_unless_the_stores_may_alias_them() {
    // `sqrt(x) * op(a, b)`, for `f32` scalars `a` and `b`.
    let scaled_by = |op, ty| {
        map(then(unary(Op::Unary(Unary::Sqrt, 0), ty, ty), |formula, last| {
            let (base, step) = (formula.input(F32, true), formula.input(F32, true));
            let scale = formula.push(Op::Binary(op, base, step), F32);
            Op::Binary(Binary::Multiply, last, formula.push(Op::Cast(scale), ty))
        }))
    };
    for (lifts, ty, is_paid_once) in [(1, F32, true), (1, F16, true), (0, F16, true), (0, F32, false)] {
        let target = target_with("lifts_scalar_work", lifts);
        let total = |op, len| price(&target, &scaled_by(op, ty), &[Regions::contiguous(len)]).cycles.total();
        let extra = |len| total(Binary::Power, len) - total(Binary::Add, len);
        assert!(extra(120) > 1000);
        assert_eq!(extra(12_000), extra(120) * if is_paid_once { 1 } else { 100 }, "{lifts} {ty}");
        let text = explain(&target, &scaled_by(Binary::Power, ty), &[LONG]);
        assert_eq!(text.contains("`lifts_scalar_work`"), !is_paid_once);
    }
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
