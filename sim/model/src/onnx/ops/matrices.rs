//! Matrix products and convolutions. As in PopART, a bias is an add of its own.

use super::table::OpTable;
use super::table::Translation::One;
use super::windows::{auto_pad, per_axis, stated_window, window};
use crate::error::{ModelError, Result, ensure};
use crate::ir::{Op, Term, ValueId};
use crate::onnx::context::{Context, counts};

pub(super) const OPS: OpTable = &[
    ("MatMul", One(|cx| matmul(cx, cx.input(0)?, cx.input(1)?))),
    ("Gemm", One(gemm)),
    ("Conv", One(conv)),
    ("ConvTranspose", One(conv_transpose)),
];

/// NumPy's, in which a vector stands for a row on the left, and for a column on the right.
fn matmul(cx: &mut Context, a: ValueId, b: ValueId) -> Result<ValueId> {
    let (a_shape, b_shape) = (cx.shape(a), cx.shape(b));
    ensure!(
        !a_shape.is_empty() && !b_shape.is_empty(),
        "cannot multiply {a_shape:?} by {b_shape:?} as matrices"
    );
    let left = if let [len] = a_shape[..] { cx.reshape(a, &[1, len])? } else { a };
    let right = if let [len] = b_shape[..] { cx.reshape(b, &[len, 1])? } else { b };
    let product = cx.apply(Op::MatMul, &[left, right])?;
    let rank = cx.rank(product);
    let added = [(a_shape.len() == 1).then_some(rank - 2), (b_shape.len() == 1).then_some(rank - 1)];
    cx.squeeze(product, &Vec::from_iter(added.into_iter().flatten()))
}

fn gemm(cx: &mut Context) -> Result<ValueId> {
    let mut operand = |position: usize, flag: &str| {
        let matrix = cx.input(position)?;
        if cx.flag(flag, false) && cx.rank(matrix) >= 2 { cx.transpose(matrix) } else { Ok(matrix) }
    };
    let (a, b) = (operand(0, "transA")?, operand(1, "transB")?);
    let (product, alpha, beta) = (matmul(cx, a, b)?, cx.float("alpha", 1.0), cx.float("beta", 1.0));
    let product = scaled(cx, product, alpha)?;
    let Some(bias) = cx.optional(2)?.filter(|_| beta != 0.0) else { return Ok(product) };
    let bias = scaled(cx, bias, beta)?;
    cx.map(Term::from(product) + bias)
}

fn scaled(cx: &mut Context, x: ValueId, factor: f64) -> Result<ValueId> {
    if factor == 1.0 { Ok(x) } else { cx.map(Term::from(x) * factor) }
}

fn conv(cx: &mut Context) -> Result<ValueId> {
    let (x, weights) = (cx.input(0)?, cx.input(1)?);
    let window = window(cx, &cx.shape(x), cx.shape(weights).get(2..).unwrap_or_default())?;
    let result = cx.apply(Op::Conv(window), &[x, weights])?;
    with_bias(cx, result)
}

fn with_bias(cx: &mut Context, result: ValueId) -> Result<ValueId> {
    let Some(bias) = cx.optional(2)? else { return Ok(result) };
    let shape = cx.shape(result);
    ensure!(
        cx.shape(bias) == [shape[1]],
        "the bias ({}) does not suit {} channels",
        cx.type_of(bias),
        shape[1]
    );
    let bias = cx.along(bias, 1, shape.len())?;
    cx.map(Term::from(result) + bias)
}

fn conv_transpose(cx: &mut Context) -> Result<ValueId> {
    let (x, weights) = (cx.input(0)?, cx.input(1)?);
    let (input, filters, mode) = (cx.shape(x), cx.shape(weights), auto_pad(cx)?);
    let mut window = stated_window(cx, &input)?;
    let suits =
        filters.len() == input.len() && filters[0] == input[1] && input[1].is_multiple_of(window.groups);
    ensure!(
        suits && !filters.contains(&0) && !input[2..].contains(&0),
        "the weights {filters:?} do not suit the input {input:?}"
    );
    let rank = input.len() - 2;
    let extra = per_axis(cx, "output_padding", rank, 0)?;
    let wanted = cx.ints("output_shape").map(|given| counts(&given, "output_shape", 1)).transpose()?;
    ensure!(wanted.as_ref().is_none_or(|wanted| wanted.len() >= rank), "its `output_shape` has too few axes");

    let (mut shape, mut margins) =
        (vec![input[0], filters[1].saturating_mul(window.groups)], vec![(0, 0); 2]);
    for axis in 0..rank {
        let (field, stride) = (input[2 + axis], window.stride[axis]);
        let reached =
            (field - 1).saturating_mul(stride).saturating_add(window.reach(axis, filters[2 + axis]));
        let whole = reached.saturating_add(extra[axis]);
        let same = mode.starts_with("SAME").then(|| field.saturating_mul(stride));
        let (before, extent) = match wanted.as_ref().map(|wanted| wanted[wanted.len() - rank + axis]).or(same)
        {
            Some(extent) if mode == "SAME_UPPER" => (whole.saturating_sub(extent) / 2, extent),
            Some(extent) => (whole.saturating_sub(extent).div_ceil(2), extent),
            None => (
                window.padding[axis].0,
                whole.saturating_sub(window.padding[axis].0 + window.padding[axis].1),
            ),
        };
        let left = reached.checked_sub(before).filter(|&left| left > 0 && extent > 0);
        let left = left.ok_or_else(|| ModelError::invalid("its padding leaves nothing of the result"))?;
        // Up to a stride past the last window belongs to the op. Anything further is only zeros.
        let own = extent.min(left.saturating_add(stride - 1));
        window.padding[axis] = (before, left.saturating_sub(own));
        shape.push(own);
        margins.push((0, extent - own));
    }
    let result = cx.apply(Op::ConvTranspose(window, shape), &[x, weights])?;
    let result = cx.pad(result, &margins, 0.0)?;
    with_bias(cx, result)
}
