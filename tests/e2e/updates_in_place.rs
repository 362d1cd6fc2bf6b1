//! A file that is read and written by one run, and the whole checkpoint that `optimizer` writes.

use ipusim::{Program, RunOptions};
use serde_json::json;

use crate::support::Folder;
use crate::tensor_support::{Stored, decoded, encoded, pairs_of};

const TRAIN: &str = "--kind sgd0 --set learning_rate=0.5 --grads grads.safetensors --exclude frozen";

/// A checkpoint with the weight `w`, among tensors that are not trained.
fn checkpoint(w: Stored) -> Vec<u8> {
    let tensors = [
        ("w", w),
        ("frozen", Stored::new("BF16", &[1], &[0x49, 0x40])),
        ("positions", Stored::new("I64", &[1], &i64::MAX.to_le_bytes())),
        ("bn.running_var", Stored::new("F64", &[1], &0.1f64.to_le_bytes())),
    ];
    encoded(&tensors, json!({"format": "pt", "licence": "ours"}))
}

fn workspace(w: Stored) -> Folder {
    let folder = Folder::new();
    folder.write("model.safetensors", checkpoint(w)).write("grads.safetensors", pairs_of(2.0, &["w"]));
    let program = json!({
        "params": {"type": "f32"},
        "tensors": {"w": {"type": "$type", "shape": [2]}},
        "program": [{"op": "map", "out": "w", "expr": "w - 1"}],
        "outputs": ["w"],
    });
    folder.write_program("p.json", &program);
    folder
}

#[test]
fn only_the_weights_change_in_place_or_in_a_new_file() {
    let expected = decoded(&checkpoint(Stored::floats(&[2.0, 4.0])));
    for (line, written) in [
        (&*format!("optimizer model.safetensors {TRAIN}"), "model.safetensors"),
        (&*format!("optimizer model.safetensors {TRAIN}"), "new.safetensors"),
        (&*format!("optimizer . {TRAIN}"), "model.safetensors"),
        ("run p.json --input model.safetensors --partial-input", "model.safetensors"),
        ("run p.json --input w=model.safetensors", "./model.safetensors"),
    ] {
        let folder = workspace(Stored::floats(&[3.0, 5.0]));
        folder.line(&format!("{line} --output {written}")).succeeds();
        assert_eq!(decoded(&folder.read(written)), expected, "{line}");
    }
}

#[test]
fn the_library_updates_a_file_in_place_and_can_do_so_again() {
    let folder = workspace(Stored::floats(&[3.0, 5.0]));
    let mut program = Program::load(folder.path("p.json")).unwrap();
    program.input_file("w", folder.path("model.safetensors")).unwrap();
    let run = program.run(&RunOptions::default()).unwrap();
    for _ in 0..2 {
        run.save_outputs(folder.path("model.safetensors")).unwrap();
        assert_eq!(
            decoded(&folder.read("model.safetensors")),
            decoded(&checkpoint(Stored::floats(&[2.0, 4.0])))
        );
    }
}

#[test]
fn a_stored_type_changes_only_in_a_new_file() {
    let folder = workspace(Stored::new("BF16", &[2], &[0x40, 0x40, 0xa0, 0x40]));
    let line = format!("optimizer model.safetensors {TRAIN}");
    folder.refuses(&format!("{line} --output model.safetensors"), &["`w` is bf16, and would become f32"]);
    folder.line(&format!("{line} --output new.safetensors")).succeeds();
    assert_eq!(decoded(&folder.read("new.safetensors")), decoded(&checkpoint(Stored::floats(&[2.0, 4.0]))));

    for line in [
        &format!("optimizer new.safetensors {TRAIN} --type f16"),
        "run p.json --set type=f16 --input w=new.safetensors",
    ] {
        folder.refuses(&format!("{line} --output new.safetensors"), &["would become f16"]);
    }
}

#[test]
fn a_tensor_is_replaced_only_by_what_started_from_it() {
    let folder = workspace(Stored::floats(&[3.0, 5.0]));
    let line = "run p.json --input w=model.safetensors --input grads.safetensors --output model.safetensors";
    folder.refuses(line, &["this run reads"]);
}

#[test]
fn made_up_gradients_are_announced_and_spare_the_checkpoint() {
    let folder = workspace(Stored::floats(&[3.0, 5.0]));
    for checkpoint in ["model.safetensors", "."] {
        folder
            .refuses(&format!("optimizer {checkpoint} --kind sgd0 --output model.safetensors"), &["made up"]);
    }
    for (flags, word) in [("--kind sgd0", "made_up"), (TRAIN, "given")] {
        let outcome = folder.line(&format!("optimizer model.safetensors {flags} --json")).succeeds();
        assert_eq!(outcome.json()["checkpoint"]["gradients"], word);
        assert_eq!(outcome.stderr.contains("gradients are made up"), word == "made_up");
    }
}

#[test]
fn shards_are_written_as_one_file_that_names_its_framework() {
    let folder = workspace(Stored::floats(&[0.0; 2]));
    folder.write("m/model-00001-of-00002.safetensors", pairs_of(3.0, &["w"]));
    folder.write("m/model-00002-of-00002.safetensors", pairs_of(7.0, &["frozen"]));
    folder.line(&format!("optimizer m {TRAIN} --output whole.safetensors")).succeeds();
    let tensors = [("w", Stored::floats(&[2.0; 2])), ("frozen", Stored::floats(&[7.0; 2]))];
    assert_eq!(
        decoded(&folder.read("whole.safetensors")),
        decoded(&encoded(&tensors, json!({"format": "pt"})))
    );
}
