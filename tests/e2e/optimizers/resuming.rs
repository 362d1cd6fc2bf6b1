//! Saved state: it resumes to the bits of one run, and state that does not suit is refused.

use serde_json::json;

use super::{KINDS, LOCATIONS};
use crate::support::{Folder, assert_close, summary, values};
use crate::tensor_support::{decoded, encoded};

/// Holds `w.safetensors`, with weights of this type that no count of replicas divides, and `g.npz`.
pub(super) fn workspace(ty: &str) -> Folder {
    let folder = Folder::new();
    for (seed, file) in [(1, "w.safetensors"), (2, "g.npz")] {
        let tensor = |shape: &[u32]| json!({"type": ty, "shape": shape, "init": {"normal": {"seed": seed}}});
        let tensors = json!({"a": tensor(&[131, 67]), "b": tensor(&[5])});
        folder.write_program("save.json", &json!({"tensors": tensors, "program": [], "outputs": ["a", "b"]}));
        folder.ipusim(&["run", "save.json", "--output", file]).succeeds();
    }
    folder
}

pub(super) fn train(from: &str, flags: &str) -> String {
    format!("optimizer {from}.safetensors --grads g.npz --set target.tiles=8 {flags}")
}

/// Whether two steps under `first` and two more under `second` give the bits of four under `second`.
pub(super) fn resumes(folder: &Folder, common: &str, first: &str, second: &str) -> bool {
    for line in [
        train("w", &format!("{second} --steps 4 --output whole.safetensors")),
        train("w", &format!("{first} --steps 2 --output parts.safetensors --save-state s.npz")),
        train("parts", &format!("{second} --input s.npz --output parts.safetensors --save-state s.npz")),
        train("parts", &format!("{second} --input s.npz --output parts.safetensors")),
    ] {
        folder.line(&format!("{line} {common}")).succeeds();
    }
    decoded(&folder.read("whole.safetensors")) == decoded(&folder.read("parts.safetensors"))
}

#[test]
fn every_kind_resumes_to_the_same_bits_with_stochastic_rounding() {
    let folder = workspace("f16");
    for kind in KINDS {
        for more in ["", "--set accumulation_steps=3 --set weight_decay=0.1 --replicas 2"] {
            let common = format!("--kind {kind} --set float.stochastic_rounding=true --seed 7 {more}");
            assert!(resumes(&folder, &common, "", ""), "{common}");
        }
    }
}

#[test]
fn state_resumes_between_any_two_locations() {
    let folder = workspace("f32");
    let locations = LOCATIONS.map(|location| format!("--set state_location={location}"));
    for common in [
        "--kind adam --replicas 2",
        "--kind rmsprop --set momentum=0.5 --replicas 4 --set accumulation_steps=2",
        "--kind sgd1 --set momentum=0.9 --replicas 2",
    ] {
        for (first, second) in
            locations.iter().flat_map(|first| locations.iter().map(move |second| (first, second)))
        {
            assert!(resumes(&folder, common, first, second), "{common} {first} then {second}");
        }
    }
}

#[test]
fn sgd1_resumes_between_locations_though_only_sharded_state_has_an_accumulator() {
    let folder = workspace("f32");
    let common = "--kind sgd1 --set momentum=0.9 --set accumulation_steps=2 --replicas 2";
    for (first, second) in [("sharded", "remote"), ("sram", "sharded")] {
        // The two add in different orders, so the last bits may differ.
        resumes(
            &folder,
            common,
            &format!("--set state_location={first}"),
            &format!("--set state_location={second}"),
        );
        let [whole, parts] = ["whole", "parts"]
            .map(|file| values(&folder.line(&train(file, "--kind sgd0 --steps 0 --json")).json(), "b"));
        assert_close(&parts, &whole, 1e-5);
    }
}

#[test]
fn another_kinds_state_is_refused_even_with_the_same_names() {
    let folder = workspace("f32");
    for (saved, resumed) in [("adam", "adamax"), ("adagrad", "rmsprop"), ("sgd0", "adam"), ("lamb", "sgd0")] {
        folder.line(&train("w", &format!("--kind {saved} --save-state s.npz"))).succeeds();
        for flags in ["", "--partial-input"] {
            let line = train("w", &format!("--kind {resumed} --input s.npz {flags}"));
            folder.refuses(&line, &[&format!("saved by `{saved}`")]);
        }
    }
}

#[test]
fn state_that_lacks_a_tensor_is_refused() {
    let folder = workspace("f32");
    folder.line(&train("w", "--kind adam --save-state s.safetensors")).succeeds();
    let (state, _) = decoded(&folder.read("s.safetensors"));
    for lost in ["opt.m.a", "opt.v.b", "opt.t.a"] {
        let rest =
            state.iter().filter(|(name, _)| *name != lost).map(|(name, tensor)| (&**name, tensor.clone()));
        folder.write("part.safetensors", encoded(&Vec::from_iter(rest), json!({})));
        folder.refuses(&train("w", "--kind adam --input part.safetensors"), &[&format!("lacks `{lost}`")]);
    }
    folder.refuses(&train("w", "--kind adam --input opt.m.a=s.safetensors"), &["lacks"]);
}

#[test]
fn a_program_that_outputs_its_whole_state_records_the_kind_and_the_steps() {
    let program = json!({
        "tensors": {"w": {"type": "f32"}, "g": {"type": "f32", "init": 1}},
        "optimizers": {"mine": {"kind": "adagrad", "weights": ["w"], "grads": ["g"]}},
        "program": [{"op": "repeat", "count": 3, "body": [{"op": "optimizer_step", "optimizer": "mine"}]}],
        "outputs": ["w", "mine.s.w"],
    });
    assert_eq!(values(&summary(&program, &[]), "mine.steps"), [3.0]);
    let folder = Folder::new();
    folder.write_program("p.json", &program).line("run p.json --output s.npz").succeeds();
    assert_eq!(values(&folder.line("run p.json --input s.npz --json").json(), "mine.steps"), [6.0]);
    folder.refuses("run p.json --input s.npz --set mine.kind=rmsprop", &["saved by `adagrad`"]);
}

#[test]
fn an_emitted_program_finds_its_inputs_or_names_those_that_it_lacks() {
    let folder = workspace("f16");
    folder.write("out/keep", "").line(&train("w", "--kind adam --save-state s.npz")).succeeds();
    let flags =
        "--kind adam --input s.npz --set float.stochastic_rounding=true --seed 5 --emit out/p.json --json";
    let direct = folder.line(&train("w", flags)).succeeds().json();
    assert_eq!(folder.line("run out/p.json --json").succeeds().json()["outputs"], direct["outputs"]);

    std::fs::remove_file(folder.path("g.npz")).unwrap();
    folder.refuses("run out/p.json", &["grad.a", "g.npz"]);
    assert_eq!(folder.line("run out/p.json --timing-only --json").json()["cycles"], direct["cycles"]);
}

#[test]
fn an_emitted_program_does_not_start_from_weights_that_its_run_replaced() {
    let folder = workspace("f32");
    folder.write("before.safetensors", folder.read("w.safetensors"));
    let direct =
        folder.line(&train("w", "--kind sgd0 --output w.safetensors --emit p.json --json")).succeeds();
    folder.refuses("run p.json", &["`a`", "--input"]);
    let replayed = folder.line("run p.json --input before.safetensors --json").succeeds();
    assert_eq!(replayed.json()["outputs"], direct.json()["outputs"]);
}

#[test]
fn an_emitted_program_does_not_replace_the_checkpoint_with_made_up_updates() {
    let folder = workspace("f32");
    folder.line("optimizer w.safetensors --kind adam --emit p.json").succeeds();
    folder.refuses("run p.json --output w.safetensors", &["this run reads"]);
}
