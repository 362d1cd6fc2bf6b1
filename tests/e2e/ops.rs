//! Each op's values against its formula, its shortcuts, and its errors.

use serde_json::{Value, json};

use crate::support::{assert_close, attempt, summary, total_cycles, values};

type Formula<'a> = &'a dyn Fn(f64, f64) -> f64;

const A: [f64; 5] = [1.5, -0.75, 0.0, 2.0, -1.25];
const U: [f64; 5] = [0.5, 1.75, -2.0, 0.25, -0.5];
const TYPES: [(&str, f64); 2] = [("f32", 1e-6), ("f16", 4e-3)];

/// `a` and `u` on different tiles, with the scalars `f` = 0.75 and `r` = 0.5 on two more.
fn program(a: &str, u: &str, op: Value) -> Value {
    json!({
        "tensors": {
            "a": {"type": a, "shape": [5], "init": A, "mapping": {"intervals": [[3, 0, 2], [900, 2, 5]]}},
            "u": {"type": u, "shape": [5], "init": U, "mapping": {"tile": 900}},
            "f": {"type": "f32", "init": 0.75, "mapping": {"tile": 40}},
            "r": {"type": "f32", "init": 0.5},
        },
        "program": [op],
        "outputs": ["a"],
    })
}

fn check(op: &Value, formula: impl Fn(f64, f64) -> f64) {
    let expected: Vec<f64> = A.iter().zip(U).map(|(&a, u)| formula(a, u)).collect();
    for (accum, tolerance) in TYPES {
        for (update, _) in TYPES {
            assert_close(
                &values(&summary(&program(accum, update, op.clone()), &[]), "a"),
                &expected,
                tolerance,
            );
        }
    }
}

fn compute_steps(summary: &Value) -> Vec<&str> {
    let steps = summary["steps"].as_array().unwrap().iter().filter(|step| step["kind"] == "compute");
    steps.map(|step| step["name"].as_str().unwrap()).collect()
}

#[test]
fn accumulate_has_nine_kinds() {
    let f = 0.75;
    let kinds: [(&str, Formula); 9] = [
        ("add", &|a, u| a + u),
        ("dampened_add", &|a, u| a + f * u),
        ("dampened_add_square", &|a, u| a + f * u * u),
        ("decay_add", &|a, u| f * a + u),
        ("decay_add_square", &|a, u| f * a + u * u),
        ("moving_average", &|a, u| f * a + (1.0 - f) * u),
        ("moving_average_square", &|a, u| f * a + (1.0 - f) * u * u),
        ("infinity", &|a, u| (f * a).max(u.abs())),
        ("mean", &|a, u| (f * a + u) / (f + 1.0)),
    ];
    for (kind, formula) in kinds {
        for factor in [json!(f), json!("f")] {
            check(
                &json!({"op": "accumulate", "kind": kind, "accum": "a", "update": "u", "factor": factor}),
                formula,
            );
        }
    }
}

#[test]
fn rescale_accumulate_scales_the_old_state() {
    let kinds: [(&str, Formula); 3] = [
        ("moving_average", &|a, u| 0.375 * a + 0.25 * u),
        ("moving_average_square", &|a, u| 0.375 * a + 0.25 * u * u),
        ("infinity", &|a, u| (0.375 * a).max(u.abs())),
    ];
    for (kind, formula) in kinds {
        for factor in [json!(0.75), json!("f")] {
            let op = json!({"op": "rescale_accumulate", "kind": kind, "accum": "a", "update": "u", "factor": factor, "ratio": "r"});
            check(&op, formula);
        }
    }
}

#[test]
fn sgd1_accl_update_takes_its_shortcuts() {
    let cases = [
        (json!(0), json!(0), 0.0, 0.0, vec!["zero"]),
        (json!(1), json!(0), 1.0, 0.0, vec![]),
        (json!(1), json!(0.5), 1.0, 0.5, vec!["scaled_add"]),
        (json!(0.25), json!(0), 0.25, 0.0, vec!["scale"]),
        (json!("f"), json!("r"), 0.75, 0.5, vec!["scale", "scaled_add"]),
    ];
    for (smm1, swd1, old, new, steps) in cases {
        let op = json!({"op": "sgd1_accl_update", "name": "op", "accl": "a", "weights": "u", "smm1": smm1, "swd1": swd1});
        check(&op, |a, u| old * a + new * u);
        let steps: Vec<String> = steps.iter().map(|step| format!("op/{step}")).collect();
        assert_eq!(compute_steps(&summary(&program("f32", "f32", op), &[])), steps);
    }
}

#[test]
fn an_op_of_several_steps_reads_its_operands_first() {
    let op = json!({"op": "sgd1_accl_update", "accl": "a", "weights": "a", "smm1": 0.5, "swd1": "a[3]"});
    check(&op, |a, _| 0.5 * a + 2.0 * a);
}

#[test]
fn thresholded_relu_cuts_at_alpha_and_lets_nan_through() {
    for (ty, _) in TYPES {
        let vector = |init: Value| json!({"type": ty, "shape": [4], "init": init});
        let run = summary(
            &json!({
                "tensors": {"x": vector(json!([0.5, 0.75, -1, "nan"])), "y": vector(json!(9)), "g": vector(json!(["nan", 2, 3, 4]))},
                "program": [
                    {"op": "thresholded_relu", "x": "x", "out": "y", "alpha": 0.5},
                    {"op": "thresholded_relu_grad", "grad": "g", "x": "x", "out": "g", "alpha": 0.5},
                    {"op": "thresholded_relu", "x": "x"},
                ],
                "outputs": ["x", "y", "g"],
            }),
            &[],
        );
        let text = |name: &str| format!("{:?}", values(&run, name));
        assert_eq!(
            [text("y"), text("g"), text("x")],
            ["[0.0, 0.75, 0.0, NaN]", "[NaN, 2.0, 0.0, 4.0]", "[0.0, 0.0, 0.0, NaN]"]
        );
    }
}

fn increment(ty: &str, init: Value, increment: f64, modulus: f64) -> Value {
    let op = json!({"op": "increment_mod", "x": "x", "increment": increment, "modulus": modulus});
    json!({"tensors": {"x": {"type": ty, "shape": [2], "init": init}}, "program": [op], "outputs": ["x"]})
}

#[test]
fn increment_mod_wraps_in_its_type_and_keeps_the_sign() {
    let cases = [
        ("u8", json!([255, 5]), [1.0, 0.0]),
        ("u16", json!([65535, 5]), [1.0, 0.0]),
        ("u32", json!([u32::MAX, 5]), [1.0, 0.0]),
        ("i8", json!([127, -12]), [-127.0 % 7.0, -3.0]),
        ("i16", json!([32767, -12]), [-32767.0 % 7.0, -3.0]),
        ("i32", json!([i32::MAX, -12]), [-2_147_483_647.0 % 7.0, -3.0]),
        ("f16", json!([6.5, -12]), [1.5, -3.0]),
        ("f32", json!([6.5, -12]), [1.5, -3.0]),
    ];
    for (ty, init, expected) in cases {
        assert_eq!(values(&summary(&increment(ty, init, 2.0, 7.0), &[]), "x"), expected, "{ty}");
    }
}

#[test]
fn increment_mod_needs_a_modulus_and_masks_by_powers_of_two() {
    attempt(&increment("u8", json!(4), 1.0, 0.0), &[]).fails(2, &["modulus"]);

    let cycles = |modulus: f64| total_cycles(&summary(&increment("u32", json!(4), 1.0, modulus), &[]));
    assert!(2 * cycles(8.0) < cycles(7.0));
}

fn mapped(expr: &str, out: &str) -> Value {
    json!({
        "tensors": {
            "y": {"type": out, "shape": [2, 2]},
            "x": {"type": "f32", "shape": [2, 2], "init": [1, 2, 3, 4]},
            "h": {"type": "f16", "shape": [2, 2], "init": 2},
            "k": {"type": "u8", "shape": [2, 2], "init": [0, 1, 7, 200]},
            "s": {"type": "f32", "init": 0.5},
        },
        "program": [{"op": "map", "out": "y", "expr": expr}],
        "outputs": ["y"],
    })
}

#[test]
fn a_number_takes_the_type_of_the_tensor_that_it_meets() {
    let cases = [
        ("k * 2", "i32", [0.0, 2.0, 14.0, 144.0]),
        ("k + 7 / 2", "u8", [3.0, 4.0, 10.0, 203.0]),
        ("x + 7 / 2", "f32", [4.5, 5.5, 6.5, 7.5]),
        ("h * s", "f32", [1.0; 4]),
        ("where(k, 0.5, 2)", "f16", [2.0, 0.5, 0.5, 0.5]),
        ("k > 1 and x", "bool", [0.0, 0.0, 1.0, 1.0]),
        ("2.75", "i32", [2.0; 4]),
        ("x ** 2 * 1 + 0", "f32", [1.0, 4.0, 9.0, 16.0]),
    ];
    for (expr, out, expected) in cases {
        assert_eq!(values(&summary(&mapped(expr, out), &[]), "y"), expected, "{expr}");
    }
    for (expr, mention) in
        [("k * 0.5", "0.5"), ("k > 300", "300"), ("x + h", "f16"), ("sqrt(k)", "sqrt"), ("x & 1", "f32")]
    {
        attempt(&mapped(expr, "f32"), &[]).fails(2, &[mention]);
    }
}

#[test]
fn an_expression_is_chained_where_poplibs_cannot_fuse_it() {
    let steps = |expr: &str| compute_steps(&summary(&mapped(expr, "f32"), &[])).join(" ");
    assert_eq!(steps("x * s + x"), "map");
    assert_eq!(steps("x * s + x[0]"), "map/multiply map");
    assert_eq!(steps("f32(k) + x"), "map/cast map");
}

#[test]
fn an_op_on_no_elements_does_nothing() {
    let run = summary(
        &json!({
            "tensors": {"e": {"type": "f32", "shape": [0, 3]}, "x": {"type": "f32", "shape": [3], "init": 1}},
            "program": [
                {"op": "map", "out": "e", "expr": "e + x"},
                {"op": "copy", "dst": "x[2:2]", "src": "x[:0]"},
                {"op": "scaled_add", "dst": "e", "src": "e", "scale": "x[0]"},
                {"op": "reduce", "out": "e[:, 0]", "x": "e", "kind": "max", "axes": [1]},
                {"op": "matmul", "out": "e[:, :1]", "a": "e", "b": "x[:, None]"},
                {"op": "all_reduce", "x": "e", "kind": "sum"},
            ],
            "outputs": ["e", "x"],
        }),
        &[],
    );
    assert_eq!((total_cycles(&run), values(&run, "e"), values(&run, "x")), (0, vec![], vec![1.0; 3]));
}
