//! One random element-wise program under many random mappings: the results never change.

use half::f16;
use ipusim::ElementType::{self, F16, F32, I32};
use ipusim::{Array, Expr, Graph, Result, RunOptions};

use super::world::{View, World};

const MAPPINGS: u64 = 4;

/// An expression, and its elements given the tensors' plain values.
type Term = (Expr, Box<dyn Fn(&[Vec<f32>]) -> Vec<f32>>);

type Plain = fn(f32, f32) -> f32;

/// Each with its plain meaning. Integers stay small, so `f32` holds them.
const FUNCTIONS: [(&str, Plain); 5] = [
    ("add", |a, b| a + b),
    ("subtract", |a, b| a - b),
    ("multiply", |a, b| a * b),
    ("maximum", f32::max),
    ("minimum", f32::min),
];

fn rounded(ty: ElementType, value: f32) -> f32 {
    match ty {
        F16 => f16::from_f32(value).to_f32(),
        I32 => value.trunc(),
        _ => value,
    }
}

fn apply(name: &str, plain: Plain, ty: ElementType, (a, left): Term, (b, right): Term) -> Term {
    let elements = move |values: &[Vec<f32>]| {
        left(values).into_iter().zip(right(values)).map(|(a, b)| rounded(ty, plain(a, b))).collect()
    };
    (Expr::call(name, vec![a, b]).unwrap(), Box::new(elements))
}

fn number(value: f32, out: &View) -> Term {
    let len = out.places.len();
    (f64::from(value).into(), Box::new(move |_| vec![value; len]))
}

fn term(world: &mut World, out: &View, depth: usize) -> Term {
    let ty = out.tensor.element_type();
    match if depth == 0 { 0 } else { world.below(6) } {
        0 => {
            let view = world.operand_for(out);
            ((&view.tensor).into(), Box::new(move |values| view.read(values)))
        }
        // This is what makes the floats round.
        1 | 2 => apply("divide", |a, b| a / b, ty, term(world, out, depth - 1), number(3.0, out)),
        _ => {
            let (name, plain) = FUNCTIONS[world.below(FUNCTIONS.len())];
            apply(name, plain, ty, term(world, out, depth - 1), term(world, out, depth - 1))
        }
    }
}

/// Appends a loop of maps, and does the same to the plain values.
fn build(world: &mut World, graph: &mut Graph, values: &mut [Vec<f32>]) -> Result<()> {
    let (trips, mut maps) = (1 + world.below(3), Vec::new());
    graph.repeat(trips as u64, |graph| {
        (0..4).try_for_each(|_| {
            let out = world.any_view();
            let (ty, sum) = (out.tensor.element_type(), term(world, &out, 2));
            let (expr, plain) = apply("fmod", |a, b| a % b, ty, sum, number(13.0, &out));
            graph.map(&out.tensor, expr).map(|()| maps.push((out, plain)))
        })
    })?;
    for (out, plain) in (0..trips).flat_map(|_| &maps) {
        let elements = plain(values);
        out.write(values, elements);
    }
    Ok(())
}

/// The simulator's outputs and cycles, and the plain values.
fn run(seed: u64, mappings: u64, ty: ElementType, stochastic: bool) -> (Vec<Array>, u64, Vec<Vec<f32>>) {
    let (mut world, mut graph) = World::with_mappings(seed, seed * MAPPINGS + mappings, ty);
    graph.set_stochastic_rounding(stochastic);
    let mut values = world.initial.clone();
    build(&mut world, &mut graph, &mut values).unwrap();
    (0..values.len()).for_each(|tensor| graph.output(&format!("t{tensor}")).unwrap());
    let run = graph.run(&RunOptions::default().allow_oversize(true)).unwrap();
    (run.outputs().map(|(_, array)| array.clone()).collect(), run.total_cycles(), values)
}

#[test]
fn every_mapping_gives_the_plain_interpreters_result() {
    let mut moved = 0;
    for (seed, ty) in (0..90).zip([F32, F16, I32, F32].into_iter().cycle()) {
        let runs: Vec<_> = (0..MAPPINGS).map(|mappings| run(seed, mappings, ty, false)).collect();
        for (outputs, ..) in &runs {
            let narrow = |array: &Array| array.to_f64().into_iter().map(|value| value as f32).collect();
            assert_eq!(outputs.iter().map(narrow).collect::<Vec<Vec<f32>>>(), runs[0].2, "seed {seed}");
        }
        moved += usize::from(runs.iter().any(|run| run.1 != runs[0].1));
    }
    assert!(moved > 80, "the mappings must differ enough to move cycles, but did so {moved} times");
}

#[test]
fn no_mapping_changes_a_bit_of_stochastic_rounding() {
    let mut rounded_otherwise = 0;
    for seed in 0..60 {
        let (first, ..) = run(seed, 0, F16, true);
        (1..MAPPINGS).for_each(|mappings| assert!(run(seed, mappings, F16, true).0 == first, "seed {seed}"));
        rounded_otherwise += usize::from(run(seed, 0, F16, false).0 != first);
    }
    assert!(rounded_otherwise > 30, "only {rounded_otherwise} programs rounded at random");
}
