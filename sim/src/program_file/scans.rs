//! The rows of the ops that scan along one axis.

use super::form::{Form, Key, optional, required};
use super::node::{FileNode, OpEntry};
use super::ops::{OUT, OUT_OR_IN_PLACE, X, views};

const AXIS: Key =
    optional("axis", Form::Integer, "The axis to search along; all of `x`, flattened, by default");

pub(super) const OPS: &[OpEntry] = &[
    OpEntry {
        name: "argmax",
        about: "The first position of the greatest element",
        keys: &[OUT, X, AXIS],
        build: |g, op| {
            let [out, x] = views(g, op, ["out", "x"])?;
            g.argmax(&out, &x, op.optional("axis", FileNode::whole)?)
        },
    },
    OpEntry {
        name: "argmin",
        about: "The first position of the least element",
        keys: &[OUT, X, AXIS],
        build: |g, op| {
            let [out, x] = views(g, op, ["out", "x"])?;
            g.argmin(&out, &x, op.optional("axis", FileNode::whole)?)
        },
    },
    OpEntry {
        name: "cumsum",
        about: "The sums up to and including each element",
        keys: &[
            X,
            OUT_OR_IN_PLACE,
            required("axis", Form::Integer, "The axis to sum along"),
            optional("reverse", Form::Bool, "Start from the end, as the gradient does"),
        ],
        build: |g, op| {
            let (x, out) = (op.at("x").view(g)?, op.optional("out", |out| out.view(g))?);
            g.cumsum(&x, out.as_ref(), op.at("axis").whole()?, op.or("reverse", false, FileNode::truth)?)
        },
    },
];
