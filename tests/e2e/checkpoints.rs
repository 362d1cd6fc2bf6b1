//! Which files of a folder are the model, and which of its tensors are weights.

use ipusim::{Program, RunOptions};
use serde_json::{Value, json};

use crate::support::{Folder, values};
use crate::tensor_support::{Stored, encoded, pairs_of};

const READ: &str = "optimizer m --kind sgd0 --steps 0 --json";

/// A folder `m` whose files each hold these tensors, with the file's place in the list as their value.
fn model(files: &[(&str, &[&str])]) -> Folder {
    let folder = Folder::new();
    for (place, (file, names)) in files.iter().enumerate() {
        folder.write(&format!("m/{file}"), pairs_of(place as f32, names));
    }
    folder
}

fn index(weight_map: Value) -> String {
    json!({"metadata": {}, "weight_map": weight_map}).to_string()
}

#[test]
fn a_missing_shard_is_named_with_or_without_an_index() {
    let shards = [1, 2, 3].map(|number| format!("net-0{number}-of-03.safetensors"));
    for missing in &shards {
        let folder = model(&[(&shards[0], &["a"]), (&shards[1], &["b"]), (&shards[2], &["c"])]);
        assert_eq!(folder.line(READ).succeeds().json()["checkpoint"]["tensors"], 3);
        std::fs::remove_file(folder.path(&format!("m/{missing}"))).unwrap();
        folder.refuses(READ, &[missing]);
        folder.write(
            "m/model.safetensors.index.json",
            index(json!({"a": shards[0], "b": shards[1], "c": shards[2]})),
        );
        folder.refuses(READ, &[missing]);
    }
}

#[test]
fn the_configuration_comes_before_the_main_file_and_that_before_an_index() {
    let folder = model(&[("part.safetensors", &["w"]), ("main", &["w"]), ("named.safetensors", &["w"])]);
    let chosen = || values(&folder.line(READ).succeeds().json(), "w")[0];
    folder.write("m/model.safetensors.index.json", index(json!({"w": "part.safetensors"})));
    assert_eq!(chosen(), 0.0);
    std::fs::rename(folder.path("m/main"), folder.path("m/model.safetensors")).unwrap();
    assert_eq!(chosen(), 1.0);
    folder.write("m/config.json", r#"{"transformers_weights": "named.safetensors"}"#);
    assert_eq!(chosen(), 2.0);
}

#[test]
fn a_shard_is_read_whole_though_the_index_lists_part_of_it() {
    let folder = model(&[("part.safetensors", &["listed", "unlisted"])]);
    folder.write("m/model.safetensors.index.json", index(json!({"listed": "part.safetensors"})));
    assert_eq!(folder.line(READ).succeeds().json()["checkpoint"]["tensors"], 2);
}

#[test]
fn a_side_file_does_not_stand_for_weights_in_another_format() {
    for weights in
        ["pytorch_model.bin", "pytorch_model-00001-of-00002.bin", "tf_model.h5", "flax_model.msgpack"]
    {
        let folder = model(&[("adapter.safetensors", &["scale"])]);
        folder.write("m/training_args.bin", "").line(READ).succeeds();
        folder.write(&format!("m/{weights}"), "").refuses(READ, &[weights, "model.safetensors"]);
        folder.write("m/model.safetensors", pairs_of(5.0, &["w"]));
        assert_eq!(values(&folder.line(READ).succeeds().json(), "w"), [5.0; 2]);
    }
}

#[test]
fn saved_state_is_not_trained() {
    let folder = model(&[("net.safetensors", &["w"])]);
    folder.line("optimizer m --kind adam --save-state m/state.safetensors").succeeds();
    folder.refuses(READ, &["saved state", "state.safetensors"]);
    model(&[("net.safetensors", &["w"]), ("old.safetensors", &["opt.v.w"])]).refuses(READ, &["`opt.v.w`"]);
}

#[test]
fn a_name_in_two_files_is_refused() {
    let folder = model(&[("best.safetensors", &["w"]), ("last.safetensors", &["w"])]);
    folder.refuses(READ, &["`w`", "best.safetensors", "last.safetensors"]);
}

#[test]
fn a_file_that_changes_after_it_was_opened_is_not_misread() {
    let folder = model(&[("model.safetensors", &["w"])]);
    let tensors = json!({"w": {"type": "f32", "shape": [2]}});
    let file = json!({"format": 1, "tensors": tensors, "program": [], "outputs": ["w"]});
    let mut program = Program::from_json(&file).unwrap();
    program.inputs_from(folder.path("m")).unwrap();
    let run = program.run(&RunOptions::default()).unwrap();
    // The new file has the same length, so only its identity tells it apart.
    folder.write("next", pairs_of(9.0, &["v"]));
    std::fs::rename(folder.path("next"), folder.path("m/model.safetensors")).unwrap();
    let rerun = program.run(&RunOptions::default()).map(drop);
    for refusal in [rerun, run.save_outputs(folder.path("m/model.safetensors"))] {
        assert!(refusal.unwrap_err().message().contains("changed while the run was using it"));
    }
}

fn mixed_model() -> Folder {
    let pair = || Stored::floats(&[1.0; 2]);
    let tensors = [
        ("attn.bias", Stored::new("F32", &[1, 1, 2, 2], &[0; 16])),
        ("attn.causal_mask", pair()),
        ("batch_stats/norm/mean", pair()),
        ("bn.running_mean", pair()),
        ("bn/moving_variance:0", pair()),
        ("fc.bias", pair()),
        ("ids", Stored::new("I32", &[1], &[0; 4])),
        ("mask_token", Stored::floats(&[1.0; 5])),
        ("rotary.inv_freq", pair()),
    ];
    let folder = Folder::new();
    folder.write("m/model.safetensors", encoded(&tensors, json!({})));
    folder
}

#[test]
fn statistics_and_masks_are_left_and_named() {
    let outcome = mixed_model().line("optimizer m --kind adam --json").succeeds();
    let left = json!({
        "attn.bias": "mask",
        "attn.causal_mask": "mask",
        "batch_stats/norm/mean": "statistic",
        "bn.running_mean": "statistic",
        "bn/moving_variance:0": "statistic",
        "ids": "not_float",
        "rotary.inv_freq": "buffer",
    });
    let summary = outcome.json();
    assert_eq!(
        (&summary["checkpoint"]["tensors"], &summary["checkpoint"]["weights"]),
        (&json!(2), &json!(7))
    );
    assert_eq!(summary["checkpoint"]["left"], left);
    assert!(summary["outputs"].as_object().unwrap().keys().eq(["fc.bias", "mask_token"]));
    assert!(outcome.stderr.contains("took 2 of 9 tensors, with 7 "), "{}", outcome.stderr);
    assert!(left.as_object().unwrap().keys().all(|name| outcome.stderr.contains(name)), "{}", outcome.stderr);
}

#[test]
fn exclude_is_matched_against_every_tensor_and_must_match_one() {
    let folder = mixed_model();
    let summary = folder.line(&format!("{READ} --exclude ids --exclude *.running_*")).succeeds().json();
    assert_eq!(summary["checkpoint"]["left"]["ids"], "excluded");
    assert_eq!(summary["checkpoint"]["left"]["bn.running_mean"], "excluded");
    folder
        .refuses(&format!("{READ} --exclude ids --exclude fc.bais"), &["`fc.bais` matches no", "`fc.bias`"]);
}

#[test]
fn a_gradient_for_no_tensor_needs_partial_input() {
    let folder = model(&[("model.safetensors", &["w"])]);
    folder.write("grads.safetensors", pairs_of(1.0, &["w", "stray"]));
    folder.refuses(&format!("{READ} --grads grads.safetensors"), &["`stray`", "--partial-input"]);
    folder.line(&format!("{READ} --grads grads.safetensors --partial-input")).succeeds();
}
