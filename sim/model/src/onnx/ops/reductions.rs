//! Reductions and scans.

use super::table::OpTable;
use super::table::Translation::One;
use crate::error::Result;
use crate::ir::Reduction::{self, Max, Mean, Min, Product, Sum};
use crate::ir::{DataType, Function, Op, Term, ValueId};
use crate::onnx::context::{Context, axes_among, required};

pub(super) const OPS: OpTable = &[
    ("ReduceSum", One(|cx| reduce(cx, cx.input(0)?, Sum))),
    ("ReduceMean", One(|cx| reduce(cx, cx.input(0)?, Mean))),
    ("ReduceMax", One(|cx| reduce(cx, cx.input(0)?, Max))),
    ("ReduceMin", One(|cx| reduce(cx, cx.input(0)?, Min))),
    ("ReduceProd", One(|cx| reduce(cx, cx.input(0)?, Product))),
    ("ReduceL1", One(|cx| cx.builder.map(cx.term(0)?.unary(Function::Abs)).and_then(|x| reduce(cx, x, Sum)))),
    ("ReduceSumSquare", One(|cx| sum_of_squares(cx, cx.input(0)?))),
    ("ReduceL2", One(length)),
    ("ArgMax", One(|cx| best_position(cx, false))),
    ("ArgMin", One(|cx| best_position(cx, true))),
    ("CumSum", One(cumulative_sum)),
];

fn reduce(cx: &mut Context, x: ValueId, kind: Reduction) -> Result<ValueId> {
    let mut axes = axes_among(&cx.list("axes", 1)?.unwrap_or_default(), cx.rank(x))?;
    if axes.is_empty() && !cx.flag("noop_with_empty_axes", false) {
        axes.extend(0..cx.rank(x));
    }
    let reduced = cx.reduce(x, kind, &axes)?;
    drop_unless_kept(cx, reduced, &axes)
}

fn drop_unless_kept(cx: &mut Context, x: ValueId, axes: &[usize]) -> Result<ValueId> {
    if cx.flag("keepdims", true) { Ok(x) } else { cx.squeeze(x, axes) }
}

fn sum_of_squares(cx: &mut Context, x: ValueId) -> Result<ValueId> {
    let squares = cx.map(Term::from(x) * x)?;
    reduce(cx, squares, Sum)
}

/// The squares of `f16` overflow long before their root does.
fn length(cx: &mut Context) -> Result<ValueId> {
    let x = cx.input(0)?;
    let wide = cx.cast(x, DataType::KeptF32)?;
    let sums = sum_of_squares(cx, wide)?;
    let root = Term::from(sums).unary(Function::Sqrt);
    // The root's slope is infinite at 0, where PyTorch gives a length none.
    let guarded = Term::from(sums).binary(Function::Equal, 0.0).select(0.0, root.clone());
    let lengths = cx.builder.map(if cx.trains { guarded } else { root })?;
    cx.builder.cast(lengths, cx.data_type(x))
}

fn best_position(cx: &mut Context, least: bool) -> Result<ValueId> {
    let (mut x, takes_last) = (cx.input(0)?, cx.flag("select_last_index", false));
    let axis = cx.axis(x, 0)?;
    if takes_last {
        x = cx.reverse(x, axis)?;
    }
    let mut best = cx.apply(Op::ArgBest { axis, least }, &[x])?;
    if takes_last {
        best = cx.builder.map(Term::from(cx.shape(x)[axis] as f64 - 1.0) - best)?;
    }
    drop_unless_kept(cx, best, &[axis])
}

fn cumulative_sum(cx: &mut Context) -> Result<ValueId> {
    let (mut x, reverse) = (cx.input(0)?, cx.flag("reverse", false));
    let axis = axes_among(&[required(cx.known_number(1)?, "axis")?.to_i64()], cx.rank(x))?[0];
    let extent = cx.shape(x)[axis];
    if cx.flag("exclusive", false) && extent > 0 {
        let (mut margins, first) = (vec![(0, 0); cx.rank(x)], usize::from(reverse));
        margins[axis] = (1 - first, first);
        let shorter = cx.narrow(x, axis, first..first + extent - 1)?;
        x = cx.pad(shorter, &margins, 0.0)?;
    }
    cx.apply(Op::CumSum { axis, reverse }, &[x])
}
