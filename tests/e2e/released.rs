//! Files that were stored with an earlier release.

use serde_json::Value;

use crate::support::{Folder, repository};

fn stored(name: &str) -> String {
    repository(&format!("tests/data/format-1/{name}"))
}

fn stored_json(name: &str) -> Value {
    serde_json::from_slice(&std::fs::read(stored(name)).unwrap()).unwrap()
}

/// Keys may have been added since.
#[track_caller]
fn assert_keeps(new: &Value, old: &Value) {
    match old {
        Value::Object(members) => members.iter().for_each(|(key, old)| assert_keeps(&new[key], old)),
        Value::Array(items) => items.iter().enumerate().for_each(|(at, old)| assert_keeps(&new[at], old)),
        _ => assert_eq!(new, old),
    }
}

#[test]
fn a_target_file_is_read_whole() {
    let printed = Folder::new().ipusim(&["targets", &stored("target.json")]).succeeds().json();
    assert_keeps(&printed, &stored_json("target.json"));
}

#[test]
fn a_program_gives_its_stored_summary_and_meets_its_baseline() {
    let folder = Folder::new();
    let run = folder.ipusim(&["run", &stored("program.json"), "--json"]).succeeds();
    assert_keeps(&run.json(), &stored_json("summary.json"));
    folder.write("now.json", run.stdout).ipusim(&["diff", &stored("summary.json"), "now.json"]).succeeds();
    assert!(folder.ipusim(&["check", &stored("program.json")]).succeeds().stdout.contains("2 passed"));
}
