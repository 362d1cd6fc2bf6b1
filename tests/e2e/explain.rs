//! The commands `explain`, `cost` and `targets`, and a summary's advice.

use serde_json::{Value, json};

use crate::support::{Folder, Outcome, repository, summary, total_cycles};

fn vector(len: u64, mapping: Value) -> Value {
    json!({"type": "f32", "shape": [len], "mapping": mapping})
}

fn explain(program: &Value, arguments: &[&str]) -> Outcome {
    Folder::new().write_program("p.json", program).ipusim(&[&["explain", "p.json"], arguments].concat())
}

#[track_caller]
fn assert_mentions(text: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(text.contains(phrase), "no {phrase:?} in:\n{text}");
    }
}

fn two_tiles() -> Value {
    json!({
        "params": {"n": 1200},
        "tensors": {"x": {"type": "f32", "shape": ["$n"], "mapping": {"tile": 3}}, "y": {"type": "f32", "shape": ["$n"], "mapping": {"tile": 900}}},
        "program": [{"op": "repeat", "name": "train", "count": 5, "body": [{"op": "map", "name": "update", "out": "x", "expr": "x / y"}]}],
    })
}

#[test]
fn a_step_shows_its_exchange_and_its_slowest_tile() {
    let text = explain(&two_tiles(), &["train/update", "--set", "n=600"]).succeeds().stdout;
    assert_mentions(&text, &["5 executions", "sync_cycles = 150", "tile 900 is the busiest, with 600 words"]);
    assert_mentions(
        &text,
        &["Slowest:   tile 3", "BinaryOpInPlace<divide, f32> (1D)", "2 * fdiv", "the aux pipe"],
    );
}

#[test]
fn a_step_is_found_by_its_scope_or_its_own_label() {
    assert_mentions(
        &explain(&two_tiles(), &["train"]).succeeds().stdout,
        &["(100.0%)", "count a trip", "fdiv"],
    );
    assert_mentions(&explain(&two_tiles(), &["update"]).succeeds().stdout, &["== train/update (compute)"]);
    explain(&two_tiles(), &["train/updat"]).fails(2, &["did you mean `train/update`?"]);
}

#[test]
fn a_matmul_shows_its_plan_and_its_share_of_the_peak() {
    let square = json!({"type": "f16", "shape": [512, 512], "mapping": "auto"});
    let multiply = json!({"op": "matmul", "out": "c", "a": "a", "b": "b", "partials": "f16"});
    let program = json!({"tensors": {"a": square, "b": square, "c": square}, "program": [multiply]});
    let share =
        100.0 * 512_f64.powi(3) / (64 * 1472 * total_cycles(&summary(&program, &["--timing-only"]))) as f64;
    let text = explain(&program, &["matmul"]).succeeds().stdout;
    assert_mentions(
        &text,
        &["Over tiles:", &format!("{share:.1}% of the peak of 250.6 TFLOP/s"), "load_store | amp"],
    );
}

#[test]
fn a_matrix_times_a_vector_is_blamed_on_the_matrix() {
    let matrix = |columns| json!({"type": "f16", "shape": [4096, columns], "mapping": "auto"});
    let multiply = json!({"op": "matmul", "out": "c", "a": "a", "b": "b"});
    let program =
        json!({"tensors": {"a": matrix(4096), "b": matrix(1), "c": matrix(1)}, "program": [multiply]});
    let text = explain(&program, &["matmul"]).succeeds().stdout;
    assert_mentions(&text, &["`a` as the weights", "KiB of `a`, which it holds", "% in the multiply,"]);
    let run = summary(&program, &["--timing-only"]);
    assert!(run["cycles"]["exchange"].as_u64().unwrap() < total_cycles(&run) / 10);
}

/// The advice on `before` must name the step, go once it is followed, and be near the cycles gained.
#[track_caller]
fn assert_advice(code: &str, step: &str, before: &Value, after: &Value) {
    let [before, after] = [before, after].map(|program| summary(program, &["--timing-only"]));
    let find =
        |run: &Value| run["advice"].as_array().unwrap().iter().find(|entry| entry["code"] == code).cloned();
    let entry = find(&before).unwrap_or_else(|| panic!("no `{code}` in {}", before["advice"]));
    assert!(entry["step"].as_str().unwrap().starts_with(step), "{entry}");
    assert_eq!(find(&after), None);
    let gained = (total_cycles(&before) - total_cycles(&after)) as f64;
    let ratio = entry["cycles"].as_f64().unwrap() / gained;
    assert!((0.7..=1.1).contains(&ratio), "{entry}, but {gained} cycles were gained");
}

fn update(x: Value, y: Value, expr: &str) -> Value {
    let tensors = json!({"x": vector(40_000, x), "y": vector(40_000, y), "rate": {"type": "f32"}});
    json!({"tensors": tensors, "program": [{"op": "map", "out": "x", "expr": expr}]})
}

#[test]
fn advice_is_near_what_following_it_gains() {
    let (one, few, like) = (json!({"tile": 5}), json!({"tiles": [0, 8]}), json!({"like": "x"}));
    let aligned = |expr| update(few.clone(), like.clone(), expr);
    assert_advice(
        "imbalance",
        "map",
        &update(one, like.clone(), "x + y"),
        &update("linear".into(), like.clone(), "x + y"),
    );
    assert_advice(
        "mapping",
        "map",
        &update(few.clone(), json!({"tiles": [8, 16]}), "x + y"),
        &aligned("x + y"),
    );
    assert_advice("unvectorised", "map", &aligned("x * 3 + f32(y)"), &aligned("x * 3 + y"));
    assert_advice("unvectorised", "map", &aligned("x * 3 + y * 1"), &aligned("x * 3 + y"));
    assert_advice("tensor_scalar", "map", &aligned("x * rate"), &aligned("x * 3"));

    let parts: Vec<Value> =
        (0..20).map(|part| json!({"op": "fill", "dst": format!("x[{part}]"), "value": 1})).collect();
    let fills = |ops: Value| json!({"tensors": {"x": {"type": "f32", "shape": [20, 4], "mapping": {"tile": 0}}}, "program": ops});
    assert_advice(
        "small_steps",
        "fill",
        &fills(parts.into()),
        &fills(json!([{"op": "fill", "dst": "x", "value": 1}])),
    );
}

#[test]
fn merging_an_optimizers_updates_is_advised_until_it_is_done() {
    let program = |kind: &str, merge_updates: bool| {
        let [weights, grads] =
            ["w", "g"].map(|letter| (0..12).map(|index| format!("{letter}{index}")).collect::<Vec<_>>());
        let mut tensors = json!({});
        for (weight, grad) in weights.iter().zip(&grads) {
            tensors[weight] = vector(64, "linear_next".into());
            tensors[grad] = vector(64, json!({"like": weight}));
        }
        let optimizer =
            json!({"kind": kind, "weights": weights, "grads": grads, "merge_updates": merge_updates});
        json!({"tensors": tensors, "optimizers": {"o": optimizer}, "program": [{"op": "optimizer_step", "optimizer": "o"}]})
    };
    for kind in ["adam", "lamb"] {
        assert_advice("small_steps", "optimizer_step", &program(kind, false), &program(kind, true));
    }
}

#[test]
fn what_cannot_be_avoided_gets_no_advice() {
    let grid = json!({"type": "f32", "shape": [256, 256], "mapping": {"grid": [2, 2]}});
    let ops = json!([
        {"op": "map", "out": "rate", "expr": "rate * 0.9"},
        {"op": "map", "out": "v[1:-1]", "expr": "(u[:-2] + u[2:]) * rate"},
    ]);
    let program = json!({"target": {"tiles": 4}, "tensors": {"u": grid, "v": grid, "rate": {"type": "f32"}}, "program": ops});
    assert_eq!(summary(&program, &["--timing-only"])["advice"], json!([]));
}

#[test]
fn cost_prints_the_table_and_reports_its_error() {
    let priced = Folder::new().ipusim(&["cost", &repository("tests/data/amp-cycles.csv")]).succeeds();
    assert!(
        priced
            .stdout
            .starts_with("m,k,n,input_type,partials_type,cycles,predicted\n1,16,16,f16,f16,355,355\n")
    );
    assert_mentions(&priced.stderr, &["amp f16 f32", "0.00%"]);

    let folder = Folder::new();
    folder.write("t.csv", "vertex,op,types,regions,cycles\nbinary_1d,add,f32,1200,\n");
    let halved = folder.ipusim(&["cost", "t.csv", "--set", "target.workers=3"]).succeeds();
    assert_eq!((halved.stdout.lines().last(), &*halved.stderr), (Some("binary_1d,add,f32,1200,,3785"), ""));
    folder.write("t.csv", "vertex,op,types,regions\nbinary_1d,ad,f32,1200\n");
    folder.ipusim(&["cost", "t.csv"]).fails(2, &["t.csv:2", "did you mean `add`?"]);
}

#[test]
fn a_printed_target_runs_as_the_built_in_one_does() {
    let folder = Folder::new();
    assert_mentions(&folder.ipusim(&["targets"]).succeeds().stdout, &["gc200", "bow", "c600", "gc2 "]);
    folder
        .write("mine.json", folder.ipusim(&["targets", "gc2"]).succeeds().stdout)
        .write_program("p.json", &two_tiles());
    let run = |target| folder.ipusim(&["run", "p.json", "--json", "--target", target]).succeeds().stdout;
    assert_eq!(run("mine.json"), run("gc2"));
    folder.ipusim(&["targets", "gc20"]).fails(2, &["did you mean"]);
}
