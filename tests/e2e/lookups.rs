//! `gather` and `sparse_accumulate`, as their planner splits them.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::support::{Folder, attempt, summary, total_cycles};

fn both_ways(rows: u64, width: u64, indices: u64) -> Value {
    let auto = |rows: u64| json!({"type": "f16", "shape": [rows, width], "mapping": "auto"});
    json!({
        "tensors": {"x": auto(rows), "y": auto(indices), "i": {"type": "u32", "shape": [indices]}},
        "program": [
            {"op": "gather", "out": "y", "x": "x", "indices": "i"},
            {"op": "sparse_accumulate", "kind": "add", "accum": "x", "update": "y", "indices": "i"},
        ],
    })
}

#[test]
fn many_indices_are_shared_among_the_tiles() {
    let run = summary(&both_ways(256, 4, 1_000_000), &["--timing-only"]);
    assert!(total_cycles(&run) < 200_000, "{}", total_cycles(&run));
}

#[test]
fn a_table_of_two_thirds_of_the_chip_is_spread_evenly() {
    let run = summary(&both_ways(100_000, 3072, 128), &["--timing-only"]);
    let even_share = 2 * 100_000 * 3072 / 1472;
    assert!(run["memory"]["max_tile_bytes"].as_u64().unwrap() < even_share * 115 / 100);
}

#[test]
fn explain_names_the_slow_loop_for_rows_of_odd_length() {
    let folder = Folder::new();
    let explained =
        folder.write_program("p.json", &both_ways(30_000, 3, 8)).line("explain p.json sparse_accumulate");
    explained.prints(0, &["loop for rows of odd length"]);
}

#[test]
fn a_stray_index_is_a_fault_of_the_users_table_though_a_copy_is_read() {
    let mut program = both_ways(8, 4, 5000);
    program["tensors"]["i"]["init"] = json!({"uniform": {"low": 0, "high": 9}});
    attempt(&program, &[]).fails(3, &["`i` is 8", "out of range for `x`", "from 0 to 7"]);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 60, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    /// The elements are small whole numbers, so that any order of adding them is exact.
    #[test]
    fn every_plan_gives_numpys_values(
        (outer, rows, inner) in (1..4_usize, 1..40_usize, 1..12_usize),
        count in prop_oneof![1..8_usize, 8..400_usize],
        ty in select(vec!["f16", "f32"]),
        mapping in select(vec![json!("auto"), json!("linear"), json!({"tile": 1})]),
        tiles in select(vec![2, 7, 64]),
    ) {
        let small = |seed: u32| json!({"uniform": {"low": 0, "high": rows + 1, "seed": seed}});
        let table: Vec<f64> = (0..outer * rows * inner).map(|at| (at % 5) as f64).collect();
        let lookup = json!({"indices": "i", "axis": 1, "out_of_range": "ignore"});
        let with = |keys: Value| Value::Object([&lookup, &keys].iter().flat_map(|keys| keys.as_object().unwrap().clone()).collect());
        let program = json!({
            "target": {"tiles": tiles},
            "tensors": {
                "x": {"type": ty, "shape": [outer, rows, inner], "mapping": mapping, "init": table},
                "y": {"type": ty, "shape": [outer, count, inner], "mapping": mapping},
                "i": {"type": "u32", "shape": [count], "init": small(3)},
            },
            "program": [
                with(json!({"op": "gather", "out": "y", "x": "x"})),
                with(json!({"op": "sparse_accumulate", "kind": "dampened_add", "factor": -1, "accum": "x", "update": "y"})),
            ],
            "outputs": ["x", "y", "i"],
        });
        let folder = Folder::new();
        folder.write_program("p.json", &program).line("run p.json --output out.safetensors").succeeds();
        let read = |name: &str| crate::tensor_support::decoded(&folder.read("out.safetensors")).0[name].numbers();

        let (mut gathered, mut updated) = (vec![0.0; outer * count * inner], table.clone());
        for (number, row) in read("i").into_iter().map(|row| row as usize).enumerate().filter(|&(_, row)| row < rows) {
            for (o, i) in (0..outer).flat_map(|o| (0..inner).map(move |i| (o, i))) {
                let at = (o * rows + row) * inner + i;
                gathered[(o * count + number) * inner + i] = table[at];
                updated[at] -= table[at];
            }
        }
        prop_assert_eq!(read("y"), gathered);
        prop_assert_eq!(read("x"), updated);
    }
}
