//! `ipusim optimizer`, on small checkpoints and on files of shapes.

use serde_json::json;

use super::KINDS;
use crate::support::{Folder, assert_close, repository, total_cycles, values};

/// Holds `model.safetensors`, and `grads.npz` with a gradient of 2 for each weight.
fn checkpoint() -> Folder {
    let folder = Folder::new();
    for (file, init) in [("model.safetensors", json!({"iota": {"step": 0.25}})), ("grads.npz", json!(2))] {
        let tensors = json!({
            "fc.weight": {"type": "f32", "shape": [40, 50], "init": init},
            "fc.bias": {"type": "f32", "shape": [4], "init": init},
            "half": {"type": "f16", "shape": [2], "init": init},
            "batches": {"type": "i32"},
        });
        let outputs = ["fc.weight", "fc.bias", "half", "batches"];
        folder.write_program("save.json", &json!({"tensors": tensors, "program": [], "outputs": outputs}));
        folder.ipusim(&["run", "save.json", "--output", file]).succeeds();
    }
    folder
}

#[test]
fn it_updates_the_floating_point_tensors() {
    let folder = checkpoint();
    let line =
        "optimizer model.safetensors --kind sgd0 --steps 3 --grads grads.npz --set learning_rate=0.5 --json";
    let outcome = folder.line(line).succeeds();
    assert!(outcome.stderr.contains("left 1 as not floating-point: `batches`"));
    let summary = outcome.json();
    assert_eq!(values(&summary, "fc.bias"), [-3.0, -2.75, -2.5, -2.25]);
    assert_eq!(summary["outputs"]["half"]["type"], "f16");

    let more = "--replicas 2 --set accumulation_steps=2 --type f16 --exclude *.weight --exclude half";
    let summary = folder.line(&format!("{line} {more}")).succeeds().json();
    assert_eq!(
        summary["outputs"],
        json!({"fc.bias": {"type": "f16", "shape": [4], "values": [-12.0, -11.75, -11.5, -11.25]}})
    );
}

#[test]
fn default_gradients_are_random_and_repeatable() {
    let folder = checkpoint();
    let run = || {
        values(&folder.line("optimizer model.safetensors --kind adam --json").succeeds().json(), "fc.weight")
    };
    let moves: Vec<f64> = (0..).zip(run()).map(|(position, w)| w - 0.25 * f64::from(position)).collect();
    assert_close(&[moves.iter().map(|step| step.abs()).sum::<f64>() / 2000.0], &[0.1], 1e-3);
    assert!((900..1100).contains(&moves.iter().filter(|&&step| step > 0.0).count()));
    assert_eq!(run(), run());
}

#[test]
fn an_emitted_program_gives_the_same_summary() {
    let folder = checkpoint();
    for flags in [
        "--kind adam --steps 2",
        "--kind lamb --target bow --replicas 2 --set state_location=sharded --set clip_norm=1",
        "--kind sgd1 --type f16 --set target.tiles=8 --set float.stochastic_rounding=true --set accumulation_steps=3",
    ] {
        let mut direct = folder
            .line(&format!("optimizer model.safetensors {flags} --emit p.json --json"))
            .succeeds()
            .json();
        direct.as_object_mut().unwrap().remove("checkpoint");
        let replayed = folder.line("run p.json --input model.safetensors --partial-input --json");
        assert!(replayed.succeeds().json() == direct, "{flags}");
        assert!(folder.line("run p.json --json").json() == direct, "{flags}");
    }
}

#[test]
fn saved_state_resumes_to_the_same_bits() {
    let folder = checkpoint();
    for line in [
        "model.safetensors --steps 10 --output ten.safetensors",
        "model.safetensors --steps 5 --output five.safetensors --save-state state.npz",
        "five.safetensors --steps 5 --output resumed.safetensors --input state.npz --save-state state.npz",
        "five.safetensors --steps 5 --output restarted.safetensors",
    ] {
        folder.line(&format!("optimizer --kind adam {line}")).succeeds();
    }
    assert!(folder.read("ten.safetensors") == folder.read("resumed.safetensors"));
    assert!(folder.read("ten.safetensors") != folder.read("restarted.safetensors"));
}

#[test]
fn vary_gives_a_row_for_each_point() {
    let folder = checkpoint();
    let line = format!(
        "optimizer model.safetensors --vary kind={} --vary type=f16,f32 --vary replicas=1,2",
        KINDS.join(",")
    );
    let table = folder.line(&line).succeeds().stdout;
    assert_eq!(table.lines().filter(|row| row.contains(",ok,")).count(), 48);
    let single = folder.line("optimizer model.safetensors --kind lamb --type f16 --replicas 2 --json").json();
    assert!(table.contains(&format!("\nlamb,f16,2,{},", total_cycles(&single))), "{table}");
}

#[test]
fn every_suggestion_for_a_program_out_of_memory_fits_in_the_cycles_that_it_says() {
    let folder = Folder::new();
    folder.write("shapes.json", r#"{"a": [400, 1000], "b": [300000], "c": [77]}"#);
    let line = "optimizer shapes.json --kind adam --set target.tiles=16 --json";
    let failure = folder.line(line).fails(3, &["does not fit", "by tensor"]).json();
    let suggestions = failure["memory"]["suggestions"].as_array().unwrap();
    let suggestions = Vec::from_iter(suggestions.iter().map(|flags| flags.as_str().unwrap()));
    for change in ["--type f16 --set state_type=f16", "state_location=remote", "state_location=sharded"] {
        assert!(suggestions.iter().any(|flags| flags.ends_with(change)), "{suggestions:?}");
    }
    let run = |flags: &&str| total_cycles(&folder.line(&format!("{line} {flags}")).succeeds().json());
    let cycles = Vec::from_iter(suggestions.iter().map(run));
    assert_eq!(failure["memory"]["suggestion_cycles"], json!(cycles));
    assert!(cycles.is_sorted(), "{cycles:?}");
}

#[test]
fn merging_is_suggested_where_code_fills_the_tiles() {
    let folder = Folder::new();
    folder.write(
        "shapes.json",
        serde_json::Value::from_iter((0..40).map(|index| (format!("w{index}"), json!([64, 64])))).to_string(),
    );
    let line = "optimizer shapes.json --kind lamb --timing-only --json";
    let merged = folder.line(&format!("{line} --set merge_updates=true")).succeeds().json();
    let tight = format!("{line} --set target.tile_bytes={}", merged["memory"]["max_tile_bytes"]);
    let failure = folder.line(&tight).fails(3, &["--set merge_updates=true ("]).json();
    assert_eq!(failure["memory"]["suggestions"][0], "--set merge_updates=true");
}

#[test]
fn a_model_far_beyond_the_chip_is_timed_only_on_request() {
    let (folder, shapes) = (Folder::new(), repository("examples/models/decoder-1.2b.json"));
    let line = ["optimizer", &shapes, "--kind", "adam", "--json"];
    folder.ipusim(&line).fails(3, &["nothing makes it fit", "--allow-oversize"]);
    let summary = folder.ipusim(&[&line[..], &["--allow-oversize"]].concat()).succeeds().json();
    assert_eq!((&summary["fits"], &summary["outputs"]), (&json!(false), &json!({})));
    let bytes: u64 = summary["memory"]["per_tile_bytes"]
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|bytes| bytes.as_u64())
        .sum();
    assert!(bytes > 16 * 1_200_000_000);
}

#[test]
fn mistakes_are_explained() {
    let folder = checkpoint();
    folder.write("shapes.json", r#"{"fc.bias": [5]}"#).write("other.json", r#"{"x": [5]}"#);
    for (line, mention) in [
        ("model.safetensors", "--kind"),
        ("model.safetensors --vary type=f16,f32", "--kind"),
        ("model.safetensors --kind adamw", "is AdamW"),
        ("model.safetensors --kind adam --set lr=1", "`learning_rate`"),
        ("model.safetensors --kind adam --set tiles=4", "`target.tiles`"),
        ("model.safetensors --kind adam --set eps=small", "`eps` must be a finite number"),
        ("model.safetensors --kind adam --set momentum=0.9", "no hyperparameter `momentum`"),
        ("model.safetensors --kind adam --vary beta3=1,2", "beta3"),
        ("model.safetensors --kind adam --type bf16", "`f16` or `f32`"),
        ("model.safetensors --kind adam --replicas 0", "from 1 to"),
        ("model.safetensors --kind adam --exclude *", "no weights"),
        ("model.safetensors --kind adam --save-state model.safetensors", "this run reads"),
        ("shapes.json --kind adam --emit shapes.json", "this run reads"),
        ("shapes.json --kind adam --output new.npz", "only shapes"),
        ("shapes.json --kind adam --grads grads.npz", "but its weight has [5]"),
        ("other.json --kind adam --grads grads.npz", "no gradient for `x`"),
    ] {
        folder.line(&format!("optimizer {line}")).fails(2, &[mention]);
    }
}
