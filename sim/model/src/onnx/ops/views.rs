//! The ops that show all of a tensor's elements under another shape.

use super::table::OpTable;
use super::table::Translation::One;
use crate::error::{ModelError, Result, ensure};
use crate::ir::{Op, Source, ValueId, broadcast_shapes, count_elements};
use crate::onnx::context::{Context, axes_among, count, counts, required};

pub(super) const OPS: OpTable = &[
    ("Identity", One(identity)),
    ("Reshape", One(reshape)),
    ("Flatten", One(flatten)),
    ("Squeeze", One(squeeze)),
    ("Unsqueeze", One(unsqueeze)),
    ("Transpose", One(transpose)),
    ("Expand", One(expand)),
    ("Tile", One(tile)),
    ("DepthToSpace", One(depth_to_space)),
    ("SpaceToDepth", One(space_to_depth)),
];

/// Exporters merge weights that are merely equal, and mark each further one so. Training keeps them apart,
/// and so must a run that is given what training wrote.
fn identity(cx: &mut Context) -> Result<ValueId> {
    let x = cx.input(0)?;
    if cx.node.is_detached && cx.trains {
        let same = cx.builder.apply(Op::Reshape(cx.shape(x)), &[x])?;
        cx.model.detached.insert(same);
        return Ok(same);
    }
    let may_be_merged = cx.model.stored(x).filter(|stored| stored.is_initializer && stored.role.is_none());
    match may_be_merged.filter(|_| cx.trains || cx.is_given).cloned() {
        Some(stored) => {
            cx.builder.add_value(cx.name.clone(), stored.tensor_type.clone(), Source::Stored(stored))
        }
        None => Ok(x),
    }
}

fn reshape(cx: &mut Context) -> Result<ValueId> {
    let (x, given) = (cx.input(0)?, required(cx.known_ints(1)?, "shape")?);
    let (old, copies_zero) = (cx.type_of(x).clone(), !cx.flag("allowzero", false));
    let wrong = || ModelError::invalid(format!("cannot reshape {old} to {given:?}"));
    let extent = |(axis, &extent): (usize, &i64)| match extent {
        0 if copies_zero => old.shape.get(axis).copied(),
        -1 => Some(1),
        _ => extent.try_into().ok(),
    };
    let mut shape: Vec<usize> =
        given.iter().enumerate().map(extent).collect::<Option<_>>().ok_or_else(wrong)?;
    if let Some(open) = given.iter().position(|&extent| extent == -1) {
        shape[open] = old.elements().checked_div(count_elements(&shape)?).ok_or_else(wrong)?;
    }
    if count_elements(&shape)? != old.elements() || given.iter().filter(|&&extent| extent == -1).count() > 1 {
        return Err(wrong());
    }
    cx.reshape(x, &shape)
}

fn flatten(cx: &mut Context) -> Result<ValueId> {
    let x = cx.input(0)?;
    let axis = if cx.int("axis").unwrap_or(1) == cx.rank(x) as i64 { cx.rank(x) } else { cx.axis(x, 1)? };
    as_matrix(cx, x, axis)
}

/// The axes before `axis` become the rows, and the others the columns.
pub(super) fn as_matrix(cx: &mut Context, x: ValueId, axis: usize) -> Result<ValueId> {
    let shape = cx.shape(x);
    cx.reshape(x, &[shape[..axis].iter().product(), shape[axis..].iter().product()])
}

fn squeeze(cx: &mut Context) -> Result<ValueId> {
    let (x, given) = (cx.input(0)?, cx.list("axes", 1)?.unwrap_or_default());
    let shape = cx.shape(x);
    let axes = match given.is_empty() {
        true => (0..shape.len()).filter(|&axis| shape[axis] == 1).collect(),
        false => axes_among(&given, shape.len())?,
    };
    ensure!(
        axes.iter().all(|&axis| shape[axis] == 1),
        "the axes {given:?} of {shape:?} do not all have extent 1"
    );
    cx.squeeze(x, &axes)
}

fn unsqueeze(cx: &mut Context) -> Result<ValueId> {
    let (x, given) = (cx.input(0)?, required(cx.list("axes", 1)?, "axes")?);
    let mut shape = cx.shape(x);
    count_elements(&vec![1; shape.len() + given.len()])?;
    let mut axes = axes_among(&given, shape.len() + given.len())?;
    axes.sort_unstable();
    axes.into_iter().for_each(|axis| shape.insert(axis, 1));
    cx.reshape(x, &shape)
}

fn transpose(cx: &mut Context) -> Result<ValueId> {
    let x = cx.input(0)?;
    let rank = cx.rank(x);
    let order =
        cx.ints("perm").map_or_else(|| Ok((0..rank).rev().collect()), |given| axes_among(&given, rank))?;
    ensure!(order.len() == rank, "its `perm` {order:?} does not name each of the {rank} axes");
    cx.permute(x, &order)
}

fn expand(cx: &mut Context) -> Result<ValueId> {
    let (x, given) = (cx.input(0)?, counts(&required(cx.known_ints(1)?, "shape")?, "shape", 0)?);
    let shape = broadcast_shapes(&cx.shape(x), &given).unwrap_or(given);
    cx.broadcast(x, &shape)
}

fn tile(cx: &mut Context) -> Result<ValueId> {
    let (mut x, repeats) = (cx.input(0)?, counts(&required(cx.known_ints(1)?, "repeats")?, "repeats", 0)?);
    ensure!(repeats.len() == cx.rank(x), "its `repeats` {repeats:?} do not suit {}", cx.type_of(x));
    for (axis, times) in repeats.into_iter().enumerate().filter(|&(_, times)| times != 1) {
        let mut shape = cx.shape(x);
        let with_copies = |copies: usize| [&shape[..axis], &[copies], &shape[axis..]].concat();
        x = cx.reshape(x, &with_copies(1))?;
        x = cx.broadcast(x, &with_copies(times))?;
        shape[axis] *= times;
        x = cx.reshape(x, &shape)?;
    }
    Ok(x)
}

/// The input, its four extents, the side of a block, and whether a block's place comes before its channel.
fn blocks(cx: &Context) -> Result<(ValueId, [usize; 4], usize, bool)> {
    let x = cx.input(0)?;
    let shape = cx
        .shape(x)
        .try_into()
        .map_err(|_| ModelError::invalid(format!("{} has not 4 axes", cx.type_of(x))))?;
    Ok((x, shape, count(cx.int("blocksize"), "blocksize", 1)?, cx.choice("mode", &["DCR", "CRD"])? == "DCR"))
}

fn depth_to_space(cx: &mut Context) -> Result<ValueId> {
    let (x, [n, depth, h, w], side, is_block_first) = blocks(cx)?;
    let c = depth / side / side;
    let (shape, order) = match is_block_first {
        true => ([n, side, side, c, h, w], [0, 3, 4, 1, 5, 2]),
        false => ([n, c, side, side, h, w], [0, 1, 4, 2, 5, 3]),
    };
    let split = cx.reshape(x, &shape)?;
    let moved = cx.permute(split, &order)?;
    cx.reshape(moved, &[n, c, h * side, w * side])
}

fn space_to_depth(cx: &mut Context) -> Result<ValueId> {
    let (x, [n, c, h, w], side, is_block_first) = blocks(cx)?;
    let split = cx.reshape(x, &[n, c, h / side, side, w / side, side])?;
    let moved = cx.permute(split, if is_block_first { &[0, 3, 5, 1, 2, 4] } else { &[0, 1, 3, 5, 2, 4] })?;
    cx.reshape(moved, &[n, c * side * side, h / side, w / side])
}
