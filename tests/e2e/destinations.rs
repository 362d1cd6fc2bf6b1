//! Which files a run may write: never one that it reads, one that it also writes, or a read-only one.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use ipusim::{Program, RunOptions, TraceOptions};
use serde_json::json;

use crate::support::Folder;
use crate::tensor_support::{Stored, decoded, pairs_of};

const TRAIN: &str = "optimizer model.safetensors --kind adam --grads grads.safetensors";

/// Holds a checkpoint, its gradients, and a program that doubles `w`.
fn workspace() -> Folder {
    let folder = Folder::new();
    let program = json!({
        "tensors": {"w": {"type": "f32", "shape": [2], "init": 4}},
        "program": [{"op": "map", "out": "w", "expr": "w * 2"}],
        "outputs": ["w"],
    });
    folder
        .write("model.safetensors", pairs_of(3.0, &["w"]))
        .write("grads.safetensors", pairs_of(1.0, &["w"]));
    folder.write_program("p.json", &program).write("sub/other", "");
    folder
}

#[test]
fn gradients_are_safe_under_every_spelling_of_their_path() {
    let folder = workspace();
    symlink("grads.safetensors", folder.path("soft.safetensors")).unwrap();
    symlink(".", folder.path("here")).unwrap();
    fs::hard_link(folder.path("grads.safetensors"), folder.path("hard.safetensors")).unwrap();
    let absolute = folder.path("grads.safetensors").display().to_string();
    for path in [
        "grads.safetensors",
        "./sub/../grads.safetensors",
        "here/grads.safetensors",
        "soft.safetensors",
        "hard.safetensors",
        &absolute,
    ] {
        for flag in ["--output", "--save-state"] {
            folder.refuses(&format!("{TRAIN} {flag} {path}"), &["reads as the gradients", "file of its own"]);
        }
    }
}

#[test]
fn nothing_else_that_a_run_reads_is_replaced() {
    let folder = workspace();
    folder.line(&format!("{TRAIN} --save-state state.npz")).succeeds();
    fs::copy(folder.path("p.json"), folder.path("program.txt")).unwrap();
    folder.write("chip.txt", r#"{"tiles": 8}"#).write("chip.json", r#"{"tiles": 8}"#);
    folder.write("start.bin", pairs_of(1.0, &["w"]));
    for line in [
        &format!("{TRAIN} --input state.npz --output state.npz"),
        &format!("{TRAIN} --save-state model.safetensors"),
        &format!("{TRAIN} --target chip.json --emit chip.json"),
        "run program.txt --report program.txt",
        "run p.json --target chip.txt --trace chip.txt",
        "run p.json --input start.bin --report start.bin",
        "check program.txt --bless --markdown program.txt",
    ] {
        folder.refuses(line, &["this run reads"]);
    }
}

#[test]
fn two_results_never_share_a_file() {
    let folder = workspace();
    symlink("new.npz", folder.path("alias.npz")).unwrap();
    for line in [
        &format!("{TRAIN} --output new.npz --save-state alias.npz"),
        "run p.json --trace view --report sub/../view",
        "check p.json --bless --junit result --markdown ./result",
    ] {
        folder.refuses(line, &["is also for"]);
    }
}

#[test]
fn a_read_only_file_is_refused_and_any_other_is_overwritten() {
    let folder = workspace();
    folder.write("old.safetensors", pairs_of(0.0, &["unrelated"]));
    let set_mode =
        |mode| fs::set_permissions(folder.path("old.safetensors"), PermissionsExt::from_mode(mode));
    set_mode(0o444).unwrap();
    folder.refuses("run p.json --report r.html --output old.safetensors", &["read-only"]);
    set_mode(0o640).unwrap();
    folder.line("run p.json --output old.safetensors").succeeds();
    assert_eq!(decoded(&folder.read("old.safetensors")).0, [("w".into(), Stored::floats(&[8.0; 2]))].into());
    assert_eq!(fs::metadata(folder.path("old.safetensors")).unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
fn a_link_is_written_through_whether_or_not_its_target_exists() {
    let folder = workspace();
    symlink("sub/real.safetensors", folder.path("link.safetensors")).unwrap();
    for (flags, expected) in [("", 8.0), ("--input model.safetensors", 6.0)] {
        folder.line(&format!("run p.json --output link.safetensors {flags}")).succeeds();
        assert!(folder.path("link.safetensors").is_symlink());
        assert_eq!(decoded(&folder.read("sub/real.safetensors")).0["w"], Stored::floats(&[expected; 2]));
    }
}

#[test]
fn a_stream_keeps_what_it_held() {
    let folder = workspace();
    for (line, ending) in [
        ("run p.json --report /dev/stderr", "</html>"),
        ("check p.json --bless --markdown /dev/fd/2", "## Cycle checks"),
        ("check p.json --junit log", "<testsuites"),
    ] {
        let log = fs::File::options().append(true).open(folder.write("log", "first\n").path("log")).unwrap();
        let status = folder.command(&Vec::from_iter(line.split(' '))).stderr(log).output().unwrap().status;
        let log = String::from_utf8(folder.read("log")).unwrap();
        assert!(status.success() && log.starts_with("first\n") && log.contains(ending), "{line}: {log}");
    }
}

#[test]
fn weights_and_state_stay_as_they_were_if_a_later_file_fails() {
    let folder = workspace();
    let line = format!("{TRAIN} --output model.safetensors --save-state state.npz");
    folder.line(&line).succeeds();
    folder.refuses(&format!("{line} --input state.npz --report /dev/full"), &["/dev/full"]);
}

#[test]
fn a_destination_is_refused_before_the_run_starts() {
    // Under this limit the run itself would end with 3.
    let line = format!("{TRAIN} --steps 1e9 --max-cycles 1");
    workspace().line(&line).fails(3, &[]);
    workspace().refuses(&format!("{line} --output absent/new.npz"), &["folder does not exist"]);
    workspace().refuses(&format!("{line} --save-state grads.safetensors"), &["the gradients"]);
}

#[test]
fn no_part_of_a_sharded_model_is_a_destination() {
    let folder = workspace();
    let index = json!({"weight_map": {"a": "left.safetensors", "b": "right.safetensors"}});
    folder
        .write("m/left.safetensors", pairs_of(1.0, &["a"]))
        .write("m/right.safetensors", pairs_of(1.0, &["b"]));
    folder.write("m/model.safetensors.index.json", index.to_string());
    folder.write("both.safetensors", pairs_of(1.0, &["a", "b"]));
    let line = "optimizer m --kind sgd0 --grads both.safetensors";
    folder.refuses(&format!("{line} --output m/right.safetensors"), &["one shard"]);
    folder.refuses(&format!("{line} --emit m/model.safetensors.index.json"), &["this run reads"]);
    folder.refuses("run p.json --output m/left.safetensors", &["one shard"]);
    folder.refuses("run p.json --output new-00001-of-00002.safetensors", &["one shard"]);
    // The new file would hide the shards from whatever loads the folder.
    folder.refuses("optimizer m --kind sgd0 --output m/model.safetensors", &["made up"]);
}

#[test]
fn the_library_has_the_same_guards() {
    let folder = workspace();
    let mut program = Program::load(folder.path("p.json")).unwrap();
    program.inputs_from(folder.path("model.safetensors")).unwrap();
    let run = program.run(&RunOptions::default()).unwrap();
    run.save_report(folder.path("view")).unwrap();
    let before = folder.contents();
    for (refusal, mention) in [
        (run.save_report(folder.path("p.json")), "reads as the program"),
        (run.save_report(folder.path("model.safetensors")), "reads as an input"),
        (run.save_trace(folder.path("view"), &TraceOptions::default()).map(drop), "also for the report"),
    ] {
        let refusal = refusal.unwrap_err();
        assert!(refusal.message().contains(mention), "{refusal}");
    }
    assert!(folder.contents() == before);
}
