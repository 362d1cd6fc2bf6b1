//! Optimizer files: what they get from the code round them, and how a bad one is refused.

use serde_json::{Value, json};

use super::LOCATIONS;
use super::resuming::{resumes, train, workspace};
use crate::support::{Folder, assert_close, attempt, example, repository, summary, total_cycles, values};

fn path_of(name: &str) -> String {
    repository(&format!("examples/optimizers/{name}.json"))
}

/// A workspace that also has the examples, as `rules/NAME.json`.
fn with_examples(ty: &str) -> Folder {
    let folder = workspace(ty);
    for name in ["adam", "lion", "adafactor", "muon"] {
        folder.write(&format!("rules/{name}.json"), std::fs::read(path_of(name)).unwrap());
    }
    folder
}

/// Three steps over a matrix and a vector. On these small tiles, remote state comes in pieces.
fn program(mut optimizer: Value) -> Value {
    let tensor = |shape: &[u32], seed: u32| json!({"type": "$type", "shape": shape, "init": {"normal": {"seed": seed}}});
    (optimizer["weights"], optimizer["grads"]) = (json!(["w", "b"]), json!(["dw", "db"]));
    let accumulate = json!({"op": "optimizer_accumulate", "optimizer": "opt"});
    json!({
        "params": {"type": "f32"},
        "tensors": {
            "w": tensor(&[131, 67], 1), "b": tensor(&[5], 2), "dw": tensor(&[131, 67], 3), "db": tensor(&[5], 4),
            "rate": {"type": "f32", "init": 0.25}, "decay": {"type": "f32", "init": 0.5},
        },
        "optimizers": {"opt": optimizer},
        "program": [{"op": "repeat", "count": 3, "body": [
            accumulate, accumulate, {"op": "optimizer_step", "optimizer": "opt"},
        ]}],
        "outputs": ["w", "b"],
    })
}

fn run(optimizer: Value, settings: &str) -> Value {
    let settings = settings.split_whitespace().chain(["target.tiles=3"]);
    let flags = Vec::from_iter(settings.flat_map(|setting| ["--set", setting]));
    let mut program = program(optimizer);
    // A summary lists the values of small outputs only.
    program["tensors"]["some"] = json!({"type": "$type", "shape": [14, 7]});
    program["program"]
        .as_array_mut()
        .unwrap()
        .push(json!({"op": "copy", "dst": "some", "src": "w[::10, ::11]"}));
    program["outputs"] = json!(["some", "b"]);
    summary(&program, &flags)
}

fn weights(summary: &Value) -> Vec<f64> {
    [values(summary, "some"), values(summary, "b")].concat()
}

#[test]
fn adam_as_a_file_has_the_built_in_values_and_cycles() {
    let places = LOCATIONS.map(|place| format!("replicas=2 opt.state_location={place} opt.weight_decay=0.1"));
    let others = [
        "",
        "opt.merge_updates=true opt.weight_decay=0.1",
        "opt.accumulation_steps=2 opt.accumulation=mean opt.clip_norm=1 opt.loss_scaling=8",
        "opt.learning_rate=rate opt.weight_decay=rate opt.beta1=decay opt.beta2=decay",
        "type=f16 opt.weight_decay=0.1",
        "type=f16 opt.state_type=f16 opt.eps=1e-3",
        "opt.state_type=f16 opt.eps=1e-3 opt.weight_decay=0.1",
    ];
    for settings in places.iter().map(String::as_str).chain(others) {
        let [own, file] =
            ["adam".to_owned(), path_of("adam")].map(|kind| run(json!({"kind": kind}), settings));
        assert_eq!(weights(&file), weights(&own), "{settings}");
        assert_eq!(total_cycles(&file), total_cycles(&own), "{settings}");
    }
}

#[test]
fn an_element_wise_rule_has_the_same_values_merged_and_in_every_location() {
    let lion = || json!({"kind": path_of("lion"), "learning_rate": 0.1, "weight_decay": 0.1});
    let plain = run(lion(), "replicas=2");
    let places = LOCATIONS[1..].iter().map(|place| format!("opt.state_location={place}"));
    for setting in places.chain(["opt.merge_updates=true".to_owned()]) {
        let moved = run(lion(), &format!("replicas=2 {setting}"));
        assert_eq!(weights(&moved), weights(&plain), "{setting}");
        assert_ne!(total_cycles(&moved), total_cycles(&plain), "{setting}");
    }
}

#[test]
fn any_rule_can_be_scheduled_and_sees_the_combined_gradient() {
    for name in ["lion", "adafactor", "muon"] {
        let kind = || json!({"kind": path_of(name), "learning_rate": 0.25, "weight_decay": 0.5});
        let plain = weights(&run(kind(), ""));
        for settings in [
            "opt.learning_rate=rate opt.weight_decay=decay",
            "replicas=2 opt.accumulation_steps=2 opt.loss_scaling=4",
        ] {
            assert_close(&weights(&run(kind(), settings)), &plain, 1e-4);
        }
    }
}

#[test]
fn a_rule_that_cannot_be_split_is_refused_by_name() {
    let folder = with_examples("f32");
    for (name, cause) in
        [("muon", "the `reduce` at rules/muon.json:"), ("adafactor", "rules/adafactor.json:")]
    {
        for setting in ["state_location=remote", "state_location=sharded", "merge_updates=true"] {
            let line = train("w", &format!("--kind rules/{name}.json --replicas 2 --set {setting}"));
            folder.refuses(
                &line,
                &[&format!("`{name}` is not element-wise"), cause, setting.split('=').next().unwrap()],
            );
        }
    }
}

#[test]
fn groups_give_kinds_by_name_or_by_rank() {
    let alone = |kind: &str| run(json!({"kind": kind, "learning_rate": 0.01}), "");
    let (lion, sgd) = (alone(&path_of("lion")), alone("sgd2"));
    for mut group in
        [json!({"rank": 2}), json!({"weights": ["w"]}), json!({"weights": ["*"], "rank": [2, 3]})]
    {
        group["kind"] = path_of("lion").into();
        let mixed = run(json!({"kind": "sgd2", "learning_rate": 0.01, "groups": [group]}), "");
        assert_eq!(weights(&mixed), [values(&lion, "some"), values(&sgd, "b")].concat());
    }
    for (group, message) in [
        (json!({"rank": 3, "kind": "adam"}), "has a rank among [3]"),
        (json!({"kind": "adam"}), "lists no weights"),
        (json!({"rank": 1, "kind": "adam", "momentum": 0.5}), "`adam` has no hyperparameter `momentum`"),
    ] {
        attempt(&program(json!({"kind": "sgd2", "groups": [group]})), &[]).fails(2, &[message, "p.json:"]);
    }
}

#[test]
fn a_files_state_resumes_and_is_no_other_kinds() {
    let folder = with_examples("f16");
    for name in ["lion", "adafactor", "muon"] {
        let common = format!("--kind rules/{name}.json --set float.stochastic_rounding=true --seed 7");
        assert!(resumes(&folder, &common, "", ""), "{name}");
    }
    folder.refuses(&train("w", "--kind rules/lion.json --input s.npz"), &["saved by `adam+muon`"]);
    folder.line(&train("w", "--kind rules/adafactor.json --save-state s.npz")).succeeds();
    folder.refuses("optimizer s.npz --kind sgd0", &["saved state, not a weight"]);
}

#[test]
fn files_are_varied_emitted_and_never_overwritten() {
    let folder = with_examples("f32");
    let swept = folder.line(&train("w", "--set ns_steps=2 --vary kind=rules/muon.json,rules/lion.json"));
    swept.prints(0, &[",ok,", "`lion` has no hyperparameter `ns_steps`"]);
    folder.refuses(
        &train("w", "--set ns_steps=2 --vary kind=adam,sgd0"),
        &["unknown hyperparameter `ns_steps`"],
    );
    folder.refuses(&train("w", "--kind rules/muon.json --set ns_step=2"), &["did you mean `ns_steps`?"]);
    folder.refuses(&train("w", "--kind rules/muon.json --set momentum=2"), &["at most 1, not 2"]);
    folder.refuses(&train("w", "--kind rules/muon.json --emit rules/muon.json"), &["reads as an optimizer"]);

    folder.write("out/keep", "");
    let direct = folder.line(&train("w", "--kind rules/muon.json --set ns_steps=2 --emit out/p.json --json"));
    assert!(String::from_utf8(folder.read("out/p.json")).unwrap().contains("\"../rules/muon.json\""));
    assert_eq!(folder.line("run out/p.json --json").succeeds().json()["outputs"], direct.json()["outputs"]);
    folder
        .line("run out/p.json --set kind=rules/lion.json")
        .prints(0, &["has no use for the file's `ns_steps`"]);
}

#[test]
fn a_kind_from_outside_drops_the_files_other_hyperparameters_and_names_them() {
    let small = ["hidden=16", "heads=2", "head=8", "sequence=8", "target.tiles=8", "opt.kind=adam"];
    let mut flags = Vec::from_iter(small.into_iter().flat_map(|setting| ["--set", setting]));
    let warnings = example("bert_layer", &flags)["warnings"].to_string();
    assert!(
        warnings.contains("hyperparameter_dropped") && warnings.contains("`max_weight_norm`"),
        "{warnings}"
    );

    let path = repository("examples/bert_layer.json");
    flags.extend(["--set", "opt.max_weight_norm=1"]);
    let outcome = Folder::new().ipusim(&[&["run", &path], &flags[..]].concat());
    outcome.fails(2, &["`adam` has no hyperparameter `max_weight_norm`"]);
    let misspelt = program(json!({"kind": "sgd2", "momentun": 0.9}));
    attempt(&misspelt, &["--set", "opt.kind=sgd1"]).fails(2, &["did you mean `momentum`?", "p.json:"]);
}

#[test]
fn state_can_start_from_the_weight_in_any_location() {
    let folder = Folder::new();
    let update = [json!({"op": "map", "out": "w", "expr": "w + first * step"})];
    let scalars = json!({"a_size": "2 * $doubled", "doubled": "2 * $size"});
    let state = json!({"first": {"init": "w"}, "step": {"init": "$a_size"}});
    folder.write_program(
        "r.json",
        &json!({"name": "r", "hyperparameters": {"size": 0.5}, "scalars": scalars, "state": state, "update": update}),
    );
    let start = weights(&run(json!({"kind": "sgd0", "learning_rate": 0}), ""));
    for location in LOCATIONS {
        let got = run(json!({"kind": folder.path("r.json"), "state_location": location}), "replicas=2");
        assert_close(&weights(&got), &Vec::from_iter(start.iter().map(|w| 7.0 * w)), 1e-6);
    }
}

#[test]
fn a_bad_file_is_refused_at_its_line() {
    let folder = with_examples("f32");
    let lion = String::from_utf8(folder.read("rules/lion.json")).unwrap();
    for (good, bad, message) in [
        (r#""format": 1"#, r#""format": 2"#, "reads only"),
        (r#""name": "lion""#, r#""name": "adam""#, "is a built-in kind"),
        (r#""state":"#, r#""stat":"#, "did you mean `state`?"),
        (r#"{"m": {}}"#, r#"{"a": {}}"#, "already has a meaning"),
        (r#"{"m": {}}"#, r#"{"m": {"init": "g"}}"#, "unknown tensor `g`"),
        (r#"{"m": {}}"#, r#"{"m": {"shape": [3], "init": "w"}}"#, "broadcast"),
        (r#""beta1": {"#, r#""loss_scaling": {"#, "already has a meaning"),
        (r#""default": 0.99"#, r#""default": 9.9"#, "at most 1, not 9.9"),
        ("-$learning_rate", "-$learning_rat", "did you mean `learning_rate`?"),
        ("-$learning_rate", "-$rate", "in a circle"),
        ("sign(u)", "sign(b)", "unknown tensor `b`"),
        (r#""op": "map""#, r#""op": "optimizer_step""#, "unknown op"),
        (r#""out": "u""#, r#""out": "g""#, "writes `g`"),
        (r#""src": "m""#, r#""src": "u[::-1]""#, "reads `u` before"),
        (r#""condition": "$weight_decay""#, r#""condition": "w""#, "a condition on parameters"),
        (
            r#""scalars":"#,
            r#""groups": [{"rank": 1, "kind": "bad.json"}], "scalars":"#,
            "can have no `groups`",
        ),
    ] {
        let line = 1 + lion[..lion.find(good).unwrap()].matches('\n').count();
        folder.write("bad.json", lion.replacen(good, bad, 1));
        folder.refuses(&train("w", "--kind bad.json"), &[message, &format!("bad.json:{line}:")]);
    }
    folder.refuses(&train("w", "--kind absent.json"), &["cannot read `absent.json`"]);
    folder.refuses(&train("w", "--kind save.json"), &["is a program"]);
    folder.refuses("run rules/lion.json", &["defines an optimizer"]);

    folder.write("bad.json", lion.replace(r#""scale": "$rate""#, r#""scale": "$(-learning_rate)""#));
    let scheduled = program(json!({"kind": folder.path("bad.json"), "learning_rate": "rate"}));
    attempt(&scheduled, &[]).fails(2, &["bad.json:", "under `scalars`"]);
}
