//! Attention as PyTorch exports it from opset 23. The vendor's library has no such op, so it is spelt out.

use super::table::OpTable;
use super::table::Translation::One;
use crate::error::{ModelError, Result, ensure};
use crate::ir::Function::{Greater, Isinf, LessEqual, Not};
use crate::ir::{DataType, Op, Reduction, Term, ValueId};
use crate::onnx::context::{Context, count};

pub(super) const OPS: OpTable = &[("Attention", One(attention))];

fn attention(cx: &mut Context) -> Result<ValueId> {
    let has_window = ["left_window_size", "right_window_size"].iter().any(|side| cx.int(side) >= Some(0));
    if has_window || cx.float("softcap", 0.0) != 0.0 || cx.inputs.iter().skip(4).any(Option::is_some) {
        return Err(ModelError::invalid("a cache, a window and a `softcap` are not supported")
            .with_help("export the model with opset 22 or less, in which attention is spelt out"));
    }
    let queries = by_head(cx, 0, "q_num_heads")?;
    let shape = cx.shape(queries);
    let [keys, values] = [1, 2].map(|position| {
        by_head(cx, position, "kv_num_heads").and_then(|shared| for_each_head(cx, shared, shape[1]))
    });
    let scale = cx.float("scale", (shape[3] as f32).sqrt().recip());
    let (queries, keys) = (cx.map(Term::from(queries) * scale)?, cx.transpose(keys?)?);
    let scores = cx.apply(Op::MatMul, &[queries, keys])?;
    let (scores, sees_a_key) = masked(cx, scores)?;
    let shares = cx.apply(Op::Softmax { axis: 3, log: false }, &[scores])?;
    let mut result = cx.apply(Op::MatMul, &[shares, values?])?;
    if let Some(sees_a_key) = sees_a_key {
        result = cx.map(Term::from(sees_a_key).select(result, 0.0))?;
    }
    if cx.rank(cx.input(0)?) == 4 {
        return Ok(result);
    }
    let (width, by_position) = (shape[1] * cx.shape(result)[3], cx.permute(result, &[0, 2, 1, 3])?);
    cx.reshape(by_position, &[shape[0], shape[2], width])
}

/// An input with the axes batch, head, position and element.
fn by_head(cx: &mut Context, position: usize, heads: &str) -> Result<ValueId> {
    let x = cx.input(position)?;
    let [batch, positions, width] = cx.shape(x)[..] else {
        ensure!(cx.rank(x) == 4, "input {position} is {}, and must have 3 or 4 axes", cx.type_of(x));
        return Ok(x);
    };
    let heads = count(cx.int(heads), heads, 1)?;
    let split = cx.reshape(x, &[batch, positions, heads, width / heads])?;
    cx.permute(split, &[0, 2, 1, 3])
}

/// Repeats keys or values that a group of heads shares.
fn for_each_head(cx: &mut Context, x: ValueId, heads: usize) -> Result<ValueId> {
    let shape = cx.shape(x);
    let (batch, groups, matrix) = (shape[0], shape[1], &shape[2..]);
    if groups == heads {
        return Ok(x);
    }
    ensure!(groups > 0 && heads.is_multiple_of(groups), "{heads} heads cannot share {}", cx.type_of(x));
    let apart = cx.reshape(x, &[&[batch, groups, 1], matrix].concat())?;
    let repeated = cx.broadcast(apart, &[&[batch, groups, heads / groups], matrix].concat())?;
    cx.reshape(repeated, &[&[batch, heads], matrix].concat())
}

/// The scores with the masks added. If a mask is given, also which queries it leaves a key, since the others give 0.
fn masked(cx: &mut Context, scores: ValueId) -> Result<(ValueId, Option<ValueId>)> {
    let (ty, shape, given) = (cx.data_type(scores), cx.shape(scores), cx.optional(3)?);
    let (mut bias, mut conditions) = (cx.fill(ty, &[], 0.0)?, Vec::new());
    if let Some(mask) = given {
        let suits = cx.rank(mask) <= 4 && cx.shape(mask).last() == shape.last();
        ensure!(suits, "its mask ({}) does not suit the scores {shape:?}", cx.type_of(mask));
        if cx.data_type(mask) == DataType::Bool {
            conditions.push(Term::from(mask));
        } else {
            bias = cx.cast(mask, ty)?;
            conditions.push(Term::from(bias).unary(Isinf).unary(Not));
        }
    }
    if cx.flag("is_causal", false) {
        let [queries, keys] = [2, 3].map(|axis| cx.positions(DataType::I64, &shape, axis));
        conditions.push(Term::from(keys?).binary(LessEqual, queries?));
    }
    let Some(is_allowed) = conditions.into_iter().reduce(|a, b| a & b) else { return Ok((scores, None)) };
    // A finite number keeps a row with no key from becoming NaN.
    let lowest = cx.fill(ty, &[], if ty == DataType::F16 { -65504.0 } else { -3e38 })?;
    let is_allowed = cx.map(is_allowed)?;
    let bias = cx.map(Term::from(is_allowed).select(bias, lowest))?;
    let scores = cx.map(Term::from(scores) + bias)?;
    if given.is_none() {
        return Ok((scores, None));
    }
    let (last, ones) = (cx.rank(is_allowed) - 1, cx.cast(is_allowed, ty)?);
    let any = cx.reduce(ones, Reduction::Max, &[last])?;
    Ok((scores, Some(cx.map(Term::from(any).binary(Greater, 0.0))?)))
}
