//! The losses of classifiers.

use super::table::OpTable;
use super::table::Translation::{Many, One};
use crate::error::{Result, ensure};
use crate::ir::DataType::{I64, KeptF32};
use crate::ir::{Function, LossReduction, Nll, Op, Reduction, Term, ValueId};
use crate::onnx::context::Context;

pub(super) const OPS: OpTable = &[
    ("NegativeLogLikelihoodLoss", One(|cx| negative_log_likelihood(cx, cx.input(0)?))),
    ("SoftmaxCrossEntropyLoss", Many(cross_entropy)),
];

fn cross_entropy(cx: &mut Context) -> Result<Vec<ValueId>> {
    let scores = cx.input(0)?;
    ensure!(
        cx.rank(scores) >= 2,
        "the scores ({}) must have a batch axis and a class axis",
        cx.type_of(scores)
    );
    let logs = cx.apply(Op::Softmax { axis: 1, log: true }, &[scores])?;
    Ok(vec![negative_log_likelihood(cx, logs)?, logs])
}

fn negative_log_likelihood(cx: &mut Context, logs: ValueId) -> Result<ValueId> {
    let labels = cx.builder.cast(cx.input(1)?, I64)?;
    // The chip's labels have 32 bits, so none can equal a wider one.
    let ignored = cx.int("ignore_index").filter(|&index| i32::try_from(index).is_ok());
    let reduction = match cx.choice("reduction", &["mean", "sum", "none"])? {
        "mean" => LossReduction::Mean,
        "sum" => LossReduction::Sum,
        _ => LossReduction::None,
    };
    let Some(class_weights) = cx.optional(2)? else {
        return cx.apply(Op::Nll(Nll { reduction, ignored }), &[logs, labels]);
    };
    let losses = cx.apply(Op::Nll(Nll { reduction: LossReduction::None, ignored }), &[logs, labels])?;
    let weights = weights_of(cx, class_weights, labels, ignored)?;
    let weighted = cx.map(Term::from(losses) * weights)?;
    if reduction == LossReduction::None {
        return Ok(weighted);
    }
    let mut total = |x: ValueId| cx.cast(x, KeptF32).and_then(|wide| cx.reduce_all(wide, Reduction::Sum));
    let (sum, weight) = (Term::from(total(weighted)?), total(weights)?);
    let loss = if reduction == LossReduction::Mean { sum / weight } else { sum };
    cx.builder.map(loss.cast(cx.data_type(logs)))
}

/// The weight of each label's class, or 0 if the label is ignored.
fn weights_of(
    cx: &mut Context,
    class_weights: ValueId,
    labels: ValueId,
    ignored: Option<i64>,
) -> Result<ValueId> {
    ensure!(
        cx.rank(class_weights) == 1,
        "the classes' weights ({}) are no vector",
        cx.type_of(class_weights)
    );
    let Some(ignored) = ignored else { return cx.apply(Op::Gather { axis: 0 }, &[class_weights, labels]) };
    let counts = Term::from(labels).binary(Function::NotEqual, ignored as f64);
    let classes = cx.map(counts.clone().select(labels, 0.0))?;
    let weights = cx.apply(Op::Gather { axis: 0 }, &[class_weights, classes])?;
    cx.map(counts.select(weights, 0.0))
}
