//! The commands `explain`, `cost` and `targets`.

use serde_json::{Value, json};

use crate::support::{Folder, Outcome, repository, summary, total_cycles};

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
