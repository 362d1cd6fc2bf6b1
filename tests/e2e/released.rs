//! Files that were stored with an earlier release.

use serde_json::{Value, json};

use crate::support::{Folder, assert_close, repository, values};
use crate::tensor_support::decoded;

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
    assert_eq!(stored_json("target.json").get("rail_links"), None);
    assert_eq!(printed["rail_links"]["value"], 2, "a file from before the topology takes its base's");
}

/// Figures move with the timing model, but no key is lost or changes its type.
#[track_caller]
fn assert_keeps_form(new: &Value, old: &Value) {
    assert_eq!(std::mem::discriminant(new), std::mem::discriminant(old), "{new} against {old}");
    match (new, old) {
        (_, Value::Object(members)) => {
            members.iter().for_each(|(key, old)| assert_keeps_form(&new[key], old))
        }
        (Value::Array(new), Value::Array(old)) => {
            new.iter().zip(old).take(1).for_each(|(new, old)| assert_keeps_form(new, old))
        }
        _ => {}
    }
}

#[test]
fn a_program_gives_its_stored_values_and_is_compared_with_its_summary() {
    let folder = Folder::new();
    let run = folder.ipusim(&["run", &stored("program.json"), "--json"]).succeeds();
    let (new, mut old) = (run.json(), stored_json("summary.json"));
    // Which kinds of memory and which tensors the fullest tile has moves with the timing model too.
    old["memory"]["fullest"]["by_kind"] = json!({"data": 0});
    old["memory"]["fullest"]["by_tensor"] = new["memory"]["fullest"]["by_tensor"].clone();
    assert_keeps_form(&new, &old);
    for key in ["format", "params", "target", "replicas", "fits"] {
        assert_keeps(&new[key], &old[key]);
    }
    // Another plan adds a matmul's products in another order.
    assert_close(&values(&new, "losses")[..20], &values(&old, "losses")[..20], 1e-4);
    folder.write("now.json", run.stdout);
    folder.ipusim(&["diff", &stored("summary.json"), "now.json"]).prints(0, &["42,014,624"]);
}

#[test]
fn a_baseline_is_read_with_the_cycles_of_each_case() {
    let checked = Folder::new().ipusim(&["check", &stored("program.json")]);
    assert!(checked.code <= 1, "{}", checked.stderr);
    for mention in ["42,014,624", "38,476,419", "timing_model 1"] {
        assert!(checked.stdout.contains(mention), "{}", checked.stdout);
    }
}

/// Holds the stored files of `optimizer`, in which running statistics and a mask were trained too.
fn optimizer_files() -> Folder {
    let folder = Folder::new();
    for file in std::fs::read_dir(stored("optimizer")).unwrap().map(Result::unwrap) {
        folder.write(file.file_name().to_str().unwrap(), std::fs::read(file.path()).unwrap());
    }
    folder
}

#[test]
fn state_and_gradients_resume_to_the_stored_weights() {
    let folder = optimizer_files();
    for (kind, flags) in [
        ("adam", "--input adam-state.npz"),
        (
            "sgd1",
            "--input sgd1-state.safetensors --set momentum=0.9 --set weight_decay=0.1 \
             --set accumulation_steps=2",
        ),
        (
            "rmsprop",
            "--input rmsprop-state.safetensors --set accumulation_steps=2 --set accumulation=running_mean",
        ),
    ] {
        let line =
            format!("optimizer {kind}-2.safetensors --kind {kind} --grads grads.npz --steps 2 {flags}");
        let notes = folder.line(&format!("{line} --output new.safetensors")).succeeds().stderr;
        for what in ["skipped the gradients", "skipped the state"] {
            assert!(notes.lines().any(|note| note.contains(what) && note.contains("masked_bias")), "{notes}");
        }
        let [new, two, four] = ["new".into(), format!("{kind}-2"), format!("{kind}-4")]
            .map(|name: String| decoded(&folder.read(&format!("{name}.safetensors"))).0);
        assert!(new.keys().eq(four.keys()));
        for (name, tensor) in &new {
            assert_eq!(
                tensor,
                &(if name.ends_with(".weight") { &four } else { &two })[name],
                "{kind}: {name}"
            );
        }
    }
}

#[test]
fn state_with_no_record_of_its_kind_is_judged_by_its_names() {
    let folder = optimizer_files();
    for (flags, mention) in [
        ("--kind adam --input sgd1-state.safetensors", "lacks `opt.m."),
        ("--kind adam_no_bias --input adam-state.npz", "has `opt.t."),
        ("--kind sgd1 --input adam-state.npz --partial-input", "has `opt.m."),
    ] {
        folder.refuses(&format!("optimizer adam-2.safetensors {flags}"), &[mention]);
    }
}

#[test]
fn state_gains_a_record_of_its_kind_when_it_is_updated_in_place() {
    let folder = optimizer_files();
    let line =
        "optimizer adam-2.safetensors --grads grads.npz --input adam-state.npz --save-state adam-state.npz";
    folder.line(&format!("{line} --kind adam")).succeeds();
    folder.refuses(&format!("{line} --kind lamb"), &["saved by `adam`"]);
}
