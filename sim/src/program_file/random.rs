//! The rows of the ops that draw random bits.

use backend::error::Result;

use super::form::{Form, Key, SCALAR, optional, required};
use super::node::{FileNode, OpEntry};
use super::ops::{DST, GRAD, OUT, OUT_OR_IN_PLACE, X, views};
use crate::graph::{Graph, Scalar};

const P: Key = required("p", Form::Number, "The probability that an element becomes 0");
const MASK_SEED: Key = required(
    "seed",
    SCALAR,
    "A whole number, or a `u32` tensor of one element. It pairs a dropout with its gradient",
);
const FILL_SEED: Key =
    optional("seed", SCALAR, "A whole number, or a `u32` tensor of one element; 0 by default");

pub(super) const OPS: &[OpEntry] = &[
    OpEntry {
        name: "dropout",
        about: "Zeroes random elements, and divides the rest by 1 - p",
        keys: &[X, OUT_OR_IN_PLACE, P, MASK_SEED],
        build: |g, op| {
            let (x, out) = (op.at("x").view(g)?, op.optional("out", |out| out.view(g))?);
            g.dropout(&x, out.as_ref(), op.at("p").number()?, seed(g, op)?)
        },
    },
    OpEntry {
        name: "dropout_grad",
        about: "Applies the mask of the last `dropout` with this seed to a gradient",
        keys: &[GRAD, X, OUT, P, MASK_SEED],
        build: |g, op| {
            let [grad, x, out] = views(g, op, ["grad", "x", "out"])?;
            g.dropout_grad(&grad, &x, &out, op.at("p").number()?, seed(g, op)?)
        },
    },
    OpEntry {
        name: "random_uniform",
        about: "Fills a tensor from a uniform distribution",
        keys: &[
            DST,
            optional("low", Form::Number, "The least value; 0 by default"),
            optional("high", Form::Number, "The values are below this; 1 by default"),
            FILL_SEED,
        ],
        build: |g, op| {
            let (low, high) = (op.or("low", 0.0, FileNode::number)?, op.or("high", 1.0, FileNode::number)?);
            g.random_uniform(&op.at("dst").view(g)?, low, high, seed(g, op)?)
        },
    },
    OpEntry {
        name: "random_normal",
        about: "Fills a tensor from a normal distribution",
        keys: &[
            DST,
            optional("mean", Form::Number, "The mean; 0 by default"),
            optional("std", Form::Number, "The standard deviation; 1 by default"),
            FILL_SEED,
        ],
        build: |g, op| {
            let (mean, std) = (op.or("mean", 0.0, FileNode::number)?, op.or("std", 1.0, FileNode::number)?);
            g.random_normal(&op.at("dst").view(g)?, mean, std, seed(g, op)?)
        },
    },
];

fn seed(graph: &Graph, op: FileNode) -> Result<Scalar> {
    op.or("seed", 0.0.into(), |seed| seed.scalar(graph))
}
