//! What an exchange moves, and how long that takes.

use serde_json::{Value, json};

use crate::support::{summary, total_cycles};

fn timed(tensors: Value, op: Value) -> Value {
    summary(&json!({"tensors": tensors, "program": [op]}), &["--timing-only"])
}

fn on(shape: Value, mapping: Value) -> Value {
    json!({"type": "f32", "shape": shape, "mapping": mapping})
}

fn exchange_cycles(summary: &Value) -> u64 {
    summary["cycles"]["exchange"].as_u64().unwrap()
}

#[test]
fn a_shifted_operand_exchanges_only_what_is_off_its_tile() {
    let grid = on(json!([60, 60]), json!({"grid": [3, 3]}));
    let bytes = |out: &str, expr: String| {
        timed(json!({"u": grid, "v": grid}), json!({"op": "map", "out": out, "expr": expr}))["exchanged_bytes"].as_u64().unwrap()
    };
    assert_eq!(bytes("v", "u + u".into()), 0);
    assert_eq!(bytes("v[:, 1:]", "u[:, :-1] * 2".into()), 2 * 60 * 4);

    // Blocks of 19, 20 and 19 inner points need 21, 22 and 21 along each axis, of which 20 are their own.
    let shifts = [":-2", "1:-1", "2:"];
    let nine: Vec<String> =
        shifts.iter().flat_map(|rows| shifts.map(|columns| format!("u[{rows}, {columns}]"))).collect();
    assert_eq!(bytes("v[1:-1, 1:-1]", nine.join(" + ")), (64 * 64 - 60 * 60) * 4);
}

#[test]
fn a_broadcast_row_is_sent_once_however_the_tiles_cut_it() {
    let tensors = json!({"x": on(json!([300, 1000]), json!({"tiles": [0, 199]})), "row": on(json!([1000]), json!({"tile": 700}))});
    let run = timed(tensors, json!({"op": "map", "out": "x", "expr": "x + row"}));
    assert_eq!(run["exchanged_bytes"], 199 * 4000);
    assert!((1000..1200).contains(&exchange_cycles(&run)), "{}", run["cycles"]);
}

#[test]
fn paired_tiles_take_the_same_data_on_both_lanes() {
    let to = |first: u32, second: u32| {
        let receivers =
            on(json!([2, 10000]), json!({"intervals": [[first, 0, 10000], [second, 10000, 20000]]}));
        let tensors = json!({"x": receivers, "y": on(json!([10000]), json!({"tile": 500}))});
        exchange_cycles(&timed(tensors, json!({"op": "copy", "dst": "x", "src": "y"})))
    };
    assert!((5000..5200).contains(&to(2, 3)) && (10000..10200).contains(&to(3, 4)));
}

#[test]
fn distance_adds_latency() {
    let to = |tile: u32| {
        let tensors =
            json!({"x": on(json!([]), json!({"tile": tile})), "y": on(json!([]), json!({"tile": 0}))});
        total_cycles(&timed(tensors, json!({"op": "copy", "dst": "x", "src": "y"})))
    };
    assert!((1..1472).step_by(97).map(to).max().unwrap() > to(1) + 40);
}

#[test]
fn a_view_costs_its_regions() {
    let local = on(json!([64, 64]), json!({"tile": 0}));
    let add = |operand: &str| {
        let run = timed(
            json!({"x": local, "y": local}),
            json!({"op": "scaled_add", "dst": "x", "src": operand, "scale": 2}),
        );
        assert_eq!(run["exchanged_bytes"], 0);
        total_cycles(&run)
    };
    assert_eq!(add("y"), add("y.reshape(8, 512).T.T.reshape(64, 64)"));
    assert!(add("y") < add("y[::-1]") && add("y[::-1]") < add("y.T"));
}

#[test]
fn a_tensor_like_a_view_needs_no_exchange_to_meet_it() {
    for (view, shape) in
        [("u.T", [90, 60]), ("u[1:-1, 5:]", [58, 85]), ("u.reshape(-1)[::3].reshape(20, 90)", [20, 90])]
    {
        for mapping in [json!("linear"), json!({"grid": [4, 5]})] {
            let tensors =
                json!({"u": on(json!([60, 90]), mapping), "v": on(json!(shape), json!({"like": view}))});
            assert_eq!(
                timed(tensors, json!({"op": "map", "out": "v", "expr": format!("v + {view}")}))["exchanged_bytes"],
                0,
                "{view}"
            );
        }
    }
}

#[test]
fn a_run_time_index_costs_its_worst_case() {
    let row = |table: Value, index: &str| {
        let tensors = json!({"i": {"type": "u32"}, "table": on(json!([8, 512]), table), "x": on(json!([512]), json!({"grid": [4]}))});
        timed(tensors, json!({"op": "copy", "dst": "x", "src": format!("table[{index}]")}))
    };
    let worst =
        (0..8).map(|index| total_cycles(&row(json!({"grid": [8, 1]}), &index.to_string()))).max().unwrap();
    assert!(total_cycles(&row(json!({"grid": [8, 1]}), "i")) > worst);
    assert_eq!(row(json!({"grid": [1, 4]}), "i")["exchanged_bytes"], 3 * 4, "only the index travels");
}

#[test]
fn a_matmul_pays_to_rearrange_operands_that_are_not_auto() {
    let product = |mapping: &str| {
        let matrix = on(json!([512, 512]), json!(mapping));
        timed(
            json!({"a": matrix, "b": matrix, "c": matrix}),
            json!({"op": "matmul", "out": "c", "a": "a", "b": "b", "transpose_b": true}),
        )
    };
    let rearranges = |run: &Value| run["steps"].to_string().contains("matmul/rearrange");
    let (auto, linear) = (product("auto"), product("linear"));
    assert!(!rearranges(&auto) && rearranges(&linear) && total_cycles(&auto) < total_cycles(&linear));
}

#[test]
fn a_map_transposes_with_the_librarys_vertex_and_a_copy_an_element_at_a_time() {
    let square = json!({"type": "f16", "shape": [96, 96], "mapping": {"tile": 0}});
    let for_an_element =
        |op: Value| total_cycles(&timed(json!({"x": square, "y": square}), op)) as f64 / (96.0 * 96.0);
    let copied = for_an_element(json!({"op": "copy", "dst": "x", "src": "y.T"}));
    let added = for_an_element(json!({"op": "map", "out": "x", "expr": "x + y.T"}));
    assert!((21.0..21.1).contains(&copied) && added < 1.5, "{copied} and {added}");
}
