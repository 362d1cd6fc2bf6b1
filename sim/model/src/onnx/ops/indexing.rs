//! The ops that choose elements by index or by position.

use super::table::OpTable;
use super::table::Translation::One;
use crate::error::{ModelError, Result, ensure};
use crate::ir::Function::{Equal, GreaterEqual, Less, LessEqual};
use crate::ir::{DataType, Expression, Op, Term, ValueId, from_either_end};
use crate::onnx::context::{Context, axes_among, count};

pub(super) const OPS: OpTable = &[
    ("Gather", One(gather)),
    ("GatherElements", One(gather_elements)),
    ("GatherND", One(gather_nd)),
    ("OneHot", One(one_hot)),
    ("Trilu", One(trilu)),
];

/// An index counts from the end if it is negative.
fn from_start(index: Expression, extent: usize) -> Expression {
    index.clone().binary(Less, 0.0).select(index.clone() + extent as f64, index)
}

/// The indices, in the one type that the rest works in.
fn indices(cx: &mut Context, position: usize) -> Result<ValueId> {
    let given = cx.input(position)?;
    ensure!(cx.data_type(given).is_integer(), "the indices must be integers, but are {}", cx.type_of(given));
    cx.cast(given, DataType::I64)
}

fn gather(cx: &mut Context) -> Result<ValueId> {
    let (table, indices) = (cx.input(0)?, indices(cx, 1)?);
    let (axis, shape) = (cx.axis(table, 0)?, cx.shape(table));
    let Some(index) = cx.model.scalar(indices).map(|index| index.to_i64()) else {
        let rows = cx.map(from_start(indices.into(), shape[axis]))?;
        return cx.apply(Op::Gather { axis }, &[table, rows]);
    };
    let row = from_either_end(index, shape[axis]).ok_or_else(|| {
        ModelError::invalid(format!("the index {index} is outside axis {axis} of {shape:?}"))
    })?;
    let row = cx.narrow(table, axis, row..row + 1)?;
    cx.builder.reshape(row, &[&shape[..axis], &cx.shape(indices), &shape[axis + 1..]].concat())
}

/// Gathers from the leading axes of `x`, given an index for each. Each is checked against its own axis, since one
/// that is too large would otherwise reach into the next.
fn gather_at(cx: &mut Context, x: ValueId, indices: &[ValueId]) -> Result<ValueId> {
    let shape = cx.shape(x);
    let (leading, rest) = shape.split_at(indices.len());
    let mut row = cx.fill(DataType::I64, &[], 0_i64)?;
    for (&index, &extent) in indices.iter().zip(leading) {
        let (position, earlier) = (from_start(index.into(), extent), Term::from(row));
        let is_inside =
            position.clone().binary(GreaterEqual, 0.0) & position.clone().binary(Less, extent as f64);
        let is_valid = is_inside & earlier.clone().binary(GreaterEqual, 0.0);
        row = cx.map(is_valid.select(position + earlier * extent as f64, -1.0))?;
    }
    let table = cx.reshape(x, &[&[leading.iter().product()], rest].concat())?;
    cx.apply(Op::Gather { axis: 0 }, &[table, row])
}

fn gather_elements(cx: &mut Context) -> Result<ValueId> {
    let (x, given) = (cx.input(0)?, cx.input(1)?);
    let (axis, shape, wanted) = (cx.axis(x, 0)?, cx.shape(x), cx.shape(given));
    ensure!(wanted.len() == shape.len(), "the indices {wanted:?} have not as many axes as {shape:?}");
    // PyTorch expands indices along the trailing axes, and those are then gathered as whole rows.
    let is_expanded = |node: &&crate::ir::Node| matches!(node.op, Op::Broadcast(_));
    let unexpanded =
        cx.producer(given).filter(is_expanded).map_or(wanted.clone(), |node| cx.shape(node.inputs[0]));
    let axes = unexpanded.iter().rev().zip(wanted.iter().zip(&shape).skip(axis + 1).rev());
    let leading =
        shape.len() - axes.take_while(|&(&own, (wanted, whole))| own == 1 && wanted == whole).count();

    let mut chosen = indices(cx, 1)?;
    for (trailing, &extent) in shape.iter().enumerate().skip(leading) {
        chosen = cx.narrow(chosen, trailing, 0..extent.min(1))?;
    }
    chosen = cx.reshape(chosen, &wanted[..leading])?;
    let index = |own: usize| {
        if own == axis { Ok(chosen) } else { cx.positions(DataType::I64, &wanted[..leading], own) }
    };
    let indices = (0..leading).map(index).collect::<Result<Vec<_>>>()?;
    gather_at(cx, x, &indices)
}

fn gather_nd(cx: &mut Context) -> Result<ValueId> {
    let (x, tuples) = (cx.input(0)?, indices(cx, 1)?);
    let (shape, batch_axes) = (cx.shape(tuples), count(cx.int("batch_dims").or(Some(0)), "batch_dims", 0)?);
    let (&depth, outer) = shape.split_last().unwrap_or((&0, &[]));
    let suits = depth > 0 && batch_axes <= outer.len() && batch_axes + depth <= cx.rank(x);
    ensure!(suits, "the indices {shape:?} do not suit {}", cx.type_of(x));
    let mut indices =
        (0..batch_axes).map(|axis| cx.positions(DataType::I64, outer, axis)).collect::<Result<Vec<_>>>()?;
    for column in 0..depth {
        let index = cx.narrow(tuples, outer.len(), column..column + 1)?;
        indices.push(cx.reshape(index, outer)?);
    }
    gather_at(cx, x, &indices)
}

fn one_hot(cx: &mut Context) -> Result<ValueId> {
    let (given, values) = (cx.input(0)?, cx.input(2)?);
    let depth = count(cx.known_number(1)?.map(|depth| depth.to_i64()), "depth", 1)?;
    let mut shape = cx.shape(given);
    let axis = axes_among(&[cx.int("axis").unwrap_or(-1)], shape.len() + 1)?[0];
    shape.insert(axis, 1);
    let labels = cx.cast(given, DataType::I64)?;
    let labels = cx.reshape(labels, &shape)?;
    shape[axis] = depth;
    let (classes, values) = (cx.positions(DataType::I64, &shape, axis)?, cx.reshape(values, &[2])?);
    let (off, on) = (cx.narrow(values, 0, 0..1)?, cx.narrow(values, 0, 1..2)?);
    cx.map(from_start(labels.into(), depth).binary(Equal, classes).select(on, off))
}

fn trilu(cx: &mut Context) -> Result<ValueId> {
    let x = cx.input(0)?;
    let shape = cx.shape(x);
    ensure!(shape.len() >= 2, "{} is no matrix", cx.type_of(x));
    let matrix = &shape[shape.len() - 2..];
    let diagonal = cx.known_number(1)?.map_or(0, |k| k.to_i64()).clamp(-(matrix[0] as i64), matrix[1] as i64);
    let (rows, columns) = (cx.positions(DataType::I64, matrix, 0)?, cx.positions(DataType::I64, matrix, 1)?);
    let side = if cx.flag("upper", true) { GreaterEqual } else { LessEqual };
    let is_kept = cx.map((Term::from(columns) - rows).binary(side, diagonal as f64))?;
    let zero = cx.builder.fill(cx.data_type(x), &[], 0_i64)?;
    cx.map(Term::from(is_kept).select(x, zero))
}
