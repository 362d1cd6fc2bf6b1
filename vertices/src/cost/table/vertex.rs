//! Finds the schedule that a row of a table names.

use isa::{ElementType, Pipeline};

use super::error::TableError;
use super::row::Row;
use crate::cost::amp::amp_shape;
use crate::cost::cast::Cast;
use crate::cost::conv::{ConvMethod, ConvVertex};
use crate::cost::elementwise::{ElementWise, ElementWiseOp};
use crate::cost::fill::Fill;
use crate::cost::reduce::ReduceVertex;
use crate::cost::regions::Regions;
use crate::cost::scaled_add::{ScaledAdd, ScaledAddKind};
use crate::cost::select::Select;
use crate::cost::streaming::Streaming;
use crate::cost::tile::{Schedule, Tile};
use crate::cost::{loop_counter, multi_update, slice};
use crate::formula::{Binary, Reduction, Unary};

#[rustfmt::skip]
const VERTICES: &[&str] = &[
    "unary_1d", "unary_2d", "binary_1d", "binary_2d", "broadcast_scalar_1d", "broadcast_scalar_2d",
    "scaled_add_1d", "scaled_add_2d", "ax_plus_by_1d", "ax_plus_by_2d", "cast_1d", "cast_1d_single", "cast_2d",
    "fill", "fill_2d", "select", "reduce_scalar", "reduce_continuous", "reduce_strided", "multi_update_add",
    "dynamic_slice", "dynamic_update_slice", "for_loop_counter",
];

/// The tables' short names for operations. NumPy's names work too.
#[rustfmt::skip]
const SHORT_NAMES: &[(&str, &str)] = &[
    ("neg", "negative"), ("not", "invert"), ("sub", "subtract"), ("mul", "multiply"), ("div", "divide"),
    ("rem", "fmod"), ("pow", "power"), ("max", "maximum"), ("min", "minimum"), ("and", "bitwise_and"),
    ("or", "bitwise_or"), ("xor", "bitwise_xor"), ("lt", "less"), ("le", "less_equal"), ("gt", "greater"),
    ("ge", "greater_equal"), ("eq", "equal"), ("ne", "not_equal"),
];

type VertexCode<'r> = Box<dyn for<'t> Fn(&Tile<'t>) -> Pipeline<'t> + 'r>;

/// Returns the row's family and cycles.
pub fn price(tile: &Tile, row: &Row) -> Result<(String, u64), TableError> {
    let vertex = row.text("vertex");
    if !VERTICES.contains(&vertex.as_str()) {
        return Err(row.unknown("vertex", &vertex, VERTICES.iter().copied()));
    }
    row.allow_extras(match vertex.as_str() {
        "multi_update_add" => &["offsets", "hits"],
        name if name.starts_with("reduce") => &["outputs"],
        name if name.starts_with("dynamic") => &["slices"],
        _ => &[],
    })?;
    let code = code(&vertex, row)?;
    let fastest = tile.clone().fastest(|tile| Schedule::single(code(tile), "", 0, 0));
    Ok((vertex.clone(), fastest.pipeline.cycles().total()))
}

pub fn price_amp(tile: &Tile, row: &Row) -> Result<(String, u64), TableError> {
    let ([input], [partials]) = (row.types("input_type")?, row.types("partials_type")?);
    if amp_shape(tile.target(), input, partials).is_none() {
        let help = "it takes f16 with f16 or f32 partials, and f32 with f32 partials";
        return Err(row.error(format!("the AMP unit does not take {input} with {partials} partials"), help));
    }
    let (m, k, n) = (row.count("m")?, row.count("k")?, row.count("n")?);
    let amp = ConvVertex { method: ConvMethod::Amp, input, partials, wide_weight_loads: false };
    Ok((
        format!("amp {input} {partials}"),
        tile.clone().fastest(|tile| amp.schedule(tile, [1, m, k, n])).pipeline.cycles().total(),
    ))
}

fn code<'r>(vertex: &'r str, row: &Row) -> Result<VertexCode<'r>, TableError> {
    let lengths = row.counts("regions")?;
    let takes_list = vertex.ends_with("_2d") || vertex == "select";
    if lengths.is_empty() || lengths.len() > 1 && !takes_list {
        let help = if takes_list {
            "list their lengths, such as `128 9`"
        } else {
            "give it one length, such as 128"
        };
        return Err(row.error(format!("`{vertex}` cannot take {} regions", lengths.len()), help));
    }
    let (len, regions) =
        (lengths[0], lengths.iter().map(|&len| Regions::contiguous(len)).collect::<Vec<_>>());
    Ok(match vertex {
        "for_loop_counter" => Box::new(|tile| loop_counter::schedule(tile).pipeline),
        "dynamic_slice" | "dynamic_update_slice" => {
            let ([ty], slices) = (row.types("types")?, row.required_extra("slices")?);
            Box::new(move |tile| slice::run(tile, ty, len, slices))
        }
        "multi_update_add" => {
            let ([ty], offsets) = (row.types("types")?, row.required_extra("offsets")?);
            let hits = row.extra("hits")?.unwrap_or(offsets);
            if hits > offsets {
                return Err(row.error(format!("{hits} hits among {offsets} offsets"), "lower `hits`"));
            }
            Box::new(move |tile| multi_update::run(tile, ty, len, offsets, hits))
        }
        "reduce_scalar" | "reduce_continuous" | "reduce_strided" => {
            let (op, [input, output]) = (row.text("op"), row.types("types")?);
            let kinds = Reduction::ALL.iter().map(|kind| kind.name());
            let kind = Reduction::from_name(&op).ok_or_else(|| row.unknown("op", &op, kinds))?;
            let reduce = ReduceVertex { kind, input, output };
            let outputs = match vertex {
                "reduce_scalar" => row.extra("outputs")?.unwrap_or(1),
                _ => row.required_extra("outputs")?,
            };
            if vertex == "reduce_scalar" && outputs != 1 {
                return Err(row.error("`reduce_scalar` has one output", "use `reduce_continuous`"));
            }
            on_one_worker(move |tile, worker| match vertex {
                "reduce_scalar" => reduce.run_scalar(tile, worker, len),
                "reduce_continuous" => reduce.run_continuous(tile, worker, len, outputs),
                _ => reduce.run_strided(tile, worker, len, outputs),
            })
        }
        "cast_1d_single" => {
            let [from, to] = row.types("types")?;
            on_one_worker(move |tile, worker| Cast::new(from, to).run_single(tile, worker, len))
        }
        "fill_2d" => {
            let [ty] = row.types("types")?;
            on_one_worker(move |tile, worker| Fill(ty).run_list(tile, worker, &regions))
        }
        _ => {
            let family = streaming(vertex, row)?;
            if vertex.ends_with("_1d") {
                Box::new(move |tile| family.run_1d(tile, len).expect("the family has a 1D vertex"))
            } else {
                on_one_worker(move |tile, worker| family.run_2d(tile, worker, &regions))
            }
        }
    })
}

fn on_one_worker<'r>(run: impl Fn(&Tile, &mut Pipeline) + 'r) -> VertexCode<'r> {
    Box::new(move |tile| {
        let mut worker = tile.pipeline();
        run(tile, &mut worker);
        worker
    })
}

fn streaming(vertex: &str, row: &Row) -> Result<Box<dyn Streaming>, TableError> {
    Ok(match vertex.trim_end_matches("_1d").trim_end_matches("_2d") {
        "fill" => Box::new(Fill(row.types::<1>("types")?[0])),
        "select" => Box::new(Select { ty: row.types::<1>("types")?[0], clamp: false }),
        "cast" => Box::new(row.types("types").map(|[from, to]| Cast::new(from, to))?),
        family @ ("scaled_add" | "ax_plus_by") => {
            let kind = match row.text("op").as_str() {
                "" | "add" | "sub" if family == "ax_plus_by" => ScaledAddKind::AxPlusBy,
                "" | "add" => ScaledAddKind::Add,
                "sub" => ScaledAddKind::Subtract,
                op => return Err(row.unknown("op", op, ["add", "sub"].into_iter())),
            };
            Box::new(row.types("types").map(|[x, y, scale]| ScaledAdd { kind, x, y, scale })?)
        }
        family => {
            let [ty] = row.types("types")?;
            Box::new(ElementWise::new(operation(family, ty, row)?, ty, row.flag("in_place")?))
        }
    })
}

fn operation(family: &str, ty: ElementType, row: &Row) -> Result<ElementWiseOp, TableError> {
    let op = row.text("op");
    let name = SHORT_NAMES.iter().find(|(short, _)| *short == op).map_or(op.as_str(), |(_, long)| long);
    let shown =
        |name: &'static str| SHORT_NAMES.iter().find(|(_, long)| *long == name).map_or(name, |pair| pair.0);
    let (operation, accepted) = if family == "unary" {
        let known = Unary::ALL.iter().map(|op| shown(op.name()));
        let op = Unary::from_name(name).ok_or_else(|| row.unknown("op", name, known))?;
        (ElementWiseOp::Unary(op), op.accepts(ty))
    } else {
        let known = Binary::ALL.iter().map(|op| shown(op.name()));
        let op = Binary::from_name(name).ok_or_else(|| row.unknown("op", name, known))?;
        (
            if family == "binary" { ElementWiseOp::Binary(op) } else { ElementWiseOp::Broadcast(op) },
            op.accepts(ty),
        )
    };
    if accepted {
        Ok(operation)
    } else {
        Err(row.error(format!("`{op}` does not take {ty}"), "change `op` or `types`"))
    }
}
