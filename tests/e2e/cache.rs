//! Equal steps are priced once, and that changes nothing.

use ipusim::{Cache, Program, RunOptions};
use serde_json::{Value, json};

use crate::support::repository;

/// The summary, and how many steps had to be priced for it.
fn timed(program: &Program, cache: &Cache) -> (Value, u64) {
    let (mut program, before) = (program.clone(), cache.steps_priced());
    program.set_cache(cache);
    let summary =
        program.run(&RunOptions::default().timing_only(true).allow_oversize(true)).unwrap().summary_json();
    (summary, cache.steps_priced() - before)
}

#[test]
fn a_hit_changes_no_cycle_and_no_byte() {
    let shared = Cache::default();
    for name in [
        "accumulate",
        "control",
        "embedding",
        "kernel",
        "layer_norm",
        "softmax",
        "reduce",
        "streaming",
        "train",
    ] {
        for (key, value) in [("target.tiles", 1472), ("replicas", 4), ("target.sync_cycles", 7)] {
            let mut program = Program::load(repository(&format!("examples/{name}.json"))).unwrap();
            program.set(key, value).unwrap();
            let (alone, priced_alone) = timed(&program, &Cache::default());
            assert!(priced_alone > 0);
            assert_eq!(timed(&program, &shared).0, alone, "{name} with {key}, after other programs");
            assert_eq!(timed(&program, &shared), (alone, 0), "{name} with {key}, again");
        }
    }
}

#[test]
fn a_step_is_known_by_where_its_operands_lie_and_not_by_their_names() {
    let on = |tile: u32| json!({"type": "f32", "shape": [64], "mapping": {"tile": tile}});
    let priced = |expressions: &[(&str, &str)]| {
        let ops: Vec<Value> =
            expressions.iter().map(|(out, expr)| json!({"op": "map", "out": out, "expr": expr})).collect();
        let tensors = json!({"a": on(0), "b": on(1), "c": on(0), "d": on(1), "e": on(900)});
        timed(
            &Program::from_json(&json!({"format": 1, "tensors": tensors, "program": ops})).unwrap(),
            &Cache::default(),
        )
        .1
    };
    assert_eq!(priced(&[("a", "a + b"), ("c", "c + d")]), 1);
    assert_eq!(priced(&[("a", "a + b"), ("c", "c + e")]), 2);
    assert_eq!(priced(&[("a", "b[::-1] + b"), ("c", "b[::-1] + d")]), 2, "one variable is sent once");
}
