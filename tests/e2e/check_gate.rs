//! What `check` notices besides cycles and bytes: seconds, loops, `.jsonc` files and the size of its report.

use std::panic::{AssertUnwindSafe, catch_unwind};

use ipusim::{CycleCheck, Program, RunOptions};
use serde_json::{Value, json};

use crate::support::Folder;

fn busy(name: &str, cycles: u64) -> Value {
    json!({"op": "execute", "name": name, "vertices": [{"tile": 0, "cycles": cycles}]})
}

fn at_clock(hertz: f64) -> Value {
    json!({"target": {"clock_hz": hertz}, "program": [busy("work", 1000)]})
}

fn blessed(program: &Value) -> Folder {
    let folder = Folder::new();
    folder.write_program("p.json", program).line("check p.json --bless").succeeds();
    folder
}

#[test]
fn a_change_of_seconds_alone_is_judged_as_one_of_cycles() {
    let folder = blessed(&at_clock(1e9));
    let check =
        |hertz, flags| folder.write_program("p.json", &at_clock(hertz)).line(&format!("check . {flags}"));
    check(0.8e9, "").prints(1, &["time", "+25.00%"]);
    check(2e9, "").prints(1, &["-50.00%"]);
    check(0.99e9, "--tolerance 2%").prints(0, &["within 2%"]);
    check(2e9, "--fail-on increase").prints(0, &["a gain"]);
    check(0.8e9, "--fail-on increase").prints(1, &["FAILED"]);
}

#[test]
fn an_assertion_in_rust_holds_the_seconds_too() {
    let folder = Folder::new();
    let passes = |hertz, bless| {
        let program = Program::load(folder.write_program("p.json", &at_clock(hertz)).path("p.json"));
        let run = program.unwrap().run(&RunOptions::default()).unwrap();
        let check = || CycleCheck::default().bless(bless).assert_run(&run, folder.path("run.cycles.json"));
        catch_unwind(AssertUnwindSafe(check)).is_ok()
    };
    assert_eq!([passes(1e9, true), passes(1e9, false), passes(0.5e9, false)], [true, true, false]);
}

#[test]
fn a_loop_that_leaves_its_tensor_is_a_fault_without_values() {
    let copy = |dst: &str, src: &str| json!({"op": "copy", "dst": dst, "src": src});
    let doubled = json!({"op": "map", "out": "k", "expr": "2 * i"});
    for (body, last_end) in [
        (json!([copy("row", "data[i]")]), 10),
        (json!([copy("data[i+1]", "row")]), 9),
        (json!([copy("window", "data[i:i+3]")]), 8),
        (json!([doubled, copy("row", "data[k]")]), 5),
    ] {
        let check = |end: u32| {
            let tensors = json!({
                "data": {"type": "f32", "shape": [10, 2]},
                "row": {"type": "f32", "shape": [2]},
                "window": {"type": "f32", "shape": [3, 2]},
                "k": {"type": "u32"},
            });
            let ops = json!([{"op": "counted_loop", "end": end, "index": "i", "body": body}]);
            Folder::new()
                .write_program("p.json", &json!({"tensors": tensors, "program": ops}))
                .line("check . --bless")
        };
        check(last_end).succeeds();
        check(last_end + 1).prints(3, &["out of range"]);
    }
}

#[test]
fn a_jsonc_program_is_checked_and_may_not_share_a_baseline() {
    let folder = Folder::new();
    folder.write_program("deep/p.jsonc", &at_clock(1e9)).line("check . --bless").prints(0, &["1 blessed"]);
    folder.line("check .").prints(0, &["p.jsonc", "1 passed"]);
    folder.write_program("deep/p.jsonc", &at_clock(2e9)).line("check .").prints(1, &["p.jsonc"]);
    folder
        .write_program("deep/p.json", &at_clock(1e9))
        .line("check .")
        .prints(2, &["would share the baseline"]);
}

#[test]
fn a_loop_whose_trips_changed_is_named_though_the_check_passes() {
    let looping = |first: u64, second: u64| {
        let repeat =
            |name, count| json!({"op": "repeat", "name": name, "count": count, "body": [busy("work", 100)]});
        json!({"program": [repeat("warm", first), repeat("train", second), repeat("test", 3)]})
    };
    let folder = blessed(&looping(10, 20));
    folder.write_program("p.json", &looping(20, 10));
    folder.write("now.json", folder.line("run p.json --json").stdout);
    for line in ["check p.json --markdown r.md", "diff p.cycles.json now.json"] {
        let outcome = folder.line(line).prints(0, &["`warm` changed: 10 -> 20", "`train` changed: 20 -> 10"]);
        assert!(!outcome.stdout.contains("`test`"), "{}", outcome.stdout);
    }
    assert!(String::from_utf8(folder.read("r.md")).unwrap().contains("`warm` changed"));
}

#[test]
fn blessing_names_a_loop_that_never_ran() {
    let idle =
        json!({"op": "repeat_while_true", "name": "solve", "predicate": "go", "body": [busy("work", 9)]});
    let program = json!({"tensors": {"go": {"type": "bool"}}, "program": [idle]});
    Folder::new().write_program("p.json", &program).line("check . --bless").prints(0, &["`solve` never ran"]);
}

#[test]
fn markdown_stays_under_a_mebibyte_and_says_what_it_left_out() {
    let program = |cycles| {
        let steps = (0..10).map(|step| busy(&format!("{}{step}", "long_".repeat(200)), cycles));
        let cases: serde_json::Map<_, _> = (0..120).map(|case| (format!("c{case}"), json!({}))).collect();
        json!({"target": {"tiles": 4}, "program": Vec::from_iter(steps), "checks": cases})
    };
    let folder = blessed(&program(100));
    folder.write_program("p.json", &program(200)).line("check . --markdown r.md").prints(1, &["120 failed"]);
    let page = String::from_utf8(folder.read("r.md")).unwrap();
    assert!(
        page.len() < 1 << 20 && page.contains("has no room") && page.contains("[c119]"),
        "{}",
        page.len()
    );
}
