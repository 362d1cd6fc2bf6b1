//! A summary's advice: it names what the user can change, and following it gains about what it promised.

use serde_json::{Value, json};

use crate::support::{Folder, example, repository, summary, total_cycles};

fn vector(len: u64, mapping: Value) -> Value {
    json!({"type": "f32", "shape": [len], "mapping": mapping})
}

/// The advice on `before` must name the step, go once it is followed, and be near the cycles gained.
#[track_caller]
fn assert_advice(code: &str, step: &str, before: &Value, after: &Value) {
    let [before, after] = [before, after].map(|program| summary(program, &["--timing-only"]));
    let find =
        |run: &Value| run["advice"].as_array().unwrap().iter().find(|entry| entry["code"] == code).cloned();
    let entry = find(&before).unwrap_or_else(|| panic!("no `{code}` in {}", before["advice"]));
    assert!(entry["step"].as_str().unwrap().starts_with(step), "{entry}");
    assert_eq!(find(&after), None);
    assert_near_gain(&entry, (total_cycles(&before) - total_cycles(&after)) as f64);
}

fn assert_near_gain(entry: &Value, gained: f64) {
    let ratio = entry["cycles"].as_f64().unwrap() / gained;
    assert!((0.7..=1.1).contains(&ratio), "{entry}, but {gained} cycles were gained");
}

fn update(x: Value, y: Value, expr: &str) -> Value {
    let tensors = json!({"x": vector(40_000, x), "y": vector(40_000, y), "rate": {"type": "f32"}});
    json!({"tensors": tensors, "program": [{"op": "map", "out": "x", "expr": expr}]})
}

#[test]
fn advice_is_near_what_following_it_gains() {
    let (one, few, like) = (json!({"tile": 5}), json!({"tiles": [0, 8]}), json!({"like": "x"}));
    let aligned = |expr| update(few.clone(), like.clone(), expr);
    assert_advice(
        "imbalance",
        "map",
        &update(one, like.clone(), "x + y"),
        &update("linear".into(), like.clone(), "x + y"),
    );
    assert_advice(
        "mapping",
        "map",
        &update(few.clone(), json!({"tiles": [8, 16]}), "x + y"),
        &aligned("x + y"),
    );
    assert_advice("unvectorised", "map", &aligned("x * 3 + f32(y)"), &aligned("x * 3 + y"));
    assert_advice("unvectorised", "map", &aligned("x * 3 + y * 1"), &aligned("x * 3 + y"));
    assert_advice("tensor_scalar", "map", &aligned("x * rate"), &aligned("x * 3"));

    let parts: Vec<Value> =
        (0..20).map(|part| json!({"op": "fill", "dst": format!("x[{part}]"), "value": 1})).collect();
    let fills = |ops: Value| json!({"tensors": {"x": {"type": "f32", "shape": [20, 4], "mapping": {"tile": 0}}}, "program": ops});
    assert_advice(
        "small_steps",
        "fill",
        &fills(parts.into()),
        &fills(json!([{"op": "fill", "dst": "x", "value": 1}])),
    );
}

#[test]
fn merging_an_optimizers_updates_is_advised_until_it_is_done() {
    let program = |kind: &str, merge_updates: bool| {
        let [weights, grads] =
            ["w", "g"].map(|letter| (0..12).map(|index| format!("{letter}{index}")).collect::<Vec<_>>());
        let mut tensors = json!({});
        for (weight, grad) in weights.iter().zip(&grads) {
            tensors[weight] = vector(64, "linear_next".into());
            tensors[grad] = vector(64, json!({"like": weight}));
        }
        let optimizer =
            json!({"kind": kind, "weights": weights, "grads": grads, "merge_updates": merge_updates});
        json!({"tensors": tensors, "optimizers": {"o": optimizer}, "program": [{"op": "optimizer_step", "optimizer": "o"}]})
    };
    for kind in ["adam", "lamb"] {
        assert_advice("small_steps", "optimizer_step", &program(kind, false), &program(kind, true));
    }
}

#[test]
fn what_cannot_be_avoided_gets_no_advice() {
    let grid = json!({"type": "f32", "shape": [256, 256], "mapping": {"grid": [2, 2]}});
    let ops = json!([
        {"op": "map", "out": "rate", "expr": "rate * 0.9"},
        {"op": "map", "out": "v[1:-1]", "expr": "(u[:-2] + u[2:]) * rate"},
    ]);
    let program = json!({"target": {"tiles": 4}, "tensors": {"u": grid, "v": grid, "rate": {"type": "f32"}}, "program": ops});
    assert_eq!(summary(&program, &["--timing-only"])["advice"], json!([]));
}

fn timed(program: &Value) -> Value {
    summary(program, &["--timing-only"])
}

fn messages(run: &Value) -> Vec<&str> {
    run["advice"].as_array().unwrap().iter().map(|entry| entry["message"].as_str().unwrap()).collect()
}

/// Some entry must say this, and promise about what `after` gains on the same samples.
#[track_caller]
fn assert_promise(before: &Value, phrase: &str, after: &Value) {
    let found = messages(before).iter().position(|message| message.contains(phrase));
    let entry = &before["advice"][found.unwrap_or_else(|| panic!("no {phrase:?} in {}", before["advice"]))];
    let samples = |run: &Value| run["model"]["samples"].as_f64().unwrap_or(1.0);
    let gained = total_cycles(before) as f64 - total_cycles(after) as f64 * samples(before) / samples(after);
    assert_near_gain(entry, gained);
}

#[test]
fn a_tensor_on_a_few_tiles_is_named_whatever_the_op() {
    let parts = |count: u64, first: u64| {
        let (reads, cycles) = (format!("x.reshape({count}, -1)[$t]"), 4_000_000 / count);
        let vertex = json!({"for": {"t": count}, "tile": format!("$(t + {first})"), "cycles": cycles, "reads": [reads]});
        json!({"op": "execute", "vertices": [vertex]})
    };
    let (reduce, copy) = (
        json!({"op": "reduce", "kind": "sum", "out": "s", "x": "x"}),
        json!({"op": "copy", "dst": "y", "src": "x"}),
    );
    let run = |op: &Value, mapping: Value| {
        let tensors = json!({"x": vector(147_200, mapping), "y": vector(147_200, "linear".into()), "s": {"type": "f32"}});
        timed(&json!({"tensors": tensors, "program": [op]}))
    };
    for (before, after) in [(&reduce, &reduce), (&copy, &copy), (&parts(4, 8), &parts(1472, 0))] {
        let (before, after) = (run(before, json!({"tiles": [8, 12]})), run(after, "linear".into()));
        assert_promise(&before, "`x` sits on 4 of 1,472 tiles", &after);
        assert_eq!(messages(&after), [""; 0]);
    }
}

#[test]
fn a_table_is_told_of_auto_until_it_is_so() {
    let run = |mapping: &str| {
        let tensors = json!({
            "table": {"type": "f16", "shape": [8000, 384], "mapping": mapping},
            "rows": {"type": "f16", "shape": [256, 384], "mapping": "auto"},
            "ids": {"type": "u32", "shape": [256]},
        });
        timed(
            &json!({"tensors": tensors, "program": [{"op": "gather", "out": "rows", "x": "table", "indices": "ids"}]}),
        )
    };
    let (before, after) = (run("linear"), run("auto"));
    assert_promise(&before, "`table` is not mapped as the op's plan prefers; map it `auto`", &after);
    assert_eq!(messages(&after), [""; 0]);
}

#[test]
fn a_tensor_is_sent_to_its_vertices_unless_they_all_read_it() {
    let run = |view: &str, tiles: [u32; 2]| {
        let vertex = json!({"for": {"t": 64}, "tile": "$t", "cycles": 100, "reads": [view]});
        let tensors = json!({"a": {"type": "f32", "shape": [64, 1024], "mapping": {"tiles": tiles}}});
        timed(
            &json!({"target": {"tiles": 128}, "tensors": tensors, "program": [{"op": "execute", "vertices": [vertex]}]}),
        )
    };
    let phrase = "`a` is not on its vertices' tiles";
    assert_promise(&run("a[$t]", [64, 128]), phrase, &run("a[$t]", [0, 64]));
    assert!(!messages(&run("a[:2]", [64, 128])).concat().contains(phrase));
}

#[test]
fn a_matrix_times_a_vector_is_turned_round_or_narrowed() {
    let run = |ty: &str, [out, a, b]: [&str; 3]| {
        let matrix = |columns| json!({"type": ty, "shape": [4096, columns], "mapping": "auto"});
        let multiply = json!({"op": "matmul", "out": out, "a": a, "b": b});
        timed(&json!({"tensors": {"m": matrix(4096), "x": matrix(1), "y": matrix(1)}, "program": [multiply]}))
    };
    let (plain, turned) = (["y", "m", "x"], run("f16", ["y.T", "x.T", "m.T"]));
    assert_promise(&run("f16", plain), "reading `m`; multiply the transposes", &turned);
    assert_promise(&run("f32", plain), "reading `m`; if `f16` is precise enough", &turned);
    assert_eq!(messages(&turned), [""; 0]);
}

#[test]
fn a_gradient_is_mapped_like_its_weight_and_not_like_a_temporary() {
    let run = |gradient: Value| {
        let optimizer = json!({"kind": "adam", "weights": ["w"], "grads": ["g"], "loss_scaling": 2});
        let tensors = json!({"w": vector(4000, "linear".into()), "g": vector(4000, gradient)});
        timed(
            &json!({"tensors": tensors, "optimizers": {"o": optimizer}, "program": [{"op": "optimizer_step", "optimizer": "o"}]}),
        )
    };
    let after = run(json!({"like": "w"}));
    assert_promise(&run(json!({"linear": {"first_tile": 9}})), "`g` is not mapped like `w`;", &after);
    assert_eq!(messages(&after), [""; 0]);
}

#[test]
fn the_steps_inside_an_op_are_not_the_users_to_rewrite() {
    assert_eq!(messages(&example("accumulate", &["--timing-only"])), [""; 0]);
    let square = |columns| json!({"type": "f16", "shape": [128, columns], "mapping": "auto"});
    let multiply = json!({"op": "matmul", "out": "g", "a": "x", "b": "x.T"});
    let run = timed(&json!({"tensors": {"x": square(512), "g": square(128)}, "program": [multiply]}));
    assert_eq!(messages(&run), [""; 0]);
}

/// Every entry must end in flags that gain what it says, and these must be among them.
#[track_caller]
fn assert_flags(folder: &Folder, line: &str, expected: &str) {
    let run = |line: &str| folder.line(&format!("{line} --timing-only --json")).succeeds().json();
    let before = run(line);
    assert!(messages(&before).concat().contains(expected), "no {expected:?} in {}", before["advice"]);
    for message in messages(&before) {
        let flags = message.split('`').find(|part| part.starts_with("--")).expect(message);
        let changed = match message.contains("leave out") {
            true => line.replace(flags, ""),
            false => format!("{line} {flags}"),
        };
        assert_promise(&before, message, &run(changed.trim()));
    }
}

#[test]
fn an_optimizer_is_advised_in_flags() {
    let folder = Folder::new();
    let shapes = Value::from_iter((0..12).map(|index| (format!("w{index}"), json!([64]))));
    folder.write("small.json", shapes.to_string()).write("large.json", r#"{"w": [1024, 1024]}"#);
    assert_flags(&folder, "optimizer small.json --kind adam", "--set opt.merge_updates=true");
    assert_flags(
        &folder,
        "optimizer large.json --kind adam --set state_location=remote",
        "state_location=sram",
    );
    assert_eq!(messages(&folder.line("optimizer large.json --kind adam --json").json()), [""; 0]);
}

#[test]
fn a_model_is_advised_in_flags() {
    let folder = Folder::new();
    folder.write("m.onnx", std::fs::read(repository("examples/models/digits.onnx")).unwrap());
    let cases = [
        ("--dim batch=512 --io none", "--type f16"),
        ("--dim batch=64 --set model.micro_batches=8", "--io overlapped"),
        ("--dim batch=16 --ipus 2 --io none", "--micro-batches 4"),
        ("--dim batch=16 --train adam --loss mse --recompute", "leave out `--recompute`"),
    ];
    for (flags, expected) in cases {
        assert_flags(&folder, &format!("model m.onnx --set target.tiles=64 {flags}"), expected);
    }
}
