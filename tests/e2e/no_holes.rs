//! Costs that a search could exploit: work that is free by some route, or faster for being larger.

use ipusim::{Program, RunOptions};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::support::{Folder, assert_close, summary, total_cycles, values};

fn timed(tensors: Value, op: &Value) -> Value {
    summary(&json!({"tensors": tensors, "program": [op]}), &["--timing-only"])
}

#[test]
fn leaving_a_tile_does_not_make_reordering_free() {
    let ops = [
        json!({"op": "copy", "dst": "y", "src": "x.T"}),
        json!({"op": "copy", "dst": "y.reshape(-1)[::2]", "src": "x[:64].reshape(-1)"}),
        json!({"op": "map", "out": "y", "expr": "x.T + 1"}),
    ];
    for (ty, op) in ["f16", "f32"].into_iter().flat_map(|ty| ops.iter().map(move |op| (ty, op))) {
        let on = |mapping: Value| json!({"type": ty, "shape": [128, 128], "mapping": mapping});
        let cycles =
            |mapping| total_cycles(&timed(json!({"x": on(json!({"tile": 0})), "y": on(mapping)}), op));
        let at_home = cycles(json!({"tile": 0}));
        assert!(cycles(json!({"tile": 8})) > at_home, "{ty} {op}");
        assert!(
            cycles(json!({"intervals": [[0, 0, 16382], [1, 16382, 16384]]})) * 100 > at_home * 99,
            "{ty} {op}"
        );
    }
}

#[test]
fn a_run_time_index_costs_its_worst_value_though_the_first_and_last_are_local() {
    let exchanged = |intervals: Value, src: &str| {
        let tensors = json!({
            "x": {"type": "f32", "shape": [3, 2000], "mapping": intervals},
            "y": {"type": "f32", "shape": [2000], "mapping": {"grid": [2]}},
            "i": {"type": "u32"},
        });
        timed(tensors, &json!({"op": "copy", "dst": "y", "src": src}))["exchanged_bytes"].as_u64().unwrap()
    };
    let crossed = json!({"intervals": [[0, 0, 1000], [1, 1000, 3000], [0, 3000, 5000], [1, 5000, 6000]]});
    assert_eq!(exchanged(crossed.clone(), "x[1]"), 8000);
    assert_eq!(exchanged(crossed, "x[i]"), 8004);
    assert_eq!(exchanged(json!({"grid": [1, 2]}), "x[i]"), 4);
}

fn reduction(ty: &str, kind: &str, shape: &[u64], axis: usize) -> Value {
    let kept: Vec<u64> = [&shape[..axis], &shape[axis + 1..]].concat();
    json!({
        "format": 1,
        "tensors": {"x": {"type": ty, "shape": shape}, "y": {"type": ty, "shape": kept}},
        "program": [{"op": "reduce", "name": "r", "out": "y", "x": "x", "kind": kind, "axes": [axis]}],
    })
}

fn cycles(program: &Value) -> u64 {
    total_cycles(
        &Program::from_json(program)
            .unwrap()
            .run(&RunOptions::default().timing_only(true))
            .unwrap()
            .summary_json(),
    )
}

#[test]
fn a_reduction_has_no_cliff_at_one_more_row_or_along_a_middle_axis() {
    let [even, odd] = [1472, 1473].map(|rows| cycles(&reduction("f32", "sum", &[rows, 768], 0)));
    assert!(odd * 10 < even * 12, "{odd} against {even}");
    let [first, middle] = [0, 1].map(|axis| cycles(&reduction("f16", "sum", &[12, 512, 512], axis)));
    assert!(middle * 10 < first * 15, "{middle} against {first}");
}

#[test]
fn products_and_odd_columns_take_the_general_loop_and_explain_says_so() {
    let on_one_tile = |kind: &str, width: u64| {
        let mut program = reduction("f32", kind, &[1200, width], 0);
        ["x", "y"].into_iter().for_each(|name| program["tensors"][name]["mapping"] = json!({"tile": 0}));
        program
    };
    for (slow, fast, why) in
        [(("product", 1), ("sum", 1), "loop: product"), (("sum", 7), ("sum", 8), "loop: odd columns")]
    {
        let slow = on_one_tile(slow.0, slow.1);
        assert!(cycles(&slow) > 4 * cycles(&on_one_tile(fast.0, fast.1)));
        Folder::new().write_program("p.json", &slow).line("explain p.json r").prints(0, &[why]);
    }
}

#[test]
fn a_group_that_gets_none_of_some_outputs_inputs_gives_the_identity() {
    // The first row lies on one tile, and the second on 400, so only one group sees the first output.
    let intervals: Vec<[u64; 3]> =
        [[0, 0, 400]].into_iter().chain((0..400).map(|k| [1 + k, 400 + k, 401 + k])).collect();
    let mut program = reduction("f32", "max", &[2, 400], 1);
    program["tensors"]["x"] =
        json!({"type": "f32", "shape": [2, 400], "init": -3, "mapping": {"intervals": intervals}});
    program["outputs"] = json!(["y"]);
    assert_close(&values(&summary(&program, &[]), "y"), &[-3.0, -3.0], 0.0);
}

/// An op on `rows` by `width` elements, with the mappings that a user gets by default.
fn work(op: &str, ty: &str, rows: u64, width: u64) -> Value {
    let tensor = |shape: &[u64]| json!({"type": ty, "shape": shape});
    let auto = |shape: &[u64]| json!({"type": ty, "shape": shape, "mapping": "auto"});
    let lookup =
        json!({"x": auto(&[5000, width]), "y": auto(&[rows, width]), "i": {"type": "u32", "shape": [rows]}});
    let (tensors, op) = match op {
        "columns" => return reduction(ty, "sum", &[rows, width], 0),
        "rows" => return reduction(ty, "max", &[rows, width], 1),
        "gather" => (lookup, json!({"op": "gather", "out": "y", "x": "x", "indices": "i"})),
        "update" => (
            lookup,
            json!({"op": "sparse_accumulate", "kind": "add", "accum": "x", "update": "y", "indices": "i"}),
        ),
        "copy" => (
            json!({"x": tensor(&[rows, width]), "y": tensor(&[rows, width])}),
            json!({"op": "copy", "dst": "y", "src": "x"}),
        ),
        expr => (
            json!({"x": tensor(&[rows, width]), "y": tensor(&[rows, width])}),
            json!({"op": "map", "out": "y", "expr": expr}),
        ),
    };
    json!({"format": 1, "tensors": tensors, "program": [op]})
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 120, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    /// Widths are whole vectors, since PopLibs has slower loops for others, which the tests above cover.
    #[test]
    fn more_work_is_never_much_faster(
        op in select(vec!["columns", "rows", "gather", "update", "copy", "x + y", "exp(x) * y"]),
        ty in select(vec!["f16", "f32"]),
        (rows, vectors) in (prop_oneof![1..100_u64, 100..3000_u64], prop_oneof![1..8_u64, 8..128_u64]),
        (more_rows, more_vectors) in (0..30_u64, 0..3_u64),
    ) {
        let less = work(op, ty, rows, 4 * vectors);
        let more = work(op, ty, rows + (rows * more_rows).div_ceil(100), 4 * (vectors + more_vectors));
        if cycles(&less) as f64 > 1.2 * cycles(&more) as f64 {
            // The one change of plan that is worth so much.
            prop_assert_eq!(op, "rows", "{} against {}", cycles(&less), cycles(&more));
            for (program, why) in [(less, "have inputs on several tiles"), (more, "inputs lie on one tile")] {
                Folder::new().write_program("p.json", &program).line("explain p.json r").prints(0, &[why]);
            }
        }
    }
}
