//! A matmul's plans: their values, and how their cycles follow the work and the planner's estimate.

use std::sync::Arc;

use backend::planner::{MatMulPlan, MatMulProblem, Pass};
use ipusim::{Cache, Program, RunOptions};
use isa::ElementType::{self, F16, F32};
use isa::Target;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use vertices::sliding::ConvAxis;

use crate::support::{summary, values};

#[derive(Clone, Copy, Debug)]
struct Case {
    /// The batch, m, k and n.
    extents: [u64; 4],
    input: ElementType,
    partials: ElementType,
    available_memory: f64,
    tiles: u64,
}

impl Case {
    fn new(extents: [u64; 4], (input, partials): (ElementType, ElementType)) -> Self {
        Self { extents, input, partials, available_memory: 0.6, tiles: 1472 }
    }

    fn program(&self) -> Value {
        let [batch, m, k, n] = self.extents;
        let matrix = |rows, columns| json!({"type": self.input.name(), "shape": [batch, rows, columns], "mapping": "auto"});
        let product = json!({
            "op": "matmul", "out": "c", "a": "a", "b": "b",
            "partials": self.partials.name(), "available_memory": self.available_memory,
        });
        json!({
            "format": 1,
            "target": {"tiles": self.tiles},
            "tensors": {"a": matrix(m, k), "b": matrix(k, n), "c": matrix(m, n)},
            "program": [product],
        })
    }

    fn plan(&self) -> MatMulPlan {
        let mut target = Target::default();
        target.set("tiles", &self.tiles.into()).unwrap();
        planned(target, self.extents, None, (self.input, self.partials), self.available_memory)
    }
}

/// The planner's choice for a product that has its operands' type.
pub fn planned(
    target: Target,
    extents: [u64; 4],
    spatial: Option<([ConvAxis; 3], Pass)>,
    (input, partials): (ElementType, ElementType),
    available_memory: f64,
) -> MatMulPlan {
    let budget = (available_memory * target.tile_bytes() as f64) as u64;
    let problem = MatMulProblem {
        extents,
        spatial,
        in_rows: None,
        input,
        partials,
        output: input,
        wide_weight_loads: false,
        budget,
    };
    Cache::default().of_target(&Arc::new(target)).matmul_plan(problem)
}

fn cycles(program: &Value) -> f64 {
    let options = RunOptions::default().timing_only(true).allow_oversize(true);
    Program::from_json(program).unwrap().run(&options).unwrap().total_cycles() as f64
}

#[test]
fn each_kind_of_plan_gives_exact_values() {
    let cramped =
        |extents, types, available_memory| Case { available_memory, tiles: 12, ..Case::new(extents, types) };
    let cases = [
        (Case::new([1, 60, 700, 60], (F32, F32)), "in 2 stages"),
        (Case::new([1, 9, 40_001, 11], (F32, F32)), "in 3 stages"),
        (Case::new([3, 1, 700, 90], (F16, F32)), "a tile reads"),
        (Case { tiles: 1, ..Case::new([1, 200, 20, 9], (F16, F16)) }, "`b` as the weights"),
        (cramped([1, 40, 1001, 50], (F16, F32), 0.01), "steps along k"),
        (cramped([1, 40, 1001, 50], (F32, F32), 0.01), "steps along k"),
        (cramped([1, 500, 70, 8], (F32, F32), 0.01), "along m, which keep `b`"),
    ];
    for (case, feature) in cases {
        let plan = case.plan().describe(["a", "b"]);
        assert!(plan.contains(feature), "{case:?} has another plan:\n{plan}");
        // Sums of these stay small enough to be exact in `f16`.
        let digits = |len: u64, seed: u64| -> Vec<f64> {
            (0..len).map(|index| (vertices::kernel::mix(seed, index) % 3) as f64 - 1.0).collect()
        };
        let [batch, m, k, n] = case.extents;
        let (a, b, mut program) = (digits(batch * m * k, 1), digits(batch * k * n, 2), case.program());
        program["tensors"]["a"]["init"] = json!(a);
        program["tensors"]["b"]["init"] = json!(b);
        program["outputs"] = json!(["c"]);
        let dot = |index: u64| {
            let (row, first) = (index / n, index / (m * n) * k * n + index % n);
            (0..k).map(|depth| a[(row * k + depth) as usize] * b[(first + depth * n) as usize]).sum()
        };
        assert!(
            values(&summary(&program, &[]), "c") == Vec::<f64>::from_iter((0..batch * m * n).map(dot)),
            "{plan}"
        );
    }
}

#[test]
fn wide_weight_loads_speed_up_a_narrow_multiply() {
    let mut program = Case::new([1, 4096, 4096, 4], (F16, F16)).program();
    let before = cycles(&program);
    program["program"][0]["wide_weight_loads"] = true.into();
    // A tile's pass takes 245 cycles, of which 64 load the weights.
    let gain = 1.0 - cycles(&program) / before;
    assert!((0.09..32.0 / 245.0).contains(&gain), "{gain}");
}

#[test]
fn attention_over_fewer_heads_is_no_slower() {
    let heads = |count| cycles(&Case::new([count, 1, 2048, 128], (F16, F32)).program());
    assert!(heads(48) < heads(64));
}

/// Extents that are even in their logarithms, and whose operands fit on the chip.
fn case() -> impl Strategy<Value = Case> {
    let extent = |most: f64| (0.0..most).prop_map(|power| power.exp2() as u64);
    let extents = [
        prop_oneof![Just(1), extent(7.0)].boxed(),
        extent(12.0).boxed(),
        extent(12.0).boxed(),
        extent(12.0).boxed(),
    ];
    let fits = |&[batch, m, k, n]: &[u64; 4]| batch * (m * k + k * n + m * n) < 1 << 25;
    let types = select(&[(F16, F16), (F16, F32), (F32, F32)][..]);
    (extents.prop_filter("it must fit", fits), types, select(&[0.6, 0.1][..]))
        .prop_map(|(extents, types, available_memory)| Case { available_memory, ..Case::new(extents, types) })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, max_shrink_iters: 0, ..ProptestConfig::default() })]

    #[test]
    fn more_work_is_never_much_faster(less in case(), axis in 0..4_usize, growth in 1.0..1.5_f64) {
        let mut more = less;
        more.extents[axis] = (less.extents[axis] as f64 * growth) as u64 + 1;
        let [less, more] = [less, more].map(|case| cycles(&case.program()));
        prop_assert!(less < 1.2 * more, "{} against {}", less, more);
    }

    /// The estimate takes every piece to be even, and every flight to be the longest.
    #[test]
    fn the_planner_expects_what_the_compiler_charges(case in case()) {
        let (expected, charged) = (case.plan().cycles as f64, cycles(&case.program()));
        prop_assert!((expected - charged).abs() < 0.05 * charged + 250.0, "{} against {}", expected, charged);
    }
}
