//! A constant may round, but may not overflow, wrap or become 0. What the chip itself does is reported.

use ipusim::ElementType::{F16, U8};
use ipusim::{ErrorKind, Expr, Graph, Mapping, Target};
use serde_json::{Value, json};

use crate::support::{assert_close, attempt, summary, values};

/// One op on `x`, which is two elements of this type and value.
fn on_x(ty: &str, init: f64, op: Value) -> Value {
    json!({"tensors": {"x": {"type": ty, "shape": [2], "init": init}}, "program": [op], "outputs": ["x"]})
}

fn map(expr: &str) -> Value {
    json!({"op": "map", "name": "work", "out": "x", "expr": expr})
}

/// One step of an optimizer on `w`, which is `f16` and starts at 1.
fn half_step(gradient: f64, mut optimizer: Value) -> Value {
    (optimizer["weights"], optimizer["grads"]) = (json!(["w"]), json!(["g"]));
    json!({
        "tensors": {
            "w": {"type": "f16", "shape": [4], "init": 1},
            "g": {"type": "f16", "shape": [4], "init": gradient},
        },
        "optimizers": {"opt": optimizer},
        "program": [{"op": "optimizer_step", "optimizer": "opt"}],
        "outputs": ["w"],
    })
}

#[track_caller]
fn warning(summary: &Value, code: &str) -> String {
    let found = summary["warnings"].as_array().unwrap().iter().find(|warning| warning["code"] == code);
    found.unwrap_or_else(|| panic!("no `{code}` in {}", summary["warnings"]))["message"].to_string()
}

#[test]
fn one_that_its_type_cannot_hold_is_refused() {
    let increment =
        |by: f64, modulus: f64| json!({"op": "increment_mod", "x": "x", "increment": by, "modulus": modulus});
    for (ty, op, mention) in [
        ("f16", map("x * 70000"), "too large for f16"),
        ("f16", map("x + 1e-9"), "would become 0 in f16"),
        ("f16", map("x * (300 * 300)"), "too large for f16"),
        ("f16", map("where(x > 0, x, -1e9)"), "too large for f16"),
        ("f16", map("clip(x, 1e-12, 1)"), "would become 0"),
        ("f16", map("x < 1e5"), "too large for f16"),
        ("f32", map("x * 1e39"), "f32 cannot hold"),
        ("f32", map("x + 1e-50"), "would become 0 in f32"),
        ("u8", map("x * 257"), "u8 cannot hold"),
        ("i8", map("x + 200"), "i8 cannot hold"),
        ("f16", json!({"op": "fill", "dst": "x", "value": 1e5}), "too large for f16"),
        ("f16", json!({"op": "thresholded_relu", "x": "x", "alpha": 1e-9}), "`alpha`"),
        ("u8", increment(1.0, 300.0), "`modulus`"),
        ("i16", increment(40_000.0, 7.0), "`increment`"),
        ("i32", increment(0.5, 7.0), "`increment`"),
    ] {
        attempt(&on_x(ty, 1.0, op), &[]).fails(2, &[mention]);
    }
}

#[test]
fn one_that_rounds_or_is_kept_in_f32_gives_the_right_value() {
    let scaled_add = |scale: f64| json!({"op": "scaled_add", "dst": "x", "src": "x", "scale": scale});
    let least = 2f64.powi(-24);
    for (ty, init, op, expected) in [
        ("f16", 0.0, map("x + 5e-8"), least),
        ("f16", 1.0, map("x * 65519"), 65504.0),
        ("f16", 35008.0, map("f32(x) / 70016"), 0.5),
        ("f16", 0.125, scaled_add(131_071.0), 16384.0),
        ("u8", 5.0, map("x + -1"), 4.0),
        ("u8", 7.0, map("x & -2"), 6.0),
        ("u8", 0.0, map("x + u8(258)"), 2.0),
    ] {
        assert_eq!(values(&summary(&on_x(ty, init, op.clone()), &[]), "x"), [expected; 2], "{op}");
    }
}

#[test]
fn a_tensors_elements_may_round_to_zero() {
    let tensors = json!({"x": {"type": "f16", "shape": [2], "init": [1e-9, 1]}});
    let program = json!({"tensors": tensors, "program": [], "outputs": ["x"]});
    assert_eq!(values(&summary(&program, &[]), "x"), [0.0, 1.0]);
}

#[test]
fn the_builder_refuses_the_same() {
    let mut graph = Graph::new(Target::default());
    let x = graph.add_tensor("x", F16, &[2], Mapping::Tile(0)).unwrap();
    let n = graph.add_tensor("n", U8, &[], Mapping::Tile(0)).unwrap();
    for refusal in [graph.map(&x, Expr::from(&x) / 70000.0), graph.fill(&x, 1e-9), graph.fill(&n, 256.0)] {
        assert_eq!(refusal.unwrap_err().kind(), ErrorKind::Invalid);
    }
}

#[test]
fn an_eps_that_f16_state_would_lose_is_refused() {
    for kind in ["adam", "adamax", "lamb", "adagrad", "rmsprop", "centered_rmsprop", "adadelta"] {
        let program = half_step(0.0, json!({"kind": kind, "eps": 1e-9}));
        attempt(&program, &["--set", "opt.state_type=f16"]).fails(2, &["`eps`", "state_type"]);
        assert_eq!(values(&summary(&program, &[]), "w"), [1.0; 4], "{kind}");
    }
}

#[test]
fn computed_factors_keep_their_range_against_f16() {
    // The gradient's norm is 120,000, so the factor that clips it is below the least `f16`.
    let clipped = half_step(60_000.0, json!({"kind": "sgd0", "learning_rate": 1000, "clip_norm": 0.001}));
    assert_close(&values(&summary(&clipped, &[]), "w"), &[0.5; 4], 1e-3);
    let scaled = json!({"kind": "sgd2", "learning_rate": 1024, "loss_scaling": 1 << 26, "momentum": 0.5});
    assert_close(&values(&summary(&half_step(32768.0, scaled), &[]), "w"), &[0.5; 4], 1e-3);
}

#[test]
fn an_overflow_is_given_and_its_first_step_is_named() {
    let program =
        on_x("f16", 1.0, json!({"op": "repeat", "name": "grow", "count": 9, "body": [map("x * 16")]}));
    let saturated = summary(&program, &[]);
    assert_eq!(values(&saturated, "x"), [65504.0; 2]);
    assert!(warning(&saturated, "overflow").contains("`grow/work`, in execution 4 "));

    let spoilt = summary(&program, &["--set", "float.half_overflow=nan"]);
    assert!(values(&spoilt, "x")[0].is_nan());
    assert!(warning(&spoilt, "not_finite").contains("execution 4 "), "{}", spoilt["warnings"]);
}

#[test]
fn the_step_at_which_an_output_stops_being_finite_is_named() {
    let body = [map("x * 1e10"), json!({"op": "map", "name": "later", "out": "x", "expr": "x + 1"})];
    let result = summary(&on_x("f32", 1.0, json!({"op": "repeat", "count": 9, "body": body})), &[]);
    let message = warning(&result, "not_finite");
    assert!(message.contains("work") && message.contains("execution 4 "), "{message}");
    assert_eq!(summary(&on_x("f32", 1.0, map("x * 1e10")), &[])["warnings"], json!([]));
}

/// One op that folds `u` into `a`. `f` is an `f32` scalar, and `i` is the index 0.
fn folding(ty: &str, a: Value, u: Value, f: f64, mut op: Value) -> Value {
    (op["name"], op["accum"], op["update"]) = ("fold".into(), "a".into(), "u".into());
    let row = |init: Value| json!({"type": ty, "shape": [1, 3], "init": init});
    let (f, i) = (json!({"type": "f32", "init": f}), json!({"type": "u32", "shape": [1]}));
    json!({"tensors": {"a": row(a), "u": row(u), "f": f, "i": i}, "program": [op], "outputs": ["a"]})
}

#[test]
fn moving_average_square_alone_narrows_its_tensor_factor_first() {
    let run = |kind: &str, f: f64| {
        let op = json!({"op": "accumulate", "kind": kind, "factor": "f"});
        summary(&folding("f16", 0.into(), 32.into(), f, op), &[])
    };
    let (coarse, stuck) = (run("moving_average_square", 0.999), run("moving_average_square", 0.9999));
    assert_eq!((values(&coarse, "a"), &coarse["warnings"]), (vec![1.0; 3], &json!([])));
    assert_eq!(values(&stuck, "a"), [0.0; 3]);
    assert!(warning(&stuck, "scalar_rounded").contains("`fold"));
    assert_close(&values(&run("moving_average", 0.9999), "a"), &[0.0032; 3], 1e-5);
}

#[test]
fn a_sparse_accumulation_stores_its_constant_in_the_accumulators_type() {
    let program = |factor: f64| {
        let op = json!({"op": "sparse_accumulate", "kind": "dampened_add", "indices": "i", "factor": factor});
        folding("f16", (-100).into(), 1000.into(), 0.0, op)
    };
    // The nearest `f16` to 0.1 is 819/8192.
    assert_eq!(values(&summary(&program(0.1), &[]), "a"), [-100.0 + 1000.0 * 819.0 / 8192.0; 3]);
    assert!(warning(&summary(&program(0.9999), &[]), "factor_rounded").contains("fold"));
    attempt(&program(1e-9), &[]).fails(2, &["`factor`", "would become 0 in f16"]);
    attempt(&program(1e5), &[]).fails(2, &["`factor`", "too large for f16"]);
}

#[test]
fn only_accumulate_of_kind_infinity_drops_a_nan() {
    for ty in ["f32", "f16"] {
        let program = |op| folding(ty, json!([2, "nan", "nan"]), json!(["nan", -3, "nan"]), 1.0, op);
        let mut program = program(json!({"op": "accumulate", "kind": "infinity", "factor": 0.5}));
        let got = values(&summary(&program, &[]), "a");
        assert!(got[..2] == [1.0, 3.0] && got[2].is_nan(), "{got:?}");

        let mut rescale = program["program"][0].clone();
        (rescale["op"], rescale["ratio"]) = ("rescale_accumulate".into(), "f".into());
        for op in [rescale, json!({"op": "map", "out": "a", "expr": "maximum(0.5 * a, abs(u))"})] {
            program["program"][0] = op;
            assert!(values(&summary(&program, &[]), "a").iter().all(|value| value.is_nan()));
        }
    }
}

#[test]
fn adamw_adds_its_decay_in_the_weights_type() {
    // The ratio 1 / (1 + eps) rounds to 1 in `f16`, and the decay is just over half the step from there to
    // the next number. Summed in `f32` they would give 1, and leave the weights at 0.
    let optimizer = json!({"kind": "adam", "learning_rate": 1, "eps": 1e-4, "weight_decay": 5e-4});
    let program = half_step(1.0, optimizer);
    assert_eq!(values(&summary(&program, &[]), "w"), [-1.0 / 1024.0; 4]);
    attempt(&program, &["--set", "opt.weight_decay=1e-9"])
        .fails(2, &["`weight_decay`", "the weights at f32"]);
}

#[test]
fn a_decay_factor_that_rounds_to_one_is_given_and_named() {
    let result = summary(&half_step(0.0, json!({"kind": "sgd0", "weight_decay": 0.001})), &[]);
    assert_eq!(values(&result, "w"), [1.0; 4]);
    assert!(warning(&result, "factor_rounded").contains("decay"), "{}", result["warnings"]);

    let mut program = on_x("f16", 1.0, map("x * kept"));
    program["tensors"]["kept"] = json!({"type": "f32", "init": 0.9999});
    assert!(warning(&summary(&program, &[]), "scalar_rounded").contains("`work"));
}
