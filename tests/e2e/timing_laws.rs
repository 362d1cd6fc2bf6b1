//! What holds of any program's timing, whatever the target's constants are.

use ipusim::{Program, RunOptions};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

const TILES: u64 = 16;

/// Pairs of a key, and a value that makes the chip faster.
const IMPROVEMENTS: &[(&str, u64)] = &[
    ("clock_hz", 2_000_000_000),
    ("worker_launch_cycles", 40),
    ("sync_cycles", 50),
    ("exchange_latency_cycles", 10),
    ("exchange_bytes_per_cycle", 8),
    ("loop_trip_cycles", 2),
    ("slots.fdiv", 1),
    ("slots.fsqrt", 2),
];

fn grid() -> impl Strategy<Value = Value> + Clone {
    (1..5_u64, 1..5_u64).prop_map(|(rows, columns)| json!({"grid": [rows, columns]}))
}

fn mapping() -> impl Strategy<Value = Value> + Clone {
    prop_oneof![
        Just(json!("linear")),
        (0..TILES).prop_map(|tile| json!({"tile": tile})),
        (0..TILES).prop_map(|first| json!({"tiles": [first, TILES]})),
        grid(),
    ]
}

fn op(with_plans: bool) -> impl Strategy<Value = Value> {
    let mut simple = vec![
        json!({"op": "copy", "dst": "x", "src": "y"}),
        json!({"op": "copy", "dst": "y", "src": "x.T"}),
        json!({"op": "fill", "dst": "y[::2]", "value": 1}),
        json!({"op": "map", "out": "x", "expr": "x + y"}),
        json!({"op": "map", "out": "x[1:]", "expr": "sqrt(y[:-1]) / (x[1:] + s)"}),
        json!({"op": "scaled_add", "dst": "y", "src": "x", "scale": "s"}),
        json!({"op": "accumulate", "kind": "moving_average", "accum": "x", "update": "y", "factor": 0.9}),
        json!({"op": "reduce", "out": "s", "x": "x", "kind": "sum"}),
        json!({"op": "reduce", "out": "y[0]", "x": "x", "kind": "max", "axes": [0]}),
        json!({"op": "matmul", "out": "z", "a": "x", "b": "y"}),
        json!({"op": "execute", "vertices": [{"tiles": [2, 9], "kernel": "split 99 { load | fdiv }", "reads": ["s"]}]}),
        json!({"op": "sync"}),
    ];
    simple.retain(|op| with_plans || op["op"] != "matmul" && op["op"] != "reduce");
    select(simple).prop_recursive(2, 6, 3, |inner| {
        (1..5_u64, prop::collection::vec(inner, 1..3))
            .prop_map(|(count, body)| json!({"op": "repeat", "count": count, "body": body}))
    })
}

fn program(mapping: impl Strategy<Value = Value> + Clone, with_plans: bool) -> impl Strategy<Value = Value> {
    let parts = (
        4..90_u64,
        select(vec!["f32", "f16"]),
        [mapping.clone(), mapping],
        prop::collection::vec(op(with_plans), 1..5),
    );
    parts.prop_map(|(side, ty, [x, y], ops)| {
        let matrix = |mapping| json!({"type": ty, "shape": [side, side], "mapping": mapping});
        let tensors = json!({"x": matrix(x), "y": matrix(y), "z": matrix("auto".into()), "s": {"type": ty}});
        json!({"format": 1, "target": {"tiles": TILES}, "tensors": tensors, "program": ops})
    })
}

fn summary(program: &Value, settings: &[(&str, u64)]) -> Value {
    let mut program = Program::from_json(program).unwrap();
    for &(key, value) in settings {
        program.set(&format!("target.{key}"), value).unwrap();
    }
    program.run(&RunOptions::default().timing_only(true)).unwrap().summary_json()
}

fn seconds(program: &Value, settings: &[(&str, u64)]) -> f64 {
    summary(program, settings)["seconds"].as_f64().unwrap()
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 80, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn phases_evidence_and_critical_cycles_each_add_up(program in program(mapping(), true)) {
        let run = summary(&program, &[]);
        let total = number(&run["cycles"]["total"]);
        let sum = |parts: &Value| parts.as_object().unwrap().values().map(number).sum::<u64>();
        prop_assert_eq!(sum(&run["cycles"]) - total, total);
        prop_assert_eq!(sum(&run["evidence"]), total);
        let steps = run["steps"].as_array().unwrap();
        prop_assert_eq!(steps.iter().map(|step| number(&step["critical_cycles"])).sum::<u64>(), total);
        prop_assert!(run["advice"].as_array().unwrap().iter().all(|entry| number(&entry["cycles"]) < total));
    }

    #[test]
    fn no_step_beats_its_bandwidth_or_issue_bound(program in program(mapping(), true)) {
        let target = isa::Target::default();
        let ty = isa::ElementType::from_name(program["tensors"]["x"]["type"].as_str().unwrap()).unwrap();
        let amp = vertices::cost::amp_shape(&target, ty, isa::ElementType::F32).unwrap();
        for step in summary(&program, &[])["steps"].as_array().unwrap() {
            let tile_cycles = number(&step["cycles"]) * number(&step["active_tiles"]);
            // A borrowed lane doubles the rate, and an instruction multiplies and adds.
            let macs = if step["name"].as_str().unwrap().contains("matmul") { amp.macs_per_cycle } else { target.vector_width(ty) };
            prop_assert!(number(&step["bytes"]) <= tile_cycles * 2 * target.exchange_word_bytes(), "{}", step);
            prop_assert!(number(&step["flops"]) <= tile_cycles * 2 * macs, "{}", step);
        }
    }

    #[test]
    fn a_faster_target_is_never_slower(program in program(mapping(), true), improvement in select(IMPROVEMENTS)) {
        let (base, faster) = (seconds(&program, &[]), seconds(&program, &[improvement]));
        prop_assert!(faster <= base, "{} against {}", faster, base);
    }

    /// These also change linear mappings and the plans of matmuls and reductions, which can then lose a little, so those are left out.
    #[test]
    fn a_wider_path_is_never_slower_and_more_workers_hardly_ever(program in program(grid(), false)) {
        let times = [&[("workers", 3)][..], &[], &[("data_path_bits", 128)]].map(|settings| seconds(&program, settings));
        // PopLibs cuts regions evenly among all the workers, and a cut can add a tail.
        prop_assert!(1.1 * times[0] >= times[1] && times[1] >= times[2], "{:?}", times);
    }
}
