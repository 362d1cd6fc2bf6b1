//! Programs that have no right values, and so stop: stray indices, racing vertices and miscounted gradients.

use ipusim::ElementType::{F32, I32};
use ipusim::{ErrorKind, Graph, Init, Mapping, OutOfRange, RunOptions, Target};
use serde_json::{Value, json};

use crate::support::{assert_close, attempt, summary, total_cycles, values};

fn indexing(op: &Value, index: i64) -> Value {
    let tensors = json!({
        "table": {"type": "f32", "shape": [1, 3], "init": [1, 2, 3]},
        "rows": {"type": "f32", "shape": [1, 2], "init": 10},
        "at": {"type": "i32", "shape": [2], "init": [2, index]},
    });
    json!({"tensors": tensors, "program": [op], "outputs": ["table", "rows"]})
}

#[test]
fn an_index_out_of_range_is_a_fault_unless_the_op_ignores_it() {
    let gather = json!({"op": "gather", "out": "rows", "x": "table", "indices": "at", "axis": 1});
    let scatter = json!({
        "op": "sparse_accumulate", "kind": "add",
        "accum": "table", "update": "rows", "indices": "at", "axis": 1,
    });
    for (op, written, expected) in [(gather, "rows", &[3.0, 0.0][..]), (scatter, "table", &[1.0, 2.0, 13.0])]
    {
        let mut ignoring = op.clone();
        ignoring["out_of_range"] = "ignore".into();
        for index in [3, -1, i32::MIN.into()] {
            attempt(&indexing(&op, index), &[]).fails(3, &[&format!("`at` is {index},"), "out_of_range"]);
            let padded = summary(&indexing(&ignoring, index), &[]);
            assert_eq!(values(&padded, written), expected);
            assert_eq!(total_cycles(&padded), total_cycles(&summary(&indexing(&op, 0), &[])));
        }
    }
}

#[test]
fn the_builder_has_the_same_choice() {
    let gathered = |choice| {
        let mut graph = Graph::new(Target::default());
        let table = graph.add_tensor("table", F32, &[3], Mapping::Tile(0))?;
        let out = graph.add_tensor("out", F32, &[1], Mapping::Tile(0))?;
        let at = graph.add_tensor("at", I32, &[1], Mapping::Tile(0))?;
        [("table", 1.0), ("out", 1.0), ("at", 3.0)]
            .into_iter()
            .try_for_each(|(name, x)| graph.init(name, Init::Constant(x)))?;
        match choice {
            Some(choice) => graph.gather_with(&out, &table, &at, 0, choice)?,
            None => graph.gather(&out, &table, &at, 0)?,
        }
        graph.output("out")?;
        graph.run(&RunOptions::default()).map(|run| run.output("out").unwrap().to_f64())
    };
    assert_eq!(gathered(None).unwrap_err().kind(), ErrorKind::Fault);
    assert_eq!(gathered(Some(OutOfRange::Ignore)).unwrap(), [0.0]);
}

#[test]
fn two_vertices_cannot_write_one_element() {
    let writing = |vertices: Value| {
        let tensors = json!({"grid": {"type": "f32", "shape": [6, 6]}});
        attempt(&json!({"tensors": tensors, "program": [{"op": "execute", "vertices": vertices}]}), &[])
    };
    let vertex = |tile: u32, views: &[&str]| json!({"tile": tile, "cycles": 5, "writes": views});
    for clash in [
        json!([vertex(0, &["grid[2]"]), vertex(1, &["grid[:, 4]"])]),
        json!([vertex(0, &["grid[::2]"]), vertex(0, &["grid[::-1][1]"])]),
        json!([{"tiles": [0, 2], "cycles": 5, "writes": ["grid[0, 0]"]}]),
        json!([{"for": {"k": 4}, "tile": "$k", "cycles": 5, "writes": ["grid[$k:$(k + 2)]"]}]),
    ] {
        writing(clash).fails(2, &["two vertices", "`grid"]);
    }
    writing(json!([vertex(0, &["grid[:, ::2]"]), vertex(1, &["grid.T[1::2]"])])).succeeds();
    writing(json!([vertex(0, &["grid[:3]", "grid[2:4]"]), vertex(1, &["grid[4:]"])])).succeeds();
}

/// `ops` has an `a` for each `optimizer_accumulate`, an `s` for each step, and an `l` to load `w` with 2.
fn training(ops: &str, mut optimizer: Value) -> Value {
    let op = |letter| match letter {
        'a' => json!({"op": "optimizer_accumulate", "optimizer": "opt"}),
        's' => json!({"op": "optimizer_step", "optimizer": "opt"}),
        _ => json!({"op": "fill", "dst": "w", "value": 2}),
    };
    (optimizer["weights"], optimizer["grads"]) = (json!(["w"]), json!(["g"]));
    json!({
        "tensors": {"w": {"type": "f32"}, "g": {"type": "f32", "init": 1}},
        "optimizers": {"opt": optimizer},
        "program": Vec::from_iter(ops.chars().map(op)),
        "outputs": ["w"],
    })
}

#[test]
fn a_step_needs_a_gradient_since_the_last_one() {
    for kind in ["sgd0", "sgd1", "adam"] {
        let program = |ops| training(ops, json!({"kind": kind, "accumulation_steps": 2}));
        attempt(&program("s"), &[]).fails(2, &["no `optimizer_accumulate`"]);
        for ops in ["saa", "aass"] {
            attempt(&program(ops), &[]).fails(3, &["the step has no gradient"]);
        }
    }
}

#[test]
fn a_mean_takes_exactly_its_count_and_a_sum_takes_any() {
    let program =
        |ops, how| training(ops, json!({"kind": "sgd0", "accumulation_steps": 2, "accumulation": how}));
    for ops in ["as", "aaas", "aasas"] {
        attempt(&program(ops, "mean"), &[]).fails(3, &["`accumulation_steps`, which is 2"]);
    }
    for (ops, how, expected) in [("aasaas", "mean", -0.2), ("aaas", "sum", -0.3)] {
        assert_close(&values(&summary(&program(ops, how), &[]), "w"), &[expected], 1e-6);
    }
}

#[test]
fn a_run_that_only_times_counts_the_gradients_too() {
    let settings = json!({"kind": "sgd0", "accumulation_steps": 2, "accumulation": "mean"});
    let timed = |ops| {
        let mut program = training(ops, settings.clone());
        program["program"] = json!([{"op": "repeat", "count": 1e12, "body": program["program"]}]);
        attempt(&program, &["--timing-only"])
    };
    timed("aas").succeeds();
    timed("aasa").fails(3, &["`accumulation_steps`, which is 2"]);
    timed("aass").fails(3, &["since its last step is 0"]);
}

#[test]
fn sgd1_decays_a_weight_that_the_program_loads_as_sgd2_does() {
    for (ops, count, location) in [("lss", 1, "sram"), ("laasaas", 2, "sram"), ("lss", 1, "remote")] {
        let [one, two] = ["sgd1", "sgd2"].map(|kind| {
            let settings = json!({
                "kind": kind, "weight_decay": 0.5, "momentum": 0.9,
                "accumulation_steps": count, "state_location": location,
            });
            values(&summary(&training(ops, settings), &[]), "w")
        });
        assert_close(&one, &two, 1e-6);
    }
}

#[test]
fn every_pattern_of_a_group_must_match() {
    for patterns in [json!(["w", "*.bias"]), json!(["W"])] {
        let optimizer = json!({"kind": "sgd0", "groups": [{"weights": patterns, "weight_decay": 0.1}]});
        attempt(&training("s", optimizer), &[]).fails(2, &["matches no weight"]);
    }
}
