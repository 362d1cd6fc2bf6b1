//! What each tile holds, and when.

use serde_json::{Value, json};

use crate::support::{attempt, summary, values};

const BYTES: u64 = 100_000;

fn program(names: &[&str], ops: Value, outputs: &[&str]) -> Value {
    let mut tensors = json!({"p": {"type": "bool", "mapping": {"tile": 1}}});
    for name in names {
        tensors[name] = json!({"type": "f32", "shape": [BYTES / 4], "mapping": {"tile": 7}});
    }
    json!({"tensors": tensors, "program": ops, "outputs": outputs})
}

/// How many of the large tensors are live at the peak.
fn live(ops: Value, outputs: &[&str]) -> u64 {
    let memory = summary(&program(&["a", "b"], ops, outputs), &["--timing-only"])["memory"].clone();
    let kinds = memory["fullest"]["by_kind"].as_object().unwrap();
    assert_eq!(kinds.values().map(|bytes| bytes.as_u64().unwrap()).sum::<u64>(), memory["max_tile_bytes"]);
    memory["max_tile_bytes"].as_u64().unwrap() / BYTES
}

fn fill(dst: &str) -> Value {
    json!({"op": "fill", "dst": dst, "value": 1})
}

fn update(name: &str) -> Value {
    json!({"op": "map", "out": name, "expr": format!("{name} + 1")})
}

#[test]
fn tensors_share_space_unless_their_values_are_needed() {
    assert_eq!(live(json!([fill("a"), update("a"), fill("b"), update("b")]), &[]), 1);
    assert_eq!(live(json!([fill("a"), fill("b"), fill("a"), update("a")]), &[]), 1);
    assert_eq!(live(json!([fill("a[:9]"), fill("a[9:]"), update("a"), fill("b")]), &[]), 1);
    assert_eq!(live(json!([fill("a"), fill("b"), update("a")]), &[]), 2);
    assert_eq!(live(json!([update("a"), fill("b")]), &[]), 2, "a's initial values are read");
    assert_eq!(live(json!([fill("a[1:]"), update("a"), fill("b")]), &[]), 2, "so is one of them");
    assert_eq!(live(json!([fill("a"), fill("b")]), &["b"]), 2, "an output is always live");
}

#[test]
fn a_tensor_that_is_written_in_parts_is_still_temporary() {
    let after = |mut writes: Vec<Value>| {
        writes.extend([update("a"), fill("b")]);
        live(writes.into(), &[])
    };
    let parts = |views: &[&str]| {
        after(views.iter().map(|view| fill(&format!("a.reshape(100, 250){view}"))).collect())
    };
    assert_eq!(parts(&["[:, :125]", "[:, 125:]"]), 1);
    assert_eq!(parts(&["[::2]", "[1::2, :200]", "[1::2, 100:].T"]), 1);
    assert_eq!(parts(&["[:, :200]", "[:, 100:249]", "[:, -1]"]), 1, "parts may overlap");
    assert_eq!(parts(&["[:, :200]", "[:, 100:249]"]), 2, "as many elements, but not all of them");
    assert_eq!(after(vec![fill("a[:50]"), update("a[2:9]"), fill("a[50:]")]), 1);
    assert_eq!(after(vec![fill("a[:50]"), update("a[2:51]"), fill("a[50:]")]), 2);
    assert_eq!(after(vec![fill("a[:9]"), json!({"op": "if", "predicate": "p", "then": [fill("a[9:]")]})]), 2);
}

#[test]
fn a_tensor_that_a_counted_loop_fills_is_still_temporary() {
    let counted = |index: &str, end: u32, body: Value| json!({"op": "counted_loop", "index": index, "end": end, "body": [body]});
    let copy = |view: &str| json!({"op": "copy", "dst": format!("a.reshape(10, 5, 500){view}"), "src": "s"});
    let after = |filling: Value| {
        let mut program = program(
            &["a", "b"],
            json!([filling, update("a"), {"op": "reduce", "kind": "sum", "x": "a", "out": "s"}, fill("b")]),
            &["s"],
        );
        program["tensors"]["s"] = json!({"type": "f32", "init": 1});
        let summary = summary(&program, &[]);
        (summary["memory"]["max_tile_bytes"].as_u64().unwrap() / BYTES, values(&summary, "s")[0])
    };
    assert_eq!(after(counted("i", 10, copy("[i]"))), (1, 50_000.0));
    assert_eq!(after(counted("i", 10, counted("j", 5, copy("[i, j]")))), (1, 50_000.0));
    assert_eq!(after(counted("i", 9, copy("[i + 1]"))), (2, 47_500.0));
    assert_eq!(after(counted("i", 5, copy("[i, i]"))), (2, 27_500.0));
    assert_eq!(
        after(counted("i", 10, json!({"op": "if", "predicate": "p", "then": [copy("[i]")]}))),
        (2, 25_000.0)
    );
}

#[test]
fn what_is_live_into_a_loop_is_live_throughout() {
    let twice = |body: Value| json!({"op": "repeat", "count": 2, "body": body});
    assert_eq!(live(json!([fill("a"), twice(json!([update("a"), fill("b")]))]), &[]), 2);
    assert_eq!(live(json!([twice(json!([fill("a"), update("a"), fill("b")]))]), &[]), 1);
}

#[test]
fn a_write_counts_only_if_every_branch_makes_it() {
    let branch =
        |otherwise: Value| json!({"op": "if", "predicate": "p", "then": [fill("a")], "else": otherwise});
    assert_eq!(live(json!([fill("b"), branch(json!([])), update("a")]), &[]), 2);
    assert_eq!(live(json!([fill("b"), branch(json!([fill("a")])), update("a")]), &[]), 1);
}

#[test]
fn the_peak_names_its_step_and_counts_its_buffers_and_code() {
    let mut far = program(
        &["a", "b"],
        json!([update("a"), {"op": "scaled_add", "name": "add", "dst": "a", "src": "b", "scale": 2}]),
        &[],
    );
    far["tensors"]["b"]["mapping"] = json!({"tile": 8});
    let fullest = summary(&far, &[])["memory"]["fullest"].clone();
    assert_eq!(
        [&fullest["tile"], &fullest["step"], &fullest["by_tensor"]],
        [&json!(7), &json!("add"), &json!({"a": BYTES})]
    );
    assert_eq!(fullest["by_kind"]["exchange_buffers"], BYTES);
    for kind in ["reserved", "code", "vertex_state", "exchange_code"] {
        assert!(fullest["by_kind"][kind].as_u64().unwrap() > 0, "{kind}");
    }
}

#[test]
fn a_program_fits_to_the_byte() {
    let small = program(&["a"], json!([update("a")]), &[]);
    let need = summary(&small, &[])["memory"]["max_tile_bytes"].as_u64().unwrap();
    summary(&small, &["--set", &format!("target.tile_bytes={need}")]);
    let tight = format!("target.tile_bytes={}", need - 1);
    let refusal = attempt(&small, &["--set", &tight]).fails(3, &["tile 7", "`a`"]).json();
    assert_eq!(
        refusal.pointer("/memory/max_tile_bytes").or(refusal.pointer("/error/memory/max_tile_bytes")),
        Some(&json!(need))
    );
    assert_eq!(summary(&small, &["--set", &tight, "--allow-oversize"])["fits"], false);
}

#[test]
fn a_tensor_that_the_host_never_holds_still_starts_as_zeros() {
    let vector = json!({"type": "f32", "shape": [4000]});
    let ops = json!([update("dead"), {"op": "map", "out": "kept", "expr": "dead * 2"}]);
    let run = summary(
        &json!({"tensors": {"dead": vector, "kept": vector}, "program": ops, "outputs": ["kept"]}),
        &[],
    );
    assert_eq!(values(&run, "kept"), [2.0; 4000]);
}

#[test]
fn out_of_memory_names_what_fills_the_tile_when_that_is_not_its_tensors() {
    let fetch = json!({
        "tensors": {"x": {"type": "f32", "shape": [200_000]}},
        "program": [{"op": "execute", "name": "fetch", "vertices": [{"tile": 0, "cycles": 1, "reads": ["x"]}]}],
    });
    attempt(&fetch, &[]).fails(3, &["its largest part is exchange buffers (", "bytes) at `fetch`"]);
}

#[test]
fn a_matmul_with_a_smaller_budget_takes_less_memory_and_more_time() {
    let matrix = json!({"type": "f16", "shape": [2048, 2048], "mapping": "auto"});
    let costs = [0.6, 0.1, 0.02].map(|share| {
        let product = json!({"op": "matmul", "out": "c", "a": "a", "b": "b", "available_memory": share});
        let run = summary(
            &json!({"tensors": {"a": matrix, "b": matrix, "c": matrix}, "program": [product]}),
            &["--timing-only"],
        );
        [&run["memory"]["max_tile_bytes"], &run["cycles"]["total"]].map(|figure| figure.as_u64().unwrap())
    });
    assert!(costs.windows(2).all(|pair| pair[1][0] < pair[0][0] && pair[1][1] > pair[0][1]), "{costs:?}");
}
