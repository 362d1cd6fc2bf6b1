//! Norms and softmaxes.

use super::table::OpTable;
use super::table::Translation::{Many, One};
use super::views::as_matrix;
use crate::error::{Result, ensure};
use crate::ir::DataType::KeptF32;
use crate::ir::{Expression, Function, Norm, NormKind, Op, Term, ValueId};
use crate::onnx::context::{Context, count};

pub(super) const OPS: OpTable = &[
    ("LayerNormalization", Many(layer_norm)),
    ("RMSNormalization", One(|cx| Ok(trailing_norm(cx, NormKind::Rms)?[0]))),
    ("BatchNormalization", Many(batch_norm)),
    ("InstanceNormalization", One(instance_norm)),
    ("GroupNormalization", One(group_norm)),
    ("LRN", One(local_response_norm)),
    ("Softmax", One(|cx| softmax(cx, false))),
    ("LogSoftmax", One(|cx| softmax(cx, true))),
];

/// The scale and the bias are given the input's type, and any running statistics follow them.
fn norm(
    cx: &mut Context,
    kind: NormKind,
    [scale, bias]: [Option<ValueId>; 2],
    running: &[ValueId],
) -> Result<Vec<ValueId>> {
    let x = cx.input(0)?;
    let norm =
        Norm { kind, eps: cx.float("epsilon", 1e-5), has_scale: scale.is_some(), has_bias: bias.is_some() };
    let mut inputs = vec![x];
    for parameter in [scale, bias].into_iter().flatten() {
        inputs.push(cx.builder.cast(parameter, cx.data_type(x))?);
    }
    cx.apply_all(Op::Norm(norm), &[&inputs, running].concat())
}

/// A scale or a bias that only broadcasts to the normalised axes is applied afterwards.
fn trailing_norm(cx: &mut Context, kind: fn(usize) -> NormKind) -> Result<Vec<ValueId>> {
    let (x, scale, bias) = (cx.input(0)?, cx.input(1)?, cx.optional(2)?);
    let axis = cx.axis(x, -1)?;
    if [Some(scale), bias].into_iter().flatten().all(|parameter| cx.shape(parameter) == cx.shape(x)[axis..]) {
        let mut results = norm(cx, kind(axis), [Some(scale), bias], &[])?;
        results[0] = cx.builder.cast(results[0], cx.data_type(scale))?;
        return Ok(results);
    }
    let mut results = norm(cx, kind(axis), [None, None], &[])?;
    let scaled = Term::from(cx.builder.cast(results[0], cx.data_type(scale))?) * scale;
    results[0] = cx.map(bias.into_iter().fold(scaled, |scaled, bias| scaled + bias))?;
    Ok(results)
}

fn layer_norm(cx: &mut Context) -> Result<Vec<ValueId>> {
    let mut results = trailing_norm(cx, NormKind::Layer)?;
    let mut shape = cx.shape(results[1]);
    shape.resize(cx.rank(results[0]), 1);
    for statistic in &mut results[1..] {
        let kept = cx.reshape(*statistic, &shape)?;
        *statistic = cx.cast(kept, crate::ir::DataType::F32)?;
    }
    Ok(results)
}

fn batch_norm(cx: &mut Context) -> Result<Vec<ValueId>> {
    ensure!(cx.flag("spatial", true), "a batch norm that is not `spatial` is not supported");
    let (parameters, running) = ([Some(cx.input(1)?), Some(cx.input(2)?)], [cx.input(3)?, cx.input(4)?]);
    // Before opset 14, only its outputs say that it trains.
    if !cx.flag("training_mode", cx.opset() < 14 && cx.has_output(1)) {
        return Ok(vec![norm(cx, NormKind::Running, parameters, &running)?[0]]);
    }
    let mut results = norm(cx, NormKind::Batch, parameters, &[])?;
    let (momentum, eps) = (cx.float("momentum", 0.9), cx.float("epsilon", 1e-5));
    let deviation = Term::from(results[2]).unary(Function::Reciprocal);
    let statistics =
        [results[1].into(), (deviation.clone() * deviation - eps).binary(Function::Maximum, 0.0)];
    for (result, (old, statistic)) in results[1..].iter_mut().zip(running.into_iter().zip(statistics)) {
        ensure!(
            cx.shape(old) == cx.shape(*result),
            "the running statistics ({}) do not suit the channels",
            cx.type_of(old)
        );
        let mixed: Expression = Term::from(old).cast(KeptF32) * momentum + statistic * (1.0 - momentum);
        *result = cx.builder.map(mixed.cast(cx.data_type(old)))?;
        if cx.trains && cx.model.stored(old).is_some() {
            cx.model.updates.push((old, *result));
        }
    }
    Ok(results)
}

fn instance_norm(cx: &mut Context) -> Result<ValueId> {
    let channels = cx.shape(cx.input(0)?).get(1).copied().unwrap_or(1);
    Ok(norm(cx, NormKind::Group(channels), [Some(cx.input(1)?), Some(cx.input(2)?)], &[])?[0])
}

/// Before opset 21, the scale and the bias have an element for each group, and not for each channel.
fn group_norm(cx: &mut Context) -> Result<ValueId> {
    let groups = count(cx.int("num_groups"), "num_groups", 1)?;
    let channels = cx.shape(cx.input(0)?).get(1).copied().unwrap_or(1);
    let mut for_channels = |position: usize| {
        let given = cx.input(position)?;
        if cx.opset() >= 21 || cx.shape(given) != [groups] {
            return Ok(Some(given));
        }
        let column = cx.reshape(given, &[groups, 1])?;
        let repeated = cx.broadcast(column, &[groups, channels / groups])?;
        cx.reshape(repeated, &[channels]).map(Some)
    };
    let parameters = [for_channels(1)?, for_channels(2)?];
    Ok(norm(cx, NormKind::Group(groups), parameters, &[])?[0])
}

fn local_response_norm(cx: &mut Context) -> Result<ValueId> {
    let (x, size) = (cx.input(0)?, count(cx.int("size"), "size", 1)?);
    let (shape, ty) = (cx.shape(x), cx.data_type(x));
    ensure!(shape.len() >= 2, "its input {shape:?} must have a batch axis and a channel axis");
    let wide = Term::from(x).cast(KeptF32);
    let squares = cx.map(wide.clone() * wide.clone())?;
    let mut margins = vec![(0, 0); shape.len()];
    // Any further padding would only add zeros.
    margins[1] = (((size - 1) / 2).min(shape[1]), (size / 2).min(shape[1]));
    let padded = cx.pad(squares, &margins, 0.0)?;
    let mut sum = cx.narrow(padded, 1, 0..shape[1])?;
    for shift in 1..=margins[1].0 + margins[1].1 {
        let neighbours = cx.narrow(padded, 1, shift..shift + shape[1])?;
        sum = cx.map(Term::from(sum) + neighbours)?;
    }
    let base = Term::from(sum) * (cx.float("alpha", 1e-4) / size as f64) + cx.float("bias", 1.0);
    cx.builder.map((wide * base.binary(Function::Power, -cx.float("beta", 0.75))).cast(ty))
}

/// Before opset 13, it covers all the axes from `axis` on.
fn softmax(cx: &mut Context, log: bool) -> Result<ValueId> {
    let (x, is_old) = (cx.input(0)?, cx.opset() < 13);
    let (axis, shape) = (cx.axis(x, if is_old && cx.rank(x) > 1 { 1 } else { -1 })?, cx.shape(x));
    if !is_old || axis + 1 == shape.len() {
        return cx.apply(Op::Softmax { axis, log }, &[x]);
    }
    let rows = as_matrix(cx, x, axis)?;
    let rows = cx.apply(Op::Softmax { axis: 1, log }, &[rows])?;
    cx.reshape(rows, &shape)
}
