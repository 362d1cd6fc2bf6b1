//! The rows of the pooling ops.

use backend::error::Result;

use super::form::{Form, Key, optional, required};
use super::node::{FileNode, OpEntry};
use super::ops::{GRAD, OUT, X, views};
use crate::ops::PoolWindow;

const EXTENTS: Form = Form::List(&Form::Integer);
const KERNEL: Key = required("kernel", EXTENTS, "The window's extent along each of the last 1 to 3 axes");
const STRIDE: Key = optional("stride", EXTENTS, "The steps between windows; the `kernel` by default");
const PADDING: Key = optional("padding", EXTENTS, "The padding on both sides of each axis; 0 by default");
const COUNTS_PADDING: Key = optional(
    "count_include_pad",
    Form::Bool,
    "Whether the mean counts the padding as zeros; true by default",
);

pub(super) const OPS: &[OpEntry] = &[
    OpEntry {
        name: "max_pool",
        about: "The greatest element of each window",
        keys: &[OUT, X, KERNEL, STRIDE, PADDING],
        build: |g, op| g.max_pool(&op.at("out").view(g)?, &op.at("x").view(g)?, &window(op)?),
    },
    OpEntry {
        name: "max_pool_grad",
        about: "The gradient of `max_pool`",
        keys: &[GRAD, X, OUT, KERNEL, STRIDE, PADDING],
        build: |g, op| {
            let [grad, x, out] = views(g, op, ["grad", "x", "out"])?;
            g.max_pool_grad(&grad, &x, &out, &window(op)?)
        },
    },
    OpEntry {
        name: "avg_pool",
        about: "The mean of each window",
        keys: &[OUT, X, KERNEL, STRIDE, PADDING, COUNTS_PADDING],
        build: |g, op| g.avg_pool(&op.at("out").view(g)?, &op.at("x").view(g)?, &window(op)?),
    },
    OpEntry {
        name: "avg_pool_grad",
        about: "The gradient of `avg_pool`",
        keys: &[GRAD, X, OUT, KERNEL, STRIDE, PADDING, COUNTS_PADDING],
        build: |g, op| {
            let [grad, x, out] = views(g, op, ["grad", "x", "out"])?;
            g.avg_pool_grad(&grad, &x, &out, &window(op)?)
        },
    },
];

fn window(op: FileNode) -> Result<PoolWindow> {
    let mut window = PoolWindow::new(&op.at("kernel").wholes()?);
    if let Some(stride) = op.optional("stride", FileNode::wholes)? {
        window = window.stride(&stride);
    }
    if let Some(padding) = op.optional("padding", FileNode::wholes)? {
        window = window.padding(&padding);
    }
    Ok(window.count_include_pad(op.or("count_include_pad", true, FileNode::truth)?))
}
