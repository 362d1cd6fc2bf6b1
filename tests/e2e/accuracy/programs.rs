//! The program that rebuilds each published figure.

use serde_json::{Value, json};

use super::Row;

pub struct Rebuilt {
    pub section: &'static str,
    pub role: Role,
    pub program: Value,
    pub reading: Reading,
    /// The operations or bytes that a published rate counts.
    pub amount: f64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// A parameter or a listing was set from it.
    Calibration,
    /// It helped to choose between forms of the model.
    Choice,
    Check,
    Bound,
}

/// The part of a run that the figure covers.
pub enum Reading {
    Total,
    WithoutSyncs,
    Exchange,
    Multiply,
}

/// Or else, why no program can.
pub fn rebuild(row: &Row) -> Result<Rebuilt, &'static str> {
    let id = row.id.as_str();
    let sizes: Vec<u64> = id.split(['_', 'x']).filter_map(|word| word.parse().ok()).collect();
    let ty = if id.contains("f32") { "f32" } else { "f16" };
    let found = library(id, &sizes).or_else(|| kernel(id, &sizes)).or_else(|| exchange(id));
    let found = found.or_else(|| whole_chip_matmul(id, ty, &sizes)).or_else(|| model_reduce(row));
    let found = found.or_else(|| attention(id));
    let mut rebuilt = found.ok_or_else(|| match id {
        "conv_step_f8_qkv" => "There is no `f8` type",
        "broadcast_16_ipus" | "link_direct" | "link_board" | "link_indirect" => {
            "Replicas only reduce over a ring, and send no single message. `link_direct` sets `link_latency_ns`"
        }
        _ if id.starts_with("matvec") => "An IPUModel run with its own vertex costs and no sync delay",
        _ => panic!("`{id}` has neither a program nor a reason to have none"),
    })?;
    rebuilt.program["target"]["base"] = match row.target.as_str() {
        "GC2" | "IPUModel Mk1" => "gc2",
        "C600" => "c600",
        chip if chip.starts_with("Bow") => "bow",
        _ => "gc200",
    }
    .into();
    Ok(rebuilt)
}

fn library(id: &str, sizes: &[u64]) -> Option<Rebuilt> {
    let copy = |len| copy(spread("f32", len, 1), spread("f32", len, 1), "y");
    let (role, program) = match id {
        "counter_overhead" => (Role::Calibration, copy(1)),
        "copy_call" => (Role::Calibration, copy(4)),
        "copy_8k" => (Role::Check, copy(2048)),
        _ if id.starts_with("add_f32") => {
            let tensor =
                spread("f32", sizes[0], id.rsplit_once("_t").map_or(3, |(_, tiles)| tiles.parse().unwrap()));
            let add = json!({"op": "map", "out": "z", "expr": "x + y"});
            (Role::Calibration, json!({"tensors": {"x": tensor, "y": tensor, "z": tensor}, "program": [add]}))
        }
        _ if id.starts_with("scaled_add") => {
            let tensor = spread("f32", sizes[0], 1);
            let add = json!({"op": "scaled_add", "dst": "x", "src": "y", "scale": 0.5});
            (Role::Calibration, json!({"tensors": {"x": tensor, "y": tensor}, "program": [add]}))
        }
        _ if id.starts_with("amp_f16") => {
            let mut program = matmul("f16", "f16", &[], [sizes[0], 16, 16]);
            program["target"] = json!({"tiles": 1});
            (Role::Check, program)
        }
        _ => return None,
    };
    Some(rebuilt("library", role, program))
}

/// Hand-written kernels, as listings that follow their descriptions.
fn kernel(id: &str, sizes: &[u64]) -> Option<Rebuilt> {
    let (role, listing) = match (id, sizes) {
        _ if id.starts_with("stream_") => return Some(stream(id)),
        ("rotation2d_512", [n]) => {
            (Role::Check, format!("split {} {{ load; load | fmac; store | fmac; store }}", n / 2))
        }
        (_, [n]) if id.starts_with("add_f16") => {
            (Role::Check, format!("split {} {{ 2 * load; fadd; store }}", n / 4))
        }
        (_, [n]) if id.starts_with("gelu") => {
            (Role::Check, format!("split {} {{ load; 8 * fmul; 2 * htanh; store }}", n / 4))
        }
        // The nine slots for each eight outputs are from the source's own formula.
        (_, [vectors, n]) if id.starts_with("reduce_f16") => (
            Role::Calibration,
            format!("split {} {{ 5 * alu; rpt {vectors} {{ 2 * load | fadd }}; 2 * store }}", n / 8),
        ),
        // Each block of weights is handled as the library's vertex handles it.
        (_, [m, k, n]) if id.starts_with("tile_gemm") => {
            let blocks = k / if id.contains("f8") { 32 } else { 16 } * (n / 16);
            let pass =
                format!("18 * sup_alu; 64 * sup_weights; 18 * alu; split {m} {{ 4 * load_store | amp }}");
            (Role::Check, format!("loop {blocks} {{ {pass} }}"))
        }
        _ => return None,
    };
    Some(rebuilt("kernels", role, json!({"program": [execute(1, &listing)]})))
}

/// The host timed these, so each ends with a word sent to it.
fn stream(id: &str) -> Rebuilt {
    const ARRAY_BYTES: u64 = 64_700_000;
    const TILES: u64 = 1216;
    let (arrays, body) = match id {
        "stream_copy" => (2, "load; store"),
        "stream_mul" => (2, "load; fmul; store"),
        "stream_add" => (3, "2 * load; fadd; store"),
        "stream_triad" => (3, "load; load | fmul; fadd; store"),
        _ => (2, "2 * load; fmul; fadd"),
    };
    let mut ops = vec![execute(TILES, &format!("split {} {{ {body} }}", ARRAY_BYTES / 4 / TILES))];
    ops.extend((id == "stream_dot").then(|| json!({"op": "reduce", "out": "y", "x": "sums", "kind": "sum"})));
    ops.push(json!({"op": "copy", "dst": "x", "src": "y"}));
    let tensors = json!({"x": {"type": "f32", "mapping": "host"}, "y": {"type": "f32"}, "sums": spread("f32", 6, TILES)});
    let program = json!({"tensors": tensors, "program": ops});
    Rebuilt { amount: (arrays * ARRAY_BYTES) as f64, ..rebuilt("kernels", Role::Check, program) }
}

fn exchange(id: &str) -> Option<Rebuilt> {
    let on = |tile: u64, len: u64| json!({"type": "f32", "shape": [len], "mapping": {"tile": tile}});
    let word = |to| copy(on(to, 1), on(0, 1), "y");
    let chip = |per_tile| spread("f32", per_tile, 1216);
    let all_to_all = |tiles: u64| {
        let square = json!({"type": "f32", "shape": [tiles, tiles], "mapping": {"grid": [tiles, 1]}});
        copy(square.clone(), square, "y.T")
    };
    let sum = |per_tile| {
        let ops = [json!({"op": "reduce", "out": "y", "x": "x", "kind": "sum"})];
        json!({"tensors": {"x": chip(per_tile), "y": {"type": "f32"}}, "program": ops})
    };
    let (role, program) = match id {
        "wire_column_min" => (Role::Calibration, word(1)),
        "wire_column_max" => (Role::Calibration, word(1152)),
        "wire_worst" => (Role::Calibration, word(1215)),
        "p2p_idle" => (Role::Calibration, word(300)),
        "p2p_loaded" => (Role::Check, copy(chip(1), chip(1), "y[::-1]")),
        "broadcast_16" => (Role::Check, copy(spread("f32", 1, 16), on(0, 1), "y")),
        "broadcast_chip" => (Role::Check, copy(chip(1), on(0, 1), "y")),
        "gather_chip" => (Role::Calibration, copy(on(0, 1216), chip(1), "y")),
        "all_to_all_2" => (Role::Check, all_to_all(2)),
        "all_to_all_608" => (Role::Check, all_to_all(608)),
        "reduce_1216" => (Role::Check, sum(1)),
        "reduce_19456" => (Role::Check, sum(16)),
        "reduce_16_ipus" => {
            let mut program = sum(1);
            program["replicas"] = 16.into();
            program["program"].as_array_mut()?.push(json!({"op": "all_reduce", "x": "y", "kind": "sum"}));
            (Role::Check, program)
        }
        "host_latency" => (Role::Calibration, copy(on(0, 1), json!({"type": "f32", "mapping": "host"}), "y")),
        _ if id.starts_with("exchange_overhead") => (Role::Bound, json!({"program": [{"op": "sync"}]})),
        _ => return None,
    };
    let reading = if id.starts_with("wire") { Reading::Exchange } else { Reading::Total };
    Some(Rebuilt { reading, ..rebuilt("exchange", role, program) })
}

fn whole_chip_matmul(id: &str, ty: &str, sizes: &[u64]) -> Option<Rebuilt> {
    let multiply_alone = |batch, shape| Rebuilt {
        reading: Reading::Multiply,
        ..rebuilt("multiply", Role::Check, matmul(ty, ty, batch, shape))
    };
    let then = |mut program: Value, op: Value| {
        program["program"].as_array_mut().unwrap().push(op);
        program
    };
    let whole = match (id, sizes) {
        ("conv_step_f16_qkv", _) => return Some(multiply_alone(&[], [729, 1152, 3456])),
        ("conv_step_f16_proj", _) => return Some(multiply_alone(&[], [729, 1152, 1152])),
        ("conv_step_f16_up", _) => return Some(multiply_alone(&[], [729, 1152, 4304])),
        ("conv_step_f16_qk", _) => return Some(multiply_alone(&[16], [729, 72, 729])),
        ("conv_step_f16_pv", _) => return Some(multiply_alone(&[16], [729, 729, 72])),
        ("conv_step_f16_down", _) => return Some(multiply_alone(&[], [729, 4304, 1152])),
        (_, &[m, k, n]) if id.starts_with("matmul_loop") => {
            let feed_back = json!({"op": "copy", "dst": "b", "src": "c"});
            rebuilt("matmul_loop", Role::Check, then(matmul(ty, ty, &[], [m, k, n]), feed_back))
        }
        // The benchmark adds up a profile's compute and exchange.
        (_, &[m, k, n]) if id.starts_with("matmul") => Rebuilt {
            reading: Reading::WithoutSyncs,
            ..rebuilt("matmul", Role::Choice, matmul(ty, ty, &[], [m, k, n]))
        },
        (_, &[_, m, k, n]) if id.starts_with("gemm") => {
            let mut program = matmul(ty, "f32", &[], [m, k, n]);
            program["tensors"]["sum"] = program["tensors"]["c"].clone();
            let add = json!({"op": "scaled_add", "dst": "sum", "src": "c", "scale": 1});
            rebuilt("model_matmul", Role::Check, then(program, add))
        }
        _ => return None,
    };
    Some(Rebuilt { amount: 2.0 * sizes.iter().product::<u64>() as f64, ..whole })
}

fn attention(id: &str) -> Option<Rebuilt> {
    let scores =
        |shape: &[u64], grid: &[u64]| json!({"type": "f16", "shape": shape, "mapping": {"grid": grid}});
    let (role, program) = match id {
        "attention_softmax" => {
            let rows = scores(&[16 * 729, 736], &[1458, 1]);
            (Role::Check, json!({"tensors": {"x": rows}, "program": [{"op": "softmax", "x": "x"}]}))
        }
        // As poplin leaves them, a tile has half the keys for 16 queries, which lie innermost.
        "attention_gather" => {
            let (rows, by_keys) =
                (scores(&[16, 736, 729], &[16, 92, 1]), scores(&[16, 729, 736], &[16, 2, 46]));
            (Role::Calibration, copy(rows, by_keys, "y.transpose(0, 2, 1)"))
        }
        _ => return None,
    };
    Some(Rebuilt { reading: Reading::WithoutSyncs, ..rebuilt("attention", role, program) })
}

/// Reads a setup such as `popops reduce: sum of f16 [4,6272,8] over dim 1, 1200 tiles; ...`.
fn model_reduce(row: &Row) -> Option<Rebuilt> {
    let (kind, rest) = row.setup.strip_prefix("popops reduce: ")?.split_once(" of f16 [")?;
    let (shape, rest) = rest.split_once("] over dim")?;
    let (axes, tiles) = rest.trim_start_matches(['s', ' ']).split_once(", ")?;
    let numbers = |text: &str| text.split(',').map(|number| number.parse().unwrap()).collect::<Vec<usize>>();
    let (shape, axes) = (numbers(shape), numbers(axes));
    let kept: Vec<usize> =
        (0..shape.len()).filter(|axis| !axes.contains(axis)).map(|axis| shape[axis]).collect();
    let kind = if kind == "sum of squares" { "square_sum" } else { kind };
    let program = json!({
        "target": {"tiles": tiles.split(' ').next()?.parse().unwrap_or(1472)},
        "tensors": {"x": {"type": "f16", "shape": shape}, "y": {"type": "f16", "shape": kept, "mapping": "auto"}},
        "program": [{"op": "reduce", "out": "y", "x": "x", "kind": kind, "axes": axes}],
    });
    Some(rebuilt("model_reduce", Role::Choice, program))
}

fn rebuilt(section: &'static str, role: Role, program: Value) -> Rebuilt {
    Rebuilt { section, role, program, reading: Reading::Total, amount: 0.0 }
}

fn spread(ty: &str, per_tile: u64, tiles: u64) -> Value {
    json!({"type": ty, "shape": [per_tile * tiles], "mapping": {"grid": [tiles]}})
}

fn copy(x: Value, y: Value, source: &str) -> Value {
    json!({"tensors": {"x": x, "y": y}, "program": [{"op": "copy", "dst": "x", "src": source}]})
}

/// Every listing gets the 32 slots of set-up that `copy_call` leaves after the launch.
fn execute(tiles: u64, listing: &str) -> Value {
    json!({"op": "execute", "vertices": [{"tiles": [0, tiles], "kernel": format!("31 * alu; {listing}")}]})
}

fn matmul(ty: &str, partials: &str, batch: &[u64], [m, k, n]: [u64; 3]) -> Value {
    let matrix =
        |rows, columns| json!({"type": ty, "shape": ([batch, &[rows, columns]].concat()), "mapping": "auto"});
    json!({
        "tensors": {"a": matrix(m, k), "b": matrix(k, n), "c": matrix(m, n)},
        "program": [{"op": "matmul", "out": "c", "a": "a", "b": "b", "partials": partials}],
    })
}
