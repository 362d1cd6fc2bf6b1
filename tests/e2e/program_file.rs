//! The program file: its syntax, its parameters, and where its errors point.

use ipusim::{ElementType, Graph, Init, Mapping, Program, RunOptions, Target};
use serde_json::{Value, json};

use crate::support::{Folder, attempt, summary, values};

fn iota(shape: &[usize]) -> Value {
    json!({"type": "f32", "shape": shape, "init": {"iota": {}}})
}

fn run_text(text: &str) -> ipusim::Result<ipusim::Run> {
    Program::parse(text)?.run(&RunOptions::default())
}

/// The text that an error's carets stand under.
fn underlined(error: &str) -> &str {
    let lines: Vec<&str> = error.lines().collect();
    let at = lines.iter().position(|line| line.trim_start_matches([' ', '|']).starts_with('^'));
    let at = at.unwrap_or_else(|| panic!("no place in: {error}"));
    &lines[at - 1][lines[at].find('^').unwrap()..=lines[at].rfind('^').unwrap()]
}

#[track_caller]
fn assert_refused(text: &str, culprit: &str, mention: &str) {
    let error = run_text(text).err().unwrap_or_else(|| panic!("accepted: {text}")).to_string();
    assert_eq!(underlined(&error), culprit, "{error}");
    assert!(error.contains(mention), "no {mention:?} in: {error}");
}

#[test]
fn an_error_is_shown_as_rustc_shows_one() {
    let text = "\u{feff}// A comment\r\n{\"format\": 1,\r\n \"tensors\": {\"weights\": {\"type\": \"f32\",},},\r\n \
                \"program\": [{\"op\": \"map\", \"out\": \"weights\", \"expr\": \"2 * wieghts\"}]}";
    let outcome = Folder::new().write("p.json", text).ipusim(&["run", "p.json", "--json"]).fails(2, &[]);
    let expected = r#"error: unknown tensor `wieghts`
 --> p.json:4:59
  |
4 |  "program": [{"op": "map", "out": "weights", "expr": "2 * wieghts"}]}
  |                                                           ^^^^^^^
  |
  = help: did you mean `weights`?
"#;
    assert_eq!(outcome.stderr, expected);
    let message = "p.json:4:59: unknown tensor `wieghts`; did you mean `weights`?";
    assert_eq!(outcome.json(), json!({"error": {"kind": "invalid", "message": message}}));
}

#[test]
fn an_error_in_an_op_points_at_its_cause() {
    for (op, culprit, mention) in [
        (r#"{"op": "fil"}"#, r#""fil""#, "did you mean `fill`?"),
        (r#"{"op": "fill", "dst": "x"}"#, r#""fill""#, "missing key `value`"),
        (r#"{"op": "fill", "dst": "x", "vaule": 1}"#, r#""vaule""#, "did you mean `value`?"),
        (r#"{"op": "sync", "name": "a", "name": "b"}"#, r#""name""#, "duplicate key `name`"),
        (r#"{"op": "sync" "name": "a"}"#, " ", "expected comma"),
        (r#"{"op": "fill", "dst": "x", "value": [1]}"#, "[1]", "expected a number"),
        (r#"{"op": "repeat", "count": -1, "body": []}"#, "-1", "0 or more"),
        (r#"{"op": "repeat", "count": 1e30, "body": []}"#, "1e30", "too large"),
        (r#"{"op": "repeat", "count": "$n + 1", "body": []}"#, r#""$n + 1""#, "$(n + 1)"),
        (r#"{"op": "repeat", "count": "$(2 * m)", "body": []}"#, "m", "unknown parameter `m`"),
        (r#"{"op": "fill", "dst": "x[9]", "value": 1}"#, "x[9]", "9"),
        (r#"{"op": "fill", "dst": "x[]", "value": 1}"#, "]", "expected an index"),
        (r#"{"op": "fill", "dst": "x[:n]", "value": 1}"#, "n", "write `$n`"),
        (r#"{"op": "fill", "dst": "x.rehsape(4)", "value": 1}"#, "rehsape", "did you mean `reshape`?"),
        (r#"{"op": "fill", "dst": "a.0[0]", "value": 1}"#, ".0", "backticks"),
        (r#"{"op": "map", "out": "x", "expr": "sqtr(x)"}"#, "sqtr", "did you mean `sqrt`?"),
        (r#"{"op": "map", "out": "x", "expr": "x + * 2"}"#, "*", "expected a name or a number"),
        (r#"{"op": "map", "out": "x", "expr": "x + k"}"#, r#""x + k""#, "i32"),
        (r#"{"op": "copy", "dst": "x[:2]", "src": "x[k:2]"}"#, "x[k:2]", "constant length"),
        (r#"{"op": "if", "predicate": "x[0]", "then": []}"#, r#""x[0]""#, "bool or an integer"),
        (r#"{"op": "switch", "control": "k", "cases": {"one": []}}"#, r#""one""#, "whole number"),
        (r#"{"op": "call", "function": "f"}"#, r#""f""#, "unknown function `f`"),
        (r#"{"op": "execute", "vertices": [{"tile": 0}]}"#, r#"{"tile": 0}"#, "exactly one of `cycles`"),
        (
            r#"{"op": "execute", "vertices": [{"for": {"t": 9}, "tile": "$(t * 500)", "cycles": 1}]}"#,
            r#""$(t * 500)""#,
            "no tile 1500, where `t` is 3",
        ),
        (r#"{"op": "execute", "vertices": [{"for": {"t": 4e9}, "tile": 0, "cycles": 1}]}"#, "4e9", "at most"),
        (r#"{"op": "execute", "vertices": [{"tile": 0, "kernel": ["load", "fad"]}]}"#, r#""fad""#, "fadd"),
    ] {
        let text = format!(
            r#"{{"format": 1, "params": {{"n": 2}}, "tensors": {{"x": {{"type": "f32", "shape": [4]}},
                "k": {{"type": "i32"}}, "a.0": {{"type": "f32", "shape": [4]}}}}, "program": [
                {op}
            ]}}"#
        );
        assert_refused(&text, culprit, mention);
    }
}

#[test]
fn an_error_in_a_declaration_points_at_its_cause() {
    for (members, culprit, mention) in [
        (r#""output": []"#, r#""output""#, "did you mean `outputs`?"),
        (r#""outputs": ["y"]"#, r#""y""#, "unknown tensor `y`"),
        (r#""replicas": 0"#, "0", "replicas"),
        (r#""target": {"tiels": 4}"#, "4", "did you mean `tiles`?"),
        (r#""float": {"half_overflow": "wrap"}"#, r#""wrap""#, "`saturate`"),
        (r#""params": {"a": "$(b + 1)", "b": "$(2 * a)"}"#, "a", "a -> b -> a"),
        (r#""params": {"t": "$(target.tiles)"}, "target": {"tiles": "$t"}"#, "$t", "circle"),
        (r#""tensors": {"x": {"type": "float32"}}"#, r#""float32""#, "did you mean `f32`?"),
        (r#""tensors": {"x": {"type": "u8", "init": 300}}"#, "300", "u8"),
        (r#""tensors": {"x": {"type": "u8", "shape": [2, 2], "init": [[1, 2], [3]]}}"#, "[3]", "2 values"),
        (
            r#""tensors": {"x": {"type": "u8", "mapping": {"tile": 1, "like": "x"}}}"#,
            r#"{"tile": 1, "like": "x"}"#,
            "exactly one",
        ),
        (r#""tensors": {"x": {"type": "u8", "mapping": {"like": "x"}}}"#, r#""x""#, "circle"),
        (r#""functions": {"unused": [{"op": "fill", "dst": "y", "value": 0}]}"#, "y", "unknown tensor"),
        (r#""functions": {"f": [{"op": "call", "function": "f"}]}"#, r#""f""#, "f -> f"),
        (r#""checks": {"big": {"sets": {}}}"#, r#""sets""#, "did you mean `set`?"),
    ] {
        assert_refused(&format!("{{\"format\": 1, \"program\": [],\n{members}}}"), culprit, mention);
    }
    assert_refused(r#"{"format": 2, "pogram": []}"#, "2", "only `\"format\": 1`");
}

#[test]
fn a_fault_is_shown_at_its_op() {
    let text = r#"{"format": 1, "tensors": {"k": {"type": "i32", "init": 1}}, "outputs": ["k"],
        "functions": {"f": [{"op": "map", "out": "k", "expr": "k - 1"},
                            {"op": "map", "out": "k", "expr": "1 / k"}]},
        "program": [{"op": "sequence", "name": "a/b", "body": [{"op": "call", "function": "f"}]}]}"#;
    Folder::new().write("p.json", text).ipusim(&["run", "p.json"]).fails(3, &["a/b/call/map#2", "p.json:3:"]);
}

#[test]
fn deep_nesting_is_an_error() {
    let nested =
        |open: &str, inner: &str, close: &str| format!("{}{inner}{}", open.repeat(5000), close.repeat(5000));
    let map = |expr: String| json!({"op": "map", "out": "x", "expr": expr}).to_string();
    for op in [
        nested(r#"{"op": "sequence", "body": ["#, "", "]}"),
        map(nested("(", "x", ")")),
        map(nested("", "x", " + x")),
        map("$again".to_owned()),
    ] {
        let text = format!(
            r#"{{"format": 1, "params": {{"again": "1 + $again"}}, "tensors": {{"x": {{"type": "f32"}}}}, "program": [{op}]}}"#
        );
        let outcome = Folder::new().write("p.json", text).ipusim(&["run", "p.json"]).fails(2, &["p.json:1:"]);
        assert!(outcome.stderr.len() < 1000, "{}", outcome.stderr);
    }
}

#[test]
fn expressions_have_pythons_precedence() {
    for (expr, expected) in [
        ("-x[2] ** 2", -4.0),
        ("x[2] ** x[3] ** 2", 512.0),
        ("x[3] - x[2] - x[1]", 0.0),
        ("x[1] + x[2] * x[3] / 4", 2.5),
        ("f32(i32(x[1]) << 2 + 1 | 1)", 9.0),
        ("where(not x[1] > 2 and x[0] == 0 or false, 1, x[3])", 1.0),
        ("minimum(inf, x[-1]) * $minus ** 2", 12.0),
        ("$function(x[$(n - 1)]) + $formula * 2", 17.0),
        ("`a.b`.reshape((2, 2)).T[0, $n // 4]", 2.0),
    ] {
        let program = json!({
            "params": {"n": 4, "minus": -2, "function": "square", "formula": "x[1] + x[3]"},
            "tensors": {"x": iota(&[4]), "a.b": iota(&[4]), "y": {"type": "f32"}},
            "program": [{"op": "map", "out": "y", "expr": expr}],
            "outputs": ["y"],
        });
        assert_eq!(values(&summary(&program, &[]), "y"), [expected], "{expr}");
    }
}

#[test]
fn settings_override_the_file_and_reach_computed_parameters() {
    let program = json!({
        "params": {"each": "$(ceil_div(n, target.tiles))", "n": 100, "chip": "bow", "on": false},
        "target": {"base": "$chip", "tiles": 8},
        "program": [],
    });
    let outcome = |flags: &[&str]| {
        let summary = summary(&program, flags);
        (summary["params"]["each"].as_u64().unwrap(), summary["target"]["name"].as_str().unwrap().to_owned())
    };
    assert_eq!(outcome(&[]), (13, "bow".into()));
    assert_eq!(outcome(&["--set", "n=1", "--set", "n=1e3", "--set", "chip=gc2"]), (125, "gc2".into()));
    assert_eq!(outcome(&["--set", "target.tiles=50", "--target", "c600"]), (2, "c600".into()));
    assert_eq!(outcome(&["--set", "each=$(2 * n)"]).0, 200);
    for (setting, mention) in [
        ("eahc=1", "did you mean `each`?"),
        ("tiles=4", "did you mean `target.tiles`?"),
        ("target.tiels=4", "did you mean `tiles`?"),
        ("target.tiles=0", "cannot set `target.tiles`"),
        ("float.stochastic_rounding=yes", "`true` or `false`"),
    ] {
        attempt(&program, &["--set", setting]).fails(2, &[mention]);
    }
}

#[test]
fn like_may_name_a_later_tensor() {
    let like = |model: &str| json!({"type": "f32", "shape": [4], "mapping": {"like": model}});
    let program = json!({
        "tensors": {"a": like("b"), "b": like("c[1]"), "c": {"type": "f32", "shape": [2, 4], "mapping": {"grid": [2, 1]}}},
        "program": [{"op": "copy", "dst": "a", "src": "c[1]"}, {"op": "copy", "dst": "b", "src": "c[0]"}],
    });
    assert_eq!(summary(&program, &[])["exchanged_bytes"], 16);
}

#[test]
fn a_function_reads_the_index_of_the_loop_that_calls_it() {
    let counted = |begin, end| json!({"op": "counted_loop", "begin": begin, "end": end, "index": "i", "body": [{"op": "call", "function": "outer"}]});
    let program = json!({
        "tensors": {"sum": {"type": "u32"}},
        "functions": {
            "outer": [{"op": "call", "function": "inner"}],
            "inner": [{"op": "map", "out": "sum", "expr": "sum + i"}],
        },
        "program": [counted(0, 4), counted(100, 102)],
        "outputs": ["sum"],
    });
    assert_eq!(values(&summary(&program, &[]), "sum"), [6.0 + 201.0]);
}

#[test]
fn a_bound_of_for_may_use_an_earlier_variable() {
    let compute = |vertex: Value| {
        summary(&json!({"program": [{"op": "execute", "vertices": [vertex]}]}), &[])["cycles"]["compute"]
            .clone()
    };
    let triangle = json!({"for": {"i": 4, "j": "$i"}, "tile": 3, "cycles": "$(100 * i + j)"});
    assert_eq!(compute(triangle), compute(json!({"tile": 3, "cycles": 100 + 401 + 903})));
}

#[test]
fn the_builder_reads_views_and_expressions() -> ipusim::Result<()> {
    let mut graph = Graph::new(Target::default());
    graph.add_tensor("w", ElementType::F32, &[3, 2], Mapping::Linear)?;
    graph.init("w", Init::Iota { start: 0.0, step: 1.0 })?;
    graph.map(&graph.view("w[1:3].T")?, graph.expr("10 * w[:2]")?)?;
    graph.output("w")?;
    let run = graph.run(&RunOptions::default())?;
    assert_eq!(run.output("w").unwrap().to_f64(), [0.0, 1.0, 0.0, 20.0, 10.0, 30.0]);
    assert_eq!(graph.view("w[").unwrap_err().message(), "expected an index, found the end");
    Ok(())
}

#[test]
fn an_output_may_be_named_like_a_parameter_or_by_one() {
    let program = json!({
        "params": {"x": "y", "chosen": "z"},
        "tensors": {"$x": {"type": "i32", "init": 1}, "y": {"type": "i32"}, "z": {"type": "i32", "init": 3}},
        "program": [],
        "outputs": ["$x", "$chosen"],
    });
    let run = summary(&program, &[]);
    assert_eq!([values(&run, "$x"), values(&run, "z")], [[1.0], [3.0]]);
}
