//! Optimizers in program files: against plain arithmetic, and against themselves with their state elsewhere.

mod command;
mod files;
mod reference;
mod resuming;

use serde_json::{Value, json};

use self::reference::expected;
use crate::support::{Folder, assert_close, attempt, summary, total_cycles, values};

const KINDS: [&str; 12] = [
    "sgd0",
    "sgd1",
    "sgd2",
    "adam",
    "adam_no_bias",
    "adamax",
    "lamb",
    "lamb_no_bias",
    "adagrad",
    "rmsprop",
    "centered_rmsprop",
    "adadelta",
];
const LOCATIONS: [&str; 4] = ["sram", "remote", "sharded", "remote_sharded"];
const STEPS: u32 = 3;
const WEIGHTS: [&str; 2] = ["w", "b"];

/// Gradients depend on the weights, the replica and the micro-batch. On these small tiles, remote state
/// takes several pieces for `w` and one for `b`, and neither divides evenly among tiles or replicas.
fn program(kind: &str, settings: &Value) -> Value {
    let mut optimizer =
        json!({"kind": kind, "weights": WEIGHTS, "grads": ["dw", "db"], "learning_rate": 0.05});
    optimizer["shard_threshold"] = 0.into();
    settings.as_object().unwrap().iter().for_each(|(key, value)| optimizer[key] = value.clone());
    let replicas = optimizer.as_object_mut().unwrap().remove("replicas").unwrap_or(1.into());
    let gradient = |name: &str| {
        let expr = format!("{name} * 0.5 + x{name} * f32(k + 1 + replica_index())");
        json!({"op": "map", "out": format!("d{name}"), "expr": expr})
    };
    let tensor =
        |shape: &[u32], seed: u32| json!({"type": "f32", "shape": shape, "init": {"normal": {"seed": seed}}});
    json!({
        "params": {"steps": STEPS},
        "target": {"base": "gc200", "tiles": 4, "tile_bytes": 65536},
        "replicas": replicas,
        "tensors": {
            "w": tensor(&[43, 31], 1), "xw": tensor(&[43, 31], 2), "dw": tensor(&[43, 31], 0),
            "b": tensor(&[7], 3), "xb": tensor(&[7], 4), "db": {"type": "f32", "shape": [7], "mapping": {"tile": 2}},
        },
        "program": [{"op": "repeat", "count": "$steps", "body": [
            {"op": "counted_loop", "index": "k", "end": settings.get("accumulation_steps").unwrap_or(&1.into()), "body": [
                gradient("w"), gradient("b"), {"op": "optimizer_accumulate", "optimizer": "opt"},
            ]},
            {"op": "optimizer_step", "optimizer": "opt"},
        ]}],
        "optimizers": {"opt": optimizer},
        "outputs": ["w", "b", "xw", "xb", "dw"],
    })
}

fn with(settings: &Value, more: &Value) -> Value {
    let members = [settings, more].into_iter().flat_map(|object| object.as_object().unwrap().clone());
    Value::Object(members.collect())
}

#[track_caller]
fn assert_weights(summary: &Value, expected: &[Vec<f64>; 2]) {
    WEIGHTS
        .iter()
        .zip(expected)
        .for_each(|(name, expected)| assert_close(&values(summary, name), expected, 1e-4));
}

/// Every real-valued hyperparameter of the kind, away from its default.
fn tuned(kind: &str) -> Value {
    let own = match kind {
        "sgd0" => json!({"dampening": 0.25}),
        "sgd1" | "sgd2" => json!({"dampening": 0.25, "momentum": 0.75, "velocity_scaling": 8}),
        "lamb" | "lamb_no_bias" => json!({"beta1": 0.75, "beta2": 0.875, "eps": 0.01, "max_weight_norm": 5}),
        "adam" | "adam_no_bias" | "adamax" => json!({"beta1": 0.75, "beta2": 0.875, "eps": 0.01}),
        _ => json!({"alpha": 0.875, "momentum": 0.5, "eps": 0.01}),
    };
    with(&own, &json!({"learning_rate": 0.0625, "weight_decay": 0.125, "loss_scaling": 4}))
}

fn variant(kind: &str) -> Value {
    match kind {
        "sgd0" => json!({}),
        "sgd1" | "sgd2" => json!({"nesterov": true}),
        _ => json!({"weight_decay_mode": "l2"}),
    }
}

#[test]
fn every_kind_follows_its_formula_with_constants_and_with_tensors() {
    for kind in KINDS {
        let numbers = with(&tuned(kind), &json!({"clip_norm": 3}));
        for settings in [tuned(kind), with(&numbers, &variant(kind))] {
            println!("{kind} {settings}");
            let expected = expected(kind, [&settings; 2]);
            let mut program = program(kind, &settings);
            let constant = summary(&program, &[]);
            assert_weights(&constant, &expected);
            for (key, value) in settings.as_object().unwrap().iter().filter(|(_, value)| value.is_number()) {
                program["tensors"][key] = json!({"type": "f32", "init": value});
                program["optimizers"]["opt"][key] = key.as_str().into();
            }
            let scheduled = summary(&program, &[]);
            assert_weights(&scheduled, &expected);
            assert!(total_cycles(&scheduled) > total_cycles(&constant));
        }
    }
}

#[test]
fn where_the_state_lives_and_merging_change_no_result() {
    for kind in ["sgd0", "sgd1", "adam", "lamb", "adadelta"] {
        let (mean, clip) = if kind == "sgd1" { ("mean", json!("none")) } else { ("running_mean", json!(3)) };
        let gradients = [
            json!({"replicas": 3}),
            with(&variant(kind), &json!({"replicas": 2, "clip_norm": 3, "accumulation": "mean"})),
            json!({"replicas": 2, "accumulation_steps": 2}),
            json!({"replicas": 3, "accumulation_steps": 3, "accumulation": mean, "clip_norm": clip}),
            with(&variant(kind), &json!({"accumulation_steps": 2, "accumulation": "mean"})),
        ];
        for settings in gradients.map(|gradients| with(&tuned(kind), &gradients)) {
            let expected = expected(kind, [&settings; 2]);
            let mut last_gradients = Vec::new();
            for location in LOCATIONS {
                // The threshold of 8 leaves `b` whole beside a sharded `w`.
                let thresholds: &[u32] = if location.ends_with("sharded") { &[0, 8] } else { &[0] };
                for (merge, threshold) in thresholds.iter().flat_map(|least| [(false, least), (true, least)])
                {
                    let place = json!({"state_location": location, "shard_threshold": threshold});
                    let settings = with(&with(&settings, &place), &json!({"merge_updates": merge}));
                    println!("{kind} {settings}");
                    let summary = summary(&program(kind, &settings), &[]);
                    assert_weights(&summary, &expected);
                    assert_eq!(
                        summary["cycles"]["host"] != 0,
                        location.starts_with("remote") && kind != "sgd0"
                    );
                    last_gradients.push(values(&summary, "dw"));
                }
            }
            last_gradients.iter().for_each(|gradient| assert_close(gradient, &last_gradients[0], 1e-4));
        }
    }
}

#[test]
fn weights_below_the_threshold_are_all_reduced() {
    let all_reduced = |elements: u32, flags: &[&str]| {
        let mut program = program("adam", &json!({"replicas": 2, "state_location": "sharded"}));
        program["optimizers"]["opt"].as_object_mut().unwrap().remove("shard_threshold");
        ["w", "xw", "dw"].iter().for_each(|name| program["tensors"][name]["shape"] = json!([elements]));
        let steps = summary(&program, &[&["--set", "target.tiles=16"], flags].concat())["steps"].to_string();
        WEIGHTS.map(|weight| steps.contains(&format!("optimizer_step/{weight}/all_reduce")))
    };
    assert_eq!(all_reduced(8191, &[]), [true, true]);
    assert_eq!(all_reduced(8192, &[]), [false, true]);
    assert_eq!(all_reduced(8191, &["--set", "opt.shard_threshold=7"]), [false, false]);
}

#[test]
fn each_replica_streams_only_its_shard_of_remote_state() {
    let run = |location: &str| {
        let mut program = program("adam", &json!({"replicas": 4, "state_location": location}));
        // Without the latency, the time follows the bytes alone.
        program["target"]["remote_latency_ns"] = 0.into();
        summary(&program, &[])["cycles"]["host"].as_f64().unwrap()
    };
    assert_close(&[run("remote") / run("remote_sharded")], &[4.0], 0.02);
}

#[test]
fn the_accumulator_has_its_own_type_or_else_the_states() {
    let half = |value: f64| json!({"type": "f16", "shape": [2], "init": value});
    let program = json!({
        "tensors": {"w": half(1.0), "g": half(40_000.0)},
        "optimizers": {"opt": {"kind": "adam", "weights": ["w"], "grads": ["g"], "accumulation_steps": 2}},
        "program": [{"op": "repeat", "count": 2, "body": [{"op": "optimizer_accumulate", "optimizer": "opt"}]}],
        "outputs": ["opt.a.w", "opt.m.w"],
    });
    for (flags, sum, state) in [
        ("", 80_000.0, "f32"),
        ("--set opt.state_type=f16", 65_504.0, "f16"),
        ("--set opt.accumulator_type=f16", 65_504.0, "f32"),
        ("--set opt.accumulator_type=f32 --set opt.state_type=f16", 80_000.0, "f16"),
    ] {
        let summary = summary(&program, &Vec::from_iter(flags.split_whitespace()));
        assert_eq!(values(&summary, "opt.a.w"), [sum; 2], "{flags}");
        assert_eq!(summary["outputs"]["opt.m.w"]["type"], state, "{flags}");
    }
}

#[test]
fn a_half_precision_accumulator_stays_near_single_precision() {
    for kind in KINDS {
        let settings = with(&tuned(kind), &json!({"accumulation_steps": 2, "replicas": 2}));
        let summary = summary(&program(kind, &settings), &["--set", "opt.accumulator_type=f16"]);
        assert_close(&values(&summary, "w"), &expected(kind, [&settings; 2])[0], 0.02);
    }
}

#[test]
fn a_step_leaves_the_gradients_alone() {
    for kind in ["sgd2", "adam"] {
        for more in [json!({}), json!({"replicas": 2}), json!({"clip_norm": 1, "state_location": "remote"})] {
            let mut program = program(kind, &with(&with(&json!({"weight_decay": 1}), &variant(kind)), &more));
            program["program"][0]["body"].as_array_mut().unwrap().remove(0);
            assert_eq!(
                values(&summary(&program, &[]), "dw"),
                values(&summary(&program, &["--set", "steps=0"]), "dw")
            );
        }
    }
}

#[test]
fn groups_override_in_order_and_share_one_clip() {
    let own = with(&tuned("adam"), &json!({"clip_norm": 3}));
    let groups = json!({"groups": [
        {"weights": ["b*"], "weight_decay": 0, "beta1": 0.25},
        {"weights": ["?"], "beta1": 0.5, "state_location": "remote"},
    ]});
    let of_w = with(&own, &json!({"beta1": 0.5}));
    let expected = expected("adam", [&of_w, &with(&of_w, &json!({"weight_decay": 0}))]);
    assert_weights(&summary(&program("adam", &with(&own, &groups)), &[]), &expected);
}

#[test]
fn half_precision_stays_near_single_precision() {
    for kind in KINDS {
        let settings = with(&tuned(kind), &json!({"clip_norm": 30, "replicas": 2}));
        let expected = expected(kind, [&settings; 2]);
        for (weights, state) in [("f16", "f32"), ("f16", "f16"), ("f32", "f16")] {
            let mut program = program(kind, &with(&settings, &json!({"state_type": state})));
            for name in ["w", "b", "xw", "xb", "dw", "db"] {
                program["tensors"][name]["type"] = weights.into();
            }
            println!("{kind} {weights} {state}");
            assert_close(&values(&summary(&program, &[]), "w"), &expected[0], 0.02);
        }
    }
}

#[test]
fn replicas_round_an_update_alike() {
    let mut program = program("adam", &json!({"replicas": 2, "weight_decay": 0.1}));
    program["float"] = json!({"stochastic_rounding": true});
    program["tensors"]["w"]["type"] = "f16".into();
    program["program"][0]["body"][0]["body"][0]["expr"] = "xw * f32(replica_index())".into();
    let compare = [
        json!({"op": "map", "out": "xw", "expr": "w"}),
        json!({"op": "all_reduce", "x": "xw", "kind": "mean"}),
    ];
    program["program"].as_array_mut().unwrap().extend(compare);
    let summary = summary(&program, &[]);
    assert_eq!(values(&summary, "w"), values(&summary, "xw"));
}

#[test]
fn ten_steps_are_five_and_five_more_from_saved_state() {
    let cases = [
        ("adam", "sram", "m v t"),
        ("lamb", "remote", "m v t"),
        ("sgd1", "sharded", "v"),
        ("sgd1", "remote", "v"),
        ("sgd1", "remote_sharded", "v"),
        ("lamb", "remote_sharded", "m v t"),
    ];
    for (kind, location, letters) in cases {
        let mut program =
            program(kind, &with(&tuned(kind), &json!({"state_location": location, "replicas": 2})));
        let state =
            letters.split(' ').flat_map(|letter| WEIGHTS.map(|weight| format!("opt.{letter}.{weight}")));
        program["outputs"] = state.chain(WEIGHTS.map(String::from)).collect();
        let folder = Folder::new();
        folder.write_program("p.json", &program);
        let run = |flags: &[&str]| folder.ipusim(&[&["run", "p.json", "--set"], flags].concat()).succeeds();
        run(&["steps=10", "--output", "ten.npz"]);
        run(&["steps=5", "--output", "five.npz"]);
        run(&["steps=5", "--input", "five.npz", "--output", "resumed.npz"]);
        assert!(folder.read("ten.npz") == folder.read("resumed.npz"), "{kind} in {location}");
        assert!(folder.read("ten.npz") != folder.read("five.npz"));
    }
}

#[test]
fn steps_are_named_by_weight_and_merging_saves_cycles() {
    let plain = summary(&program("adam", &json!({})), &[]);
    let steps = plain["steps"].as_array().unwrap().iter().filter(|step| step["kind"] == "compute");
    let of_w: Vec<_> =
        steps.filter_map(|step| step["name"].as_str()?.strip_prefix("repeat/optimizer_step/w/")).collect();
    assert_eq!(of_w, ["accumulate_m", "accumulate_v", "count", "direction", "descend"]);
    let merged = summary(&program("adam", &json!({})), &["--set", "opt.merge_updates=true"]);
    assert!(total_cycles(&merged) < total_cycles(&plain));
    assert_eq!(values(&merged, "w"), values(&plain, "w"));

    let rings = |merge: bool| {
        let summary = summary(&program("adam", &json!({"replicas": 2, "merge_updates": merge})), &[]);
        summary["steps"].as_array().unwrap().iter().filter(|step| step["kind"] == "link").count()
    };
    assert_eq!([rings(false), rings(true)], [2, 1]);
}

#[test]
fn the_target_says_whether_adams_powers_are_raised_for_each_element() {
    let cycles = |kind: &str, flags: &[&str]| total_cycles(&summary(&program(kind, &json!({})), flags));
    let lifted = ["--set", "target.lifts_scalar_work=1"];
    assert!(cycles("adam", &[]) > 5 * cycles("adam", &lifted));
    assert_eq!(cycles("adam_no_bias", &[]), cycles("adam_no_bias", &lifted));
}

#[test]
fn views_and_empty_and_automatically_mapped_tensors_can_be_weights() {
    for location in LOCATIONS {
        let settings =
            with(&tuned("adam"), &json!({"state_location": location, "merge_updates": true, "replicas": 2}));
        let mut program = program("adam", &settings);
        program["tensors"]["b"]["mapping"] = "auto".into();
        program["optimizers"]["opt"]["weights"] = json!(["w[:3]", "w[3:].T", "w[:0]", "b"]);
        program["optimizers"]["opt"]["grads"] = json!(["dw[:3]", "dw[3:].T", "dw[:0]", "db"]);
        assert_weights(&summary(&program, &[]), &expected("adam", [&settings; 2]));
    }
}

#[test]
fn a_program_that_does_not_fit_is_told_what_to_do_with_its_state() {
    let mut program = program("adam", &json!({}));
    ["w", "xw", "dw"].iter().for_each(|name| program["tensors"][name]["shape"] = json!([400, 31]));
    let failure = attempt(&program, &[]).fails(3, &["--set opt.state_location=remote"]).json();
    for suggestion in failure["memory"]["suggestions"].as_array().unwrap() {
        attempt(&program, &suggestion.as_str().unwrap().split(' ').collect::<Vec<_>>()).succeeds();
    }
}

#[test]
fn mistakes_are_explained_at_their_line() {
    let cases = [
        ("adamm", json!({}), "did you mean `adam`?"),
        ("adam", json!({"learning_rat": 1}), "did you mean `learning_rate`?"),
        ("adam", json!({"momentum": 0.9}), "`adam` has no hyperparameter `momentum`"),
        ("adam", json!({"max_weight_norm": 1}), "`lamb`"),
        ("sgd0", json!({"momentum": 0.9}), "use `sgd1` or `sgd2`"),
        ("adam", json!({"beta1": 1}), "from 0 to below 1, not 1"),
        ("adam", json!({"learning_rate": -1}), "0 or more, not -1"),
        ("adam", json!({"loss_scaling": 0}), "above 0, not 0"),
        ("adam", json!({"eps": 1e300}), "finite"),
        ("adam", json!({"learning_rate": "b"}), "one element"),
        ("adam", json!({"accumulation_steps": 1.5}), "whole number"),
        ("adam", json!({"state_location": "remot"}), "did you mean `remote`?"),
        ("adam", json!({"shard_threshold": -1}), "whole number from 0"),
        ("adam", json!({"accumulator_type": "i32"}), "`accumulator_type`"),
        ("adam", json!({"merge_updates": 1}), "`true` or `false`"),
        ("sgd1", json!({"accumulation_steps": 2, "clip_norm": 1}), "use `sgd2`"),
        ("sgd1", json!({"accumulation_steps": 2, "accumulation": "running_mean"}), "use `sgd2`"),
        ("adam", json!({"grads": ["dw"]}), "2 `weights` but 1 `grads`"),
        ("adam", json!({"grads": ["db", "dw"]}), "differ in shape"),
        ("adam", json!({"weights": ["w", "w"], "grads": ["dw", "dw"]}), "listed twice"),
        ("adam", json!({"groups": [{"weights": ["bias"]}]}), "matches no weight"),
        ("adam", json!({"groups": [{"weights": ["b"], "clip_norm": 1}]}), "for all the weights"),
    ];
    for (kind, settings, mention) in cases {
        attempt(&program(kind, &settings), &[]).fails(2, &[mention, "p.json:"]);
    }
}
