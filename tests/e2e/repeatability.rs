//! The same bytes on any number of threads, on the portable and SIMD paths, tile by tile or on whole arrays, and under any mapping.

use serde_json::{Value, json};

use crate::support::Folder;

fn outputs(program: &Value, flags: &[&str]) -> (String, Vec<u8>) {
    let folder = Folder::new();
    folder.write_program("p.json", program);
    let run = folder
        .ipusim(&[&["run", "p.json", "--json", "--output", "out.safetensors"], flags].concat())
        .succeeds();
    (run.stdout, folder.read("out.safetensors"))
}

fn noise(ty: &str, shape: [u32; 2], seed: u32, mapping: &Value) -> Value {
    json!({"type": ty, "shape": shape, "init": {"normal": {"std": 1, "seed": seed}}, "mapping": mapping})
}

#[test]
fn threads_and_simd_change_no_bit() {
    let linear = json!("linear");
    for ty in ["f32", "f16"] {
        let program = json!({
            "float": {"stochastic_rounding": true},
            "tensors": {
                "x": noise(ty, [700, 601], 1, &linear), "y": noise(ty, [700, 601], 2, &linear),
                "w": noise(ty, [601, 33], 3, &linear), "z": noise(ty, [700, 33], 4, &linear), "sums": noise(ty, [1, 601], 5, &linear),
            },
            "program": [{"op": "repeat", "count": 2, "body": [
                {"op": "map", "out": "x", "expr": "gelu(x) * exp(-y * y) + tanh(y) / 3"},
                {"op": "map", "out": "y[1:]", "expr": "y[:-1] * 0.7 + sin(x[1:])"},
                {"op": "reduce", "out": "sums", "x": "x", "kind": "square_sum", "axes": [0]},
                {"op": "matmul", "out": "z", "a": "x", "b": "w", "partials": ty},
                {"op": "map", "out": "z", "expr": "log(z)"},
            ]}],
            "outputs": ["x", "y", "z", "sums"],
        });
        let reference = outputs(&program, &["--threads", "1"]);
        assert!(reference == outputs(&program, &["--threads", "5"]), "{ty} on five threads");
        assert!(reference == outputs(&program, &["--portable"]), "{ty} on the portable path");
        assert!(reference == outputs(&program, &["--tile-by-tile"]), "{ty} tile by tile");
        assert_eq!(reference == outputs(&program, &["--seed", "9"]), ty == "f32");
    }
}

#[test]
fn stochastic_rounding_does_not_depend_on_the_mapping() {
    let run = |x: Value, y: Value| {
        let program = json!({
            "float": {"stochastic_rounding": true},
            "tensors": {"x": noise("f16", [50, 70], 1, &x), "y": noise("f16", [50, 70], 2, &y), "top": {"type": "f16"}},
            "program": [{"op": "repeat", "count": 3, "body": [
                {"op": "reduce", "out": "top", "x": "y", "kind": "max"},
                {"op": "map", "out": "x", "expr": "x * 0.9 + y"},
            ]}],
            "outputs": ["x"],
        });
        outputs(&program, &[]).1
    };
    let (linear, grid) = (json!("linear"), json!({"grid": [3, 4]}));
    let reference = run(linear.clone(), json!({"tile": 0}));
    assert!(reference == run(linear.clone(), linear.clone()));
    assert!(reference == run(grid.clone(), grid.clone()) && reference == run(linear, grid));
}
