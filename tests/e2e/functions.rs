//! Functions with arguments: their values, their cost, and the names that their steps go by.

use ipusim::ElementType::F32;
use ipusim::{Expr, Graph, Init, Mapping, RunOptions, Target};
use serde_json::{Value, json};

use crate::support::{Folder, attempt, summary, total_cycles, values};

fn vector(len: usize) -> Value {
    json!({"type": "f32", "shape": [len]})
}

fn call(name: &str, arguments: Value) -> Value {
    json!({"op": "call", "name": name, "function": "f", "arguments": arguments})
}

fn map(out: &str, expr: &str) -> Value {
    json!({"op": "map", "out": out, "expr": expr})
}

/// `f` has the arguments `x` and `y`, and `a`, `b` and `table` count up from 0, 10 and 100.
fn program(body: Value, ops: Value) -> Value {
    let counting =
        |shape: Value, start: u32| json!({"type": "f32", "shape": shape, "init": {"iota": {"start": start}}});
    json!({
        "tensors": {"a": counting(json!([2]), 0), "b": counting(json!([2]), 10), "table": counting(json!([3, 2]), 100)},
        "functions": {"f": {"arguments": {"x": vector(2), "y": vector(2)}, "body": body}},
        "program": ops,
        "outputs": ["a", "b", "table"],
    })
}

fn copies(summary: &Value) -> Vec<&str> {
    let names = summary["scopes"].as_array().unwrap().iter().chain(summary["steps"].as_array().unwrap());
    let mut names: Vec<&str> =
        names.map(|step| step["name"].as_str().unwrap()).filter(|name| name.contains("/copy_")).collect();
    names.sort_unstable();
    names.dedup();
    names
}

#[test]
fn each_call_works_on_its_own_arguments() {
    let calls = json!([
        call("one", json!({"x": "a", "y": "b"})),
        call("two", json!({"y": "table[:2, 0]", "x": "b[::-1]"}))
    ]);
    let summary = summary(&program(json!([map("y", "y + 2 * x")]), calls), &[]);
    assert_eq!(values(&summary, "a"), [0.0, 1.0]);
    assert_eq!(values(&summary, "b"), [10.0, 13.0]);
    assert_eq!(values(&summary, "table"), [126.0, 101.0, 122.0, 103.0, 104.0, 105.0]);
}

#[test]
fn an_argument_is_copied_in_if_it_is_needed_and_out_if_it_is_written() {
    let run = |body: Value| summary(&program(body, json!([call("c", json!({"x": "a", "y": "b"}))])), &[]);
    assert_eq!(copies(&run(json!([map("y", "7")]))), ["c/copy_out"]);
    assert_eq!(copies(&run(json!([map("y[0]", "7"), map("y[1]", "8")]))), ["c/copy_out"]);
    assert_eq!(copies(&run(json!([map("table[0]", "x")]))), ["c/copy_in"]);
    // A write of a part, or one that may not happen, keeps the caller's other values.
    assert_eq!(values(&run(json!([map("y[0]", "7")])), "b"), [7.0, 11.0]);
    assert_eq!(
        values(&run(json!([{"op": "repeat", "count": 0, "body": [map("y", "7")]}])), "b"),
        [10.0, 11.0]
    );
}

#[test]
fn an_argument_may_be_off_the_chip_or_picked_at_run_time() {
    let each_row = json!({"op": "counted_loop", "end": 3, "index": "i", "body": [call("c", json!({"x": "a", "y": "table[i]"}))]});
    for mapping in ["linear", "remote"] {
        let mut program = program(json!([map("y", "y * x")]), json!([each_row]));
        program["tensors"]["table"]["mapping"] = mapping.into();
        assert_eq!(values(&summary(&program, &[]), "table"), [0.0, 101.0, 0.0, 103.0, 0.0, 105.0]);
    }
}

#[test]
fn an_argument_hides_a_tensor_only_in_its_own_function() {
    let mut program = program(
        json!([{"op": "call", "function": "inner"}, map("x", "x + 1")]),
        json!([call("c", json!({"x": "a", "y": "b"}))]),
    );
    program["tensors"]["x"] = vector(2);
    program["functions"]["inner"] = json!([map("x", "x + 50")]);
    program["outputs"] = json!(["a", "x"]);
    let summary = summary(&program, &[]);
    assert_eq!([values(&summary, "a"), values(&summary, "x")], [[1.0, 2.0], [50.0, 50.0]]);
}

#[test]
fn a_call_that_does_not_suit_its_function_is_refused() {
    let both = json!([map("x", "1"), map("y", "2")]);
    for (body, arguments, mention) in [
        (&both, json!({"x": "a"}), "gives `f` no `y`"),
        (&both, json!({"x": "a", "y": "b", "z": "b"}), "`f` has no argument `z`"),
        (&both, json!({"x": "a", "y": "table[:, 0]"}), "takes `y` (f32 [2]), and is given `table` (f32 [3])"),
        (&both, json!({"x": "table[0]", "y": "table[:2, 1]"}), "`table` is given for two arguments"),
        (
            &json!([map("x", "1"), map("a", "2")]),
            json!({"x": "a", "y": "b"}),
            "also writes it by its own name",
        ),
    ] {
        attempt(&program(body.clone(), json!([call("c", arguments)])), &[])
            .fails(2, &["--> p.json:", mention]);
    }
    let apart =
        summary(&program(both, json!([call("c", json!({"x": "table[:2, 0]", "y": "table[:2, 1]"}))])), &[]);
    assert_eq!(values(&apart, "table"), [1.0, 2.0, 1.0, 2.0, 104.0, 105.0]);
}

#[test]
fn a_call_draws_the_random_bits_of_the_same_ops_under_its_name() {
    let half = json!({"type": "f16", "shape": [64], "init": 1});
    let rounded = |op: Value| {
        let argument = json!({"type": "f16", "shape": [64]});
        let function = json!({"arguments": {"x": argument}, "body": [map("x", "f32(x) + 0.0005")]});
        let program = json!({"float": {"stochastic_rounding": true}, "tensors": {"h": half}, "functions": {"f": function},
                             "program": [op], "outputs": ["h"]});
        values(&summary(&program, &[]), "h")
    };
    let called = rounded(call("layer7", json!({"x": "h"})));
    assert_eq!(
        called,
        rounded(json!({"op": "sequence", "name": "layer7", "body": [map("h", "f32(h) + 0.0005")]}))
    );
    assert_ne!(called, rounded(call("layer8", json!({"x": "h"}))));
}

#[test]
fn explain_shows_the_tensors_of_the_call_that_it_is_asked_about() {
    let matrix = json!({"type": "f16", "shape": [64, 64], "mapping": "linear"});
    let product = json!({"op": "matmul", "out": "out", "a": "out", "b": "w"});
    let program = json!({
        "tensors": {"out": matrix, "early": matrix, "late": matrix},
        "functions": {
            "inner": {"arguments": {"w": matrix}, "body": [product]},
            "f": {"arguments": {"v": matrix}, "body": [{"op": "call", "function": "inner", "arguments": {"w": "v"}}]},
        },
        "program": [call("one", json!({"v": "early"})), call("two", json!({"v": "late"}))],
    });
    let folder = Folder::new();
    let explained = folder.write_program("p.json", &program).line("explain p.json two/call/matmul");
    let text = explained.prints(0, &["of late (rearranged)"]).stdout;
    assert!(!text.contains("early") && !text.contains("w (rearranged)"), "{text}");
}

#[test]
fn twelve_bert_layers_fit_in_the_code_of_two() {
    let text = std::fs::read_to_string(crate::support::repository("examples/bert_base.json")).unwrap();
    let uncommented: String = text.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
    let mut program: Value = serde_json::from_str(&uncommented).unwrap();
    let twelve = summary(&program, &["--timing-only"]);
    program["program"].as_array_mut().unwrap().truncate(1);
    let one = summary(&program, &["--timing-only"]);
    assert_eq!(twelve["fits"], true);
    let layers = total_cycles(&twelve) as f64 / total_cycles(&one) as f64;
    assert!((layers - 12.0).abs() < 0.1, "{layers}");
    for kind in ["code", "exchange_code"] {
        let bytes = |summary: &Value| summary["memory"]["fullest"]["by_kind"][kind].as_u64().unwrap();
        assert!(bytes(&twelve) <= 2 * bytes(&one), "{kind}: {} against {}", bytes(&twelve), bytes(&one));
    }
}

#[test]
fn the_library_takes_arguments_in_their_order() -> ipusim::Result<()> {
    let mut graph = Graph::new(Target::default());
    let subtract = graph.function(|graph| {
        let (x, y) =
            (graph.argument("x", F32, &[], Mapping::Auto)?, graph.argument("y", F32, &[], Mapping::Auto)?);
        graph.map(&x, Expr::from(&x) - &y)
    })?;
    let (a, b) =
        (graph.add_tensor("a", F32, &[], Mapping::Tile(3))?, graph.add_tensor("b", F32, &[], Mapping::Auto)?);
    graph.init("b", Init::Constant(2.0))?;
    graph.call_with(&subtract, &[&a, &b])?;
    assert_eq!(graph.call(&subtract).unwrap_err().message(), "the function takes 2 arguments, not 0");
    assert!(
        graph.argument("z", F32, &[], Mapping::Auto).unwrap_err().message().contains("outside any function")
    );
    graph.output("a")?;
    assert_eq!(graph.run(&RunOptions::default())?.output("a").unwrap().to_f64(), [-2.0]);
    Ok(())
}
