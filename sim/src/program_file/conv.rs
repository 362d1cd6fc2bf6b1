//! The rows of the convolutions.

use backend::error::{Error, Result};

use super::form::{Form, Key, OPERAND, optional, required};
use super::node::{FileNode, OpEntry};
use super::ops::{AVAILABLE_MEMORY, GRAD, OUT, PARTIALS, WIDE_WEIGHT_LOADS, X, plan_options, views};
use crate::ops::Convolution;

const EXTENTS: Form = Form::List(&Form::Integer);
const WEIGHTS: Key = required("weights", OPERAND, "The weights, with their axes in PyTorch's order");
const BIAS: Key = optional("bias", OPERAND, "A value to add to each output channel");
const STRIDE: Key = optional("stride", EXTENTS, "The steps between windows; 1 by default");
const DILATION: Key =
    optional("dilation", EXTENTS, "The steps between the elements of a window; 1 by default");
const PADDING: Key = optional(
    "padding",
    Form::List(&Form::Either(&[Form::Integer, Form::Tuple(2)])),
    "For each axis, the zeros on both sides, or a pair of those before and after; 0 by default",
);
const GROUPS: Key =
    optional("groups", Form::Integer, "Into how many independent groups the channels fall; 1 by default");
const OUTPUT_PADDING: Key =
    optional("output_padding", EXTENTS, "What is added at the end of each axis of the result; 0 by default");

/// An op's own keys, and then those that all four have.
macro_rules! keys {
    ($($own:expr),*) => {
        &[$($own,)* STRIDE, DILATION, PADDING, GROUPS, PARTIALS, AVAILABLE_MEMORY, WIDE_WEIGHT_LOADS]
    };
}

pub(super) const OPS: &[OpEntry] = &[
    OpEntry {
        name: "conv",
        about: "A convolution along one to three axes",
        keys: keys![OUT, X, WEIGHTS, BIAS],
        build: |g, op| {
            let [out, x, weights] = views(g, op, ["out", "x", "weights"])?;
            let bias = op.optional("bias", |bias| bias.view(g))?;
            g.conv(&out, &x, &weights, bias.as_ref(), convolution(op)?)
        },
    },
    OpEntry {
        name: "conv_transpose",
        about: "The transpose of `conv`",
        keys: keys![OUT, X, WEIGHTS, BIAS, OUTPUT_PADDING],
        build: |g, op| {
            let [out, x, weights] = views(g, op, ["out", "x", "weights"])?;
            let bias = op.optional("bias", |bias| bias.view(g))?;
            g.conv_transpose(&out, &x, &weights, bias.as_ref(), convolution(op)?)
        },
    },
    OpEntry {
        name: "conv_grad",
        about: "The gradient of the input of `conv`",
        keys: keys![GRAD, WEIGHTS, OUT],
        build: |g, op| {
            let [grad, weights, out] = views(g, op, ["grad", "weights", "out"])?;
            g.conv_grad(&grad, &weights, &out, convolution(op)?)
        },
    },
    OpEntry {
        name: "conv_weights_grad",
        about: "The gradient of the weights of `conv`",
        keys: keys![GRAD, X, OUT],
        build: |g, op| {
            let [grad, x, out] = views(g, op, ["grad", "x", "out"])?;
            g.conv_weights_grad(&grad, &x, &out, convolution(op)?)
        },
    },
];

fn convolution(op: FileNode) -> Result<Convolution> {
    let list = |key| op.or(key, Vec::new(), FileNode::wholes);
    Ok(Convolution {
        stride: list("stride")?,
        dilation: list("dilation")?,
        padding: op.or("padding", Vec::new(), |padding| padding.each(before_and_after))?,
        groups: op.or("groups", 1, FileNode::whole)?,
        output_padding: list("output_padding")?,
        plan: plan_options(op)?,
    })
}

fn before_and_after(padding: FileNode) -> Result<(usize, usize)> {
    if padding.items().is_err() {
        return padding.whole().map(|both| (both, both));
    }
    match padding.wholes()?[..] {
        [before, after] => Ok((before, after)),
        _ => padding.blame(Err(Error::invalid("a padding is a number, or a pair of numbers"))),
    }
}
