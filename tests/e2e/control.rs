//! Loops and branches: their trips, their faults, and what a run may skip.

use serde_json::{Value, json};

use crate::support::{attempt, summary, total_cycles, values};

fn for_loop(ty: &str, initial: i64, limit: i64, step: i64, body: Value) -> Value {
    json!({
        "tensors": {"count": {"type": ty}, "limit": {"type": ty, "init": limit}, "sum": {"type": ty}},
        "program": [{"op": "counted_for_loop", "name": "epochs", "count": "count", "initial": initial, "limit": "limit", "step": step, "body": body}],
        "outputs": ["count", "sum"],
    })
}

fn count_of(summary: &Value, step: &str) -> u64 {
    let steps = summary["steps"].as_array().unwrap();
    steps.iter().find(|other| other["name"] == step).map_or(0, |step| step["count"].as_u64().unwrap())
}

#[test]
fn a_for_loop_runs_until_its_count_equals_the_limit() {
    let add = json!([{"op": "map", "out": "sum", "expr": "sum + count"}]);
    for (ty, initial, limit, step, trips, sum) in
        [("u32", 0, 0, 1, 0, 0), ("u32", 10, 0, -2, 5, 30), ("i32", -3, 6, 3, 3, 0)]
    {
        let run = summary(&for_loop(ty, initial, limit, step, add.clone()), &[]);
        assert_eq!([values(&run, "count"), values(&run, "sum")], [[limit as f64], [f64::from(sum)]]);
        assert_eq!([count_of(&run, "epochs/map"), count_of(&run, "epochs/counter")], [trips, trips + 1]);
    }
}

#[test]
fn a_body_may_move_the_limit() {
    let run =
        summary(&for_loop("i32", 0, 12, 1, json!([{"op": "map", "out": "limit", "expr": "limit - 2"}])), &[]);
    assert_eq!(values(&run, "count"), [4.0]);
}

#[test]
fn a_for_loop_that_wraps_is_timed_at_once_with_a_warning() {
    let run = summary(&for_loop("u32", 0, 10, 3, json!([])), &[]);
    assert_eq!(count_of(&run, "epochs/counter"), 2_863_311_535);
    assert_eq!(run["warnings"][0]["code"], "loop_wraps");
    attempt(&for_loop("u32", 0, 9, 2, json!([])), &[]).fails(3, &["epochs", "never"]);
}

#[test]
fn a_loop_whose_decisions_cannot_change_is_timed_in_closed_form() {
    let cycles = |trips: u64| {
        let work = json!([{"op": "execute", "vertices": [{"tile": 5, "cycles": 70}]}]);
        let inner = json!({"op": "counted_for_loop", "initial": 0, "limit": "n", "step": 1, "body": [{"op": "if", "predicate": "n", "then": work}]});
        let program = json!({"tensors": {"n": {"type": "u32", "init": 3}}, "program": [{"op": "repeat", "count": trips, "body": [inner]}]});
        total_cycles(&summary(&program, &[]))
    };
    assert_eq!(cycles(1_000_000_000_001) - cycles(1), (cycles(2) - cycles(1)) * 1_000_000_000_000);
}

#[test]
fn a_loop_that_never_ends_is_stopped() {
    let forever = |body: Value| {
        json!({
            "tensors": {"p": {"type": "bool", "init": 1}, "x": {"type": "f32", "shape": [1000]}},
            "program": [{"op": "repeat_while_true", "name": "spin", "cond": [], "predicate": "p", "body": body}],
        })
    };
    attempt(&forever(json!([])), &[]).fails(3, &["spin", "never ends"]);
    let busy = forever(json!([{"op": "map", "out": "x", "expr": "x + 1"}]));
    assert_eq!(attempt(&busy, &["--max-cycles", "1000000"]).json()["error"]["kind"], "max_cycles");
    attempt(&busy, &[]).fails(3, &["spin", "never ends"]);

    let counting = |counted: &str| {
        let mut program = forever(json!([{"op": "map", "out": counted, "expr": format!("{counted} + 1")}]));
        program["tensors"]["k"] = json!({"type": "i32"});
        program["program"][0]["cond"] = json!([{"op": "map", "out": "p", "expr": "k < 10"}]);
        program["outputs"] = json!(["k"]);
        program
    };
    for flags in [&[][..], &["--timing-only"]] {
        attempt(&counting("x"), flags).fails(3, &["spin", "never ends"]);
    }
    assert_eq!(values(&summary(&counting("k"), &[]), "k"), [10.0]);
}

#[test]
fn max_cycles_allows_exactly_that_many() {
    let body = json!([{"op": "repeat", "count": 4, "body": [{"op": "sync"}, {"op": "map", "out": "limit", "expr": "limit + 0 * count"}]}]);
    let program = for_loop("u32", 0, 50, 1, body);
    let total = total_cycles(&summary(&program, &[]));
    summary(&program, &["--max-cycles", &total.to_string()]);
    attempt(&program, &["--max-cycles", &(total - 1).to_string()]).fails(3, &["--max-cycles"]);
}

#[test]
fn timing_only_follows_predicates_and_leaves_out_other_faults() {
    let program = |divisor: i32| {
        json!({
            "tensors": {
                "x": {"type": "f32", "shape": [5000], "init": {"iota": {}}},
                "top": {"type": "f32"}, "go": {"type": "bool", "shape": [2]}, "k": {"type": "i32", "init": divisor},
            },
            "program": [
                {"op": "repeat_while_true", "name": "halve", "predicate": "go[1]", "body": [{"op": "map", "out": "x", "expr": "x / 2"}],
                 "cond": [{"op": "reduce", "name": "peak", "out": "top", "x": "x", "kind": "max"}, {"op": "map", "name": "test", "out": "go", "expr": "top > 1"}]},
                {"op": "map", "name": "ratio", "out": "k", "expr": "6 / k"},
            ],
        })
    };
    let timed = summary(&program(0), &["--timing-only"]);
    assert_eq!(count_of(&timed, "halve/map"), 13);
    assert_eq!(timed["cycles"], summary(&program(1), &[])["cycles"]);
    attempt(&program(0), &[]).fails(3, &["ratio", "division by zero"]);
}

#[test]
fn values_that_no_op_computes_may_not_reach_an_output_or_a_predicate() {
    let program = |after: Value| {
        json!({
            "tensors": {"y": {"type": "i32", "shape": [4]}, "z": {"type": "i32"}},
            "program": [{"op": "repeat", "count": 2, "body": [after, {"op": "execute", "vertices": [{"tile": 1, "cycles": 5, "writes": ["y"]}]}]}],
            "outputs": ["z"],
        })
    };
    attempt(&program(json!({"op": "copy", "dst": "z", "src": "y[0]"})), &[]).fails(2, &["`z`", "values"]);
    attempt(&program(json!({"op": "if", "predicate": "y[0]", "then": []})), &[])
        .fails(2, &["predicate", "values"]);
    let overwritten =
        json!([{"op": "fill", "dst": "y", "value": 3}, {"op": "copy", "dst": "z", "src": "y[0]"}]);
    assert_eq!(values(&summary(&program(json!({"op": "sequence", "body": overwritten})), &[]), "z"), [3.0]);
}

#[test]
fn unknown_values_cause_no_fault_and_spoil_no_other_call() {
    let call = json!({"op": "call", "function": "divide"});
    let vector = |init: i32| json!({"type": "i32", "shape": [4], "init": init});
    let mut program = json!({
        "tensors": {"k": vector(3), "ratio": vector(0), "kept": vector(0)},
        "functions": {"divide": [{"op": "map", "out": "ratio", "expr": "12 / k"}]},
        "program": [
            call,
            {"op": "copy", "dst": "kept", "src": "ratio"},
            {"op": "execute", "vertices": [{"tile": 0, "cycles": 1, "writes": ["k"]}]},
            call,
        ],
        "outputs": ["kept"],
    });
    assert_eq!(values(&summary(&program, &[]), "kept"), [4.0; 4]);
    program["outputs"] = json!(["ratio"]);
    attempt(&program, &[]).fails(2, &["no known value", "`ratio`"]);
}
