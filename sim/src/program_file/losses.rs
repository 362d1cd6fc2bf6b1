//! The rows of the losses.

use backend::error::Result;
use strum::VariantNames;

use super::form::{Form, Key, OPERAND, optional, required};
use super::node::{FileNode, OpEntry};
use super::ops::{GRAD, OUT, X, views};
use crate::ops::LossReduction;

const LABELS: Key = required("labels", OPERAND, "The `i32` or `u32` class of each sample");
const REDUCTION: Key = optional(
    "reduction",
    Form::Choice(|| LossReduction::VARIANTS.to_vec()),
    "How the samples' losses are combined; `mean` by default",
);
const IGNORE_INDEX: Key = optional("ignore_index", Form::Integer, "A label whose samples do not count");

pub(super) const OPS: &[OpEntry] = &[
    OpEntry {
        name: "nll_loss",
        about: "The negative log-likelihood of the labels, from log-probabilities",
        keys: &[OUT, X, LABELS, REDUCTION, IGNORE_INDEX],
        build: |g, op| {
            let [out, x, labels] = views(g, op, ["out", "x", "labels"])?;
            g.nll_loss(&out, &x, &labels, reduction(op)?, op.optional("ignore_index", FileNode::whole)?)
        },
    },
    OpEntry {
        name: "nll_loss_grad",
        about: "The gradient of `nll_loss`",
        keys: &[GRAD, X, LABELS, OUT, REDUCTION, IGNORE_INDEX],
        build: |g, op| {
            let [grad, x, labels, out] = views(g, op, ["grad", "x", "labels", "out"])?;
            let ignore_index = op.optional("ignore_index", FileNode::whole)?;
            g.nll_loss_grad(&grad, &x, &labels, &out, reduction(op)?, ignore_index)
        },
    },
];

fn reduction(op: FileNode) -> Result<LossReduction> {
    op.or("reduction", LossReduction::default(), FileNode::choice)
}
