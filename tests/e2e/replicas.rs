//! Several IPUs, and the collectives between them.

use serde_json::{Value, json};

use crate::support::{attempt, summary, total_cycles, values};

fn program(ops: Value) -> Value {
    let tensors = json!({"x": {"type": "f32", "shape": [3], "init": [1, 2, 3]}, "first": {"type": "bool"}});
    json!({"replicas": 4, "tensors": tensors, "program": ops, "outputs": ["x"]})
}

fn all_reduce(kind: &str) -> Value {
    json!({"op": "all_reduce", "name": "meet", "x": "x", "kind": kind})
}

fn on_first(then: Value, otherwise: Value) -> Value {
    let test = json!({"op": "map", "out": "first", "expr": "replica_index() == 0"});
    json!({"op": "sequence", "body": [test, {"op": "if", "predicate": "first", "then": then, "else": otherwise}]})
}

#[test]
fn an_all_reduce_combines_every_replica() {
    let differ = json!({"op": "map", "out": "x", "expr": "x + f32(replica_index())"});
    assert_eq!(values(&summary(&program(json!([differ, all_reduce("sum")])), &[]), "x"), [10.0, 14.0, 18.0]);
    assert_eq!(values(&summary(&program(json!([differ, all_reduce("mean")])), &[]), "x"), [2.5, 3.5, 4.5]);
    assert_eq!(values(&summary(&program(json!([all_reduce("sum")])), &[]), "x"), [4.0, 8.0, 12.0]);
}

#[test]
fn replicas_wait_for_the_slowest_at_a_collective() {
    let work = json!([{"op": "execute", "vertices": [{"tile": 0, "cycles": 100_000}]}]);
    let (first, others) = (on_first(work.clone(), json!([])), on_first(json!([]), work));
    let cycles = |ops: Value| total_cycles(&summary(&program(ops), &["--timing-only"]));
    assert!(cycles(json!([first, others, all_reduce("sum")])) < 150_000);
    assert!(cycles(json!([first, all_reduce("sum"), others])) > 200_000);
}

#[test]
fn replicas_that_disagree_on_a_collective_are_a_fault() {
    for flags in [&[][..], &["--timing-only"]] {
        attempt(&program(json!([on_first(json!([all_reduce("sum")]), json!([]))])), flags)
            .fails(3, &["meet", "replica 1"]);
    }
}

#[test]
fn an_all_reduce_follows_the_ring() {
    let link = |replicas: u32| {
        let tensors = json!({"x": {"type": "f32", "shape": [40_000_000]}});
        let run = summary(
            &json!({"replicas": replicas, "tensors": tensors, "program": [all_reduce("sum")]}),
            &["--timing-only"],
        );
        run["cycles"]["link"].as_u64().unwrap() as f64
    };
    assert_eq!(link(1), 0.0);
    assert!((link(16) / link(4) - 1.25).abs() < 0.01, "each replica sends (R - 1) / R of the tensor, twice");
    assert!((link(4) / link(2) - 2.25).abs() < 0.01, "a rung has six links, and a ring two each way");
}

#[test]
fn a_fault_names_its_replica() {
    let program = json!({
        "replicas": 3,
        "tensors": {"k": {"type": "u32", "shape": [4]}},
        "program": [{"op": "map", "out": "k", "expr": "6 / (k + replica_index() - 1)"}],
    });
    attempt(&program, &[]).fails(3, &["division by zero, on replica 1"]);
}
