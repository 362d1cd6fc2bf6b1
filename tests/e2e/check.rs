//! `ipusim check`, `ipusim diff`, and the same check as an assertion.

use std::panic::{AssertUnwindSafe, catch_unwind};

use ipusim::{CycleCheck, Program, RunOptions};
use serde_json::{Value, json};

use crate::support::{Folder, Outcome};

fn busy(name: &str, cycles: impl Into<Value>) -> Value {
    json!({"op": "execute", "name": name, "vertices": [{"tile": 0, "cycles": cycles.into()}]})
}

fn program(cycles: u64) -> Value {
    json!({"params": {"n": cycles}, "program": [busy("steady", 5000), busy("work", "$n")]})
}

fn blessed(program: &Value) -> Folder {
    let folder = Folder::new();
    folder.write_program("p.json", program).ipusim(&["check", "p.json", "--bless"]).succeeds();
    folder
}

fn text(folder: &Folder, name: &str) -> String {
    String::from_utf8(folder.read(name)).unwrap()
}

#[track_caller]
fn assert_says(outcome: &Outcome, code: i32, mentions: &[&str]) {
    outcome.clone().prints(code, mentions);
}

#[test]
fn a_change_either_way_fails_and_names_only_the_step_that_moved() {
    let folder = blessed(&program(10_000));
    assert_says(&folder.ipusim(&["check", "."]), 0, &["1 passed"]);
    for (cycles, change) in [(11_000, "+1,000"), (9000, "-1,000")] {
        let outcome = folder.write_program("p.json", &program(cycles)).ipusim(&["check", "."]);
        assert_says(&outcome, 1, &["FAILED", "work", change, "%", "--bless"]);
        assert!(!outcome.stdout.contains("steady"), "{}", outcome.stdout);
    }
}

#[test]
fn a_tolerance_and_fail_on_increase_let_changes_pass() {
    let folder = blessed(&program(10_000));
    let code = |cycles, flags: &[&str]| {
        folder.write_program("p.json", &program(cycles)).ipusim(&[&["check", "p.json"], flags].concat()).code
    };
    assert_eq!([10_200, 9800, 10_400].map(|cycles| code(cycles, &["--tolerance", "2%"])), [0, 0, 1]);
    assert_eq!([10, 10_001].map(|cycles| code(cycles, &["--fail-on", "increase"])), [0, 1]);
    folder.ipusim(&["check", "p.json", "--tolerance", "0.02"]).fails(2, &["such as `2%`"]);
}

#[test]
fn adding_an_op_adds_one_line_to_the_baseline() {
    let fill = json!({"op": "fill", "dst": "x", "value": 1});
    let with = |ops: Vec<Value>| json!({"tensors": {"x": {"type": "f32", "shape": [8]}}, "program": ops});
    let steps = |ops| {
        let text = text(&blessed(&with(ops)), "p.cycles.json");
        Vec::from_iter(text.lines().filter(|line| line.contains("compute")).map(String::from))
    };
    assert_eq!(steps(vec![busy("new", 7), fill.clone(), fill.clone()])[1..], steps(vec![fill.clone(), fill]));
}

#[test]
fn more_memory_fails_and_so_does_a_program_that_stops_fitting() {
    let holding = |elements: u64| json!({"tensors": {"x": {"type": "f32", "shape": [elements], "mapping": {"tile": 0}}}, "program": [], "outputs": ["x"]});
    let folder = blessed(&holding(1000));
    let baseline = folder.read("p.cycles.json");
    assert_says(
        &folder.write_program("p.json", &holding(2000)).ipusim(&["check", "."]),
        1,
        &["fullest tile", "+4,000"],
    );
    assert_says(
        &folder.write_program("p.json", &holding(1_000_000)).ipusim(&["check", "."]),
        1,
        &["does not fit"],
    );
    assert_says(&folder.ipusim(&["check", ".", "--bless"]), 1, &["does not fit"]);
    assert_eq!(folder.read("p.cycles.json"), baseline);
}

#[test]
fn folders_are_walked_and_every_file_needs_its_partner() {
    let folder = blessed(&program(100));
    folder.write("sub/target.json", r#"{"base": "gc200", "about": {"program": 1}}"#);
    folder.write_program(".hidden/q.json", &program(1)).write_program("sub/a.b.json", &program(1));
    assert_says(&folder.ipusim(&["check", "."]), 1, &["a.b.cycles.json` is missing", "1 passed, 1 failed"]);
    folder.ipusim(&["check", "sub", "--bless"]).succeeds();
    assert_says(&folder.ipusim(&["check", ".", "p.json", "p.cycles.json"]), 0, &["2 passed"]);

    std::fs::remove_file(folder.path("sub/a.b.json")).unwrap();
    assert_says(&folder.ipusim(&["check", "."]), 1, &["a.b.cycles.json: this baseline has no program"]);
    std::fs::remove_file(folder.path("sub/a.b.cycles.json")).unwrap();
    folder.ipusim(&["check", "sub"]).fails(2, &["found no program in `sub`"]);
    // A program may have been cut short before its `program` key.
    folder.write("sub/cut.json", "{").ipusim(&["check", "sub"]).fails(2, &["cut.json", "invalid JSON"]);
    folder.ipusim(&["check", "nowhere"]).fails(2, &["cannot read `nowhere`"]);
}

#[test]
fn an_invalid_program_gives_exit_2_after_the_others_are_checked() {
    let folder = blessed(&program(100));
    folder.write_program("a.json", &json!({"program": [{"op": "snyc"}]})).write("b.json", r#"{"program": ["#);
    folder.write_program("p.json", &program(200));
    let outcome = folder.ipusim(&["check", ".", "--junit", "r.xml", "--markdown", "r.md"]);
    assert_says(
        &outcome.fails(2, &["did you mean `sync`?", "b.json:1"]),
        2,
        &["work", "1 failed, 2 could not be checked"],
    );
    assert!(text(&folder, "r.xml").contains(r#"tests="3" failures="1" errors="2""#));
    assert!(text(&folder, "r.md").contains("| `work` | compute |"));
}

#[test]
fn cases_have_their_own_settings_and_tolerance() {
    let with_cases = |steady: u64, cases: Value| json!({"params": {"n": 1}, "program": [busy("steady", steady), busy("work", "$n")], "checks": cases});
    let cases = json!({"small": {"set": {"n": 10}}, "large": {"target": "bow", "set": {"n": 1e6}, "tolerance": "2%"}});
    let folder = blessed(&with_cases(100, cases.clone()));
    let baseline: Value = serde_json::from_slice(&folder.read("p.cycles.json")).unwrap();
    let total = |case: &str| baseline["cases"][case]["total_cycles"].as_u64().unwrap();
    assert_eq!(total("large") - total("small"), 999_990);

    let outcome = folder.write_program("p.json", &with_cases(200, cases)).ipusim(&["check", "p.json"]);
    assert_says(&outcome, 1, &["FAILED  p.json [small]", "ok      p.json [large]", "within 2%"]);
    let outcome =
        folder.write_program("p.json", &with_cases(100, json!({"other": {}}))).ipusim(&["check", "p.json"]);
    assert_says(&outcome, 1, &["[other]: this case is missing", "the case `small`", "3 failed"]);
}

#[test]
fn a_new_timing_model_is_named_and_a_broken_baseline_can_be_blessed_again() {
    let folder = blessed(&program(100));
    let good = text(&folder, "p.cycles.json");
    let mut older: Value = serde_json::from_str(&good).unwrap();
    older["timing_model"] = 0.into();
    let unmoved = folder.write("p.cycles.json", older.to_string()).ipusim(&["check", "."]);
    assert_says(&unmoved, 0, &["timing_model 0 -> "]);
    older["cases"]["default"]["total_cycles"] = 1.into();
    assert_says(
        &folder.write("p.cycles.json", older.to_string()).ipusim(&["check", "."]),
        1,
        &["The timing model changed"],
    );

    folder
        .write("p.cycles.json", format!("<<<<<<< ours\n{good}"))
        .ipusim(&["check", "."])
        .fails(2, &["p.cycles.json:1"]);
    folder.ipusim(&["check", ".", "--bless"]).succeeds();
    assert_eq!(text(&folder, "p.cycles.json"), good);
}

#[test]
fn diff_reads_summaries_and_baselines() {
    let folder = blessed(&program(100));
    for (name, setting) in [("a.json", "n=100"), ("b.json", "n=350")] {
        folder.write(name, folder.ipusim(&["run", "p.json", "--json", "--set", setting]).stdout);
    }
    assert_says(&folder.ipusim(&["diff", "p.cycles.json", "a.json"]), 0, &["no change"]);
    for before in ["a.json", "p.cycles.json"] {
        assert_says(&folder.ipusim(&["diff", before, "b.json"]), 0, &["work", "+250"]);
    }
    folder.ipusim(&["diff", "p.json", "a.json"]).fails(2, &["`p.json`", "neither a baseline nor"]);
}

#[test]
fn diff_adds_steps_up_by_scope_and_gives_the_time() {
    let busy = |name: &str, cycles: Value| json!({"op": "execute", "name": name, "vertices": [{"tile": 0, "cycles": cycles}]});
    let scope = |name: &str, body: Value| json!({"op": "sequence", "name": name, "body": body});
    let layer = scope("layer", json!([busy("a", "$n".into()), busy("b", "$n".into())]));
    let body = json!([layer, scope("still", json!([busy("c", 1000.into())]))]);
    let program =
        json!({"params": {"n": 1000}, "target": {"clock_hz": 1e9}, "program": [scope("net", body)]});
    let folder = Folder::new();
    folder.write_program("p.json", &program);
    for (name, setting) in [("a.json", "n=1000"), ("b.json", "n=2500")] {
        folder.write(name, folder.ipusim(&["run", "p.json", "--json", "--set", setting]).succeeds().stdout);
    }
    let text = folder.line("diff a.json b.json").succeeds().stdout;
    let lines = Vec::from_iter(text.lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" ")));
    assert!(lines[0].contains(", time 3.") && lines[0].contains("µs -> 6."), "{text}");
    let changes = |line: &String| {
        let cells = Vec::from_iter(line.split(' '));
        [cells[0], cells[3], cells[5]].join(" ")
    };
    let scopes = Vec::from_iter(lines[2..].iter().take_while(|line| !line.is_empty()).map(changes));
    assert_eq!(
        scopes,
        ["net +3,000 +3.00", "layer +3,000 +3.00", "a +1,500 +1.50", "b +1,500 +1.50"],
        "{text}"
    );
}

#[test]
fn diff_refuses_a_trace_whatever_its_name() {
    let folder = blessed(&program(100));
    folder.line("run p.json --trace t.bin").succeeds();
    for line in ["diff t.bin p.cycles.json", "diff p.cycles.json t.bin"] {
        folder.line(line).fails(2, &["`t.bin` is a trace", "takes summaries and baselines"]);
    }
}

fn panic_message(assertion: impl FnOnce()) -> String {
    *catch_unwind(AssertUnwindSafe(assertion)).unwrap_err().downcast().unwrap()
}

#[test]
fn rust_tests_get_the_same_check() {
    let folder = blessed(&program(100));
    let strict = CycleCheck::default().bless(false);
    let (path, baseline) = (folder.path("p.json"), folder.path("built.cycles.json"));
    let graph = || Program::load(&path).unwrap().graph().unwrap();

    assert!(panic_message(|| strict.assert_graph(&graph(), &baseline)).contains("is missing"));
    CycleCheck::default().bless(true).assert_graph(&graph(), &baseline);
    graph().assert_cycles(&baseline);
    graph().run(&RunOptions::default()).unwrap().assert_cycles(&baseline);
    ipusim::assert_cycles(folder.path(""));

    folder.write_program("p.json", &program(130));
    for message in [
        panic_message(|| strict.assert_programs(&path)),
        panic_message(|| strict.assert_graph(&graph(), &baseline)),
    ] {
        assert!(
            message.contains("work") && message.contains("+30") && message.contains("IPUSIM_BLESS=1"),
            "{message}"
        );
    }
    strict.tolerance_percent(1.0).assert_programs(&path);
}
