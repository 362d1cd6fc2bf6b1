//! The ops that compute. Each is a row of a table: its keys, and its call to the builder.

use backend::error::Result;
use backend::tensor::Tensor;
use strum::VariantNames;

use super::form::{Form, Key, OPERAND, SCALAR, optional, required};
use super::node::{FileNode, OpEntry};
use super::tensors;
use crate::graph::{Graph, Scalar};
use crate::ops::{Accumulation, Collective, MatMul, OutOfRange, PlanOptions, Reduction};

const ACCUMULATION: Key = required(
    "kind",
    Form::Choice(|| Accumulation::VARIANTS.to_vec()),
    "How the update is combined with the accumulator, such as `add`",
);
const ACCUM: Key = required("accum", OPERAND, "The accumulator");
const UPDATE: Key = required("update", OPERAND, "What is accumulated");
const FACTOR: Key = optional("factor", SCALAR, "The factor of the kind's formula; 1 by default");
const AXIS: Key = optional("axis", Form::Integer, "The axis that the indices run along; 0 by default");
const INDICES: Key = required("indices", OPERAND, "The `i32` or `u32` indices");
const OUT_OF_RANGE: Key = optional(
    "out_of_range",
    Form::Choice(|| OutOfRange::VARIANTS.to_vec()),
    "Whether an index that is negative or too large is a `fault`, the default, or is passed over",
);
const ALPHA: Key = optional("alpha", Form::Number, "The threshold; 1 by default");
pub(super) const GRAD: Key = required("grad", OPERAND, "The gradient of the result");
pub(super) const X: Key = required("x", OPERAND, "The input");
pub(super) const OUT: Key = required("out", OPERAND, "The result");
pub(super) const OUT_OR_IN_PLACE: Key = optional("out", OPERAND, "The result; `x` itself by default");
pub(super) const DST: Key = required("dst", OPERAND, "The tensor that is written");
pub(super) const PARTIALS: Key =
    optional("partials", Form::Choice(|| vec!["f32", "f16"]), "The type of the sums; `f32` by default");
pub(super) const AVAILABLE_MEMORY: Key =
    optional("available_memory", Form::Number, "The share of a tile that it may use; 0.6 by default");
pub(super) const WIDE_WEIGHT_LOADS: Key =
    optional("wide_weight_loads", Form::Bool, "Load the AMP units' weights 128 bits at a time");

pub(super) const OPS: &[OpEntry] = &[
    OpEntry {
        name: "copy",
        about: "Copies, with broadcasting. The only op that reaches `host` and `remote` tensors",
        keys: &[DST, required("src", OPERAND, "The tensor that is read")],
        build: |g, op| g.copy(&op.at("dst").view(g)?, &op.at("src").view(g)?),
    },
    OpEntry {
        name: "fill",
        about: "Sets every element to a constant",
        keys: &[DST, required("value", Form::Either(&[Form::Number, Form::Bool]), "The constant")],
        build: |g, op| g.fill(&op.at("dst").view(g)?, op.at("value").element()?),
    },
    OpEntry {
        name: "map",
        about: "Evaluates an element-wise expression",
        keys: &[OUT, required("expr", Form::Text, "An expression, such as `sqrt(x) * f32(y)`")],
        build: |g, op| g.map(&op.at("out").view(g)?, op.at("expr").expression(g)?),
    },
    OpEntry {
        name: "scaled_add",
        about: "dst += scale * src",
        keys: &[
            DST,
            required("src", OPERAND, "The tensor that is scaled"),
            required("scale", SCALAR, "A number, or a tensor of one element"),
        ],
        build: |g, op| {
            g.scaled_add(&op.at("dst").view(g)?, &op.at("src").view(g)?, op.at("scale").scalar(g)?)
        },
    },
    OpEntry {
        name: "reduce",
        about: "Combines the elements along some axes",
        keys: &[
            OUT,
            X,
            required(
                "kind",
                Form::Choice(|| Reduction::VARIANTS.to_vec()),
                "How the elements are combined, such as `sum`",
            ),
            optional("axes", Form::List(&Form::Integer), "The axes to reduce; all by default"),
        ],
        build: |g, op| {
            let axes = op.optional("axes", FileNode::wholes)?;
            g.reduce(&op.at("out").view(g)?, &op.at("x").view(g)?, op.at("kind").choice()?, axes.as_deref())
        },
    },
    OpEntry {
        name: "gather",
        about: "As `numpy.take`",
        keys: &[OUT, X, INDICES, AXIS, OUT_OF_RANGE],
        build: |g, op| {
            let [out, x, indices] = views(g, op, ["out", "x", "indices"])?;
            g.gather_with(&out, &x, &indices, op.or("axis", 0, FileNode::whole)?, out_of_range(op)?)
        },
    },
    OpEntry {
        name: "matmul",
        about: "out = a @ b. Leading axes are a batch",
        keys: &[
            OUT,
            required("a", OPERAND, "The left side"),
            required("b", OPERAND, "The right side"),
            optional("transpose_a", Form::Bool, "Swap the last two axes of `a`"),
            optional("transpose_b", Form::Bool, "Swap the last two axes of `b`"),
            PARTIALS,
            AVAILABLE_MEMORY,
            WIDE_WEIGHT_LOADS,
        ],
        build: |g, op| {
            let [out, a, b] = views(g, op, ["out", "a", "b"])?;
            let mut options = MatMul::default()
                .transpose_a(op.or("transpose_a", false, FileNode::truth)?)
                .transpose_b(op.or("transpose_b", false, FileNode::truth)?);
            options.plan = plan_options(op)?;
            g.matmul(&out, &a, &b, options)
        },
    },
    OpEntry {
        name: "accumulate",
        about: "Combines an update with an accumulator",
        keys: &[ACCUMULATION, ACCUM, UPDATE, FACTOR],
        build: |g, op| {
            let [accum, update] = views(g, op, ["accum", "update"])?;
            g.accumulate(op.at("kind").choice()?, &accum, &update, factor(g, op)?)
        },
    },
    OpEntry {
        name: "rescale_accumulate",
        about: "As `accumulate`, with the old state multiplied by a ratio",
        keys: &[
            ACCUMULATION,
            ACCUM,
            UPDATE,
            required("factor", SCALAR, "The factor of the kind's formula"),
            required("ratio", OPERAND, "A tensor of one element that multiplies the old state"),
        ],
        build: |g, op| {
            let [accum, update, ratio] = views(g, op, ["accum", "update", "ratio"])?;
            g.rescale_accumulate(op.at("kind").choice()?, &accum, &update, factor(g, op)?, &ratio)
        },
    },
    OpEntry {
        name: "sparse_accumulate",
        about: "Adds slices of an update at the indices: the gradient of `gather`",
        keys: &[ACCUMULATION, ACCUM, UPDATE, INDICES, AXIS, FACTOR, OUT_OF_RANGE],
        build: |g, op| {
            let [accum, update, indices] = views(g, op, ["accum", "update", "indices"])?;
            let axis = op.or("axis", 0, FileNode::whole)?;
            let (kind, factor) = (op.at("kind").choice()?, factor(g, op)?);
            g.sparse_accumulate_with(kind, &accum, &update, &indices, axis, factor, out_of_range(op)?)
        },
    },
    OpEntry {
        name: "sgd1_accl_update",
        about: "accl = smm1 * accl + swd1 * weights",
        keys: &[
            required("accl", OPERAND, "The velocity"),
            required("weights", OPERAND, "The weights"),
            required("smm1", SCALAR, "The momentum"),
            required("swd1", SCALAR, "The scaled weight decay"),
        ],
        build: |g, op| {
            let [accl, weights] = views(g, op, ["accl", "weights"])?;
            g.sgd1_accl_update(&accl, &weights, op.at("smm1").scalar(g)?, op.at("swd1").scalar(g)?)
        },
    },
    OpEntry {
        name: "increment_mod",
        about: "(x + increment) % modulus",
        keys: &[
            X,
            OUT_OR_IN_PLACE,
            required("increment", Form::Number, "The constant that is added"),
            required("modulus", Form::Number, "The constant that the sum is divided by"),
        ],
        build: |g, op| {
            let (x, out) = (op.at("x").view(g)?, op.optional("out", |out| out.view(g))?);
            g.increment_mod(&x, out.as_ref(), op.at("increment").number()?, op.at("modulus").number()?)
        },
    },
    OpEntry {
        name: "thresholded_relu",
        about: "where(x <= alpha, 0, x)",
        keys: &[X, OUT_OR_IN_PLACE, ALPHA],
        build: |g, op| {
            let (x, out) = (op.at("x").view(g)?, op.optional("out", |out| out.view(g))?);
            g.thresholded_relu(&x, out.as_ref(), op.or("alpha", 1.0, FileNode::number)?)
        },
    },
    OpEntry {
        name: "thresholded_relu_grad",
        about: "where(x <= alpha, 0, 1) * grad",
        keys: &[GRAD, X, OUT, ALPHA],
        build: |g, op| {
            let [grad, x, out] = views(g, op, ["grad", "x", "out"])?;
            g.thresholded_relu_grad(&grad, &x, &out, op.or("alpha", 1.0, FileNode::number)?)
        },
    },
    OpEntry {
        name: "all_reduce",
        about: "Combines a tensor across the replicas, in place",
        keys: &[X, required("kind", Form::Choice(|| Collective::VARIANTS.to_vec()), "`sum` or `mean`")],
        build: |g, op| g.all_reduce(&op.at("x").view(g)?, op.at("kind").choice()?),
    },
];

pub(super) fn views<const N: usize>(graph: &Graph, op: FileNode, keys: [&str; N]) -> Result<[Tensor; N]> {
    let views: Vec<Tensor> = keys.iter().map(|key| op.at(key).view(graph)).collect::<Result<_>>()?;
    Ok(std::array::from_fn(|position| views[position].clone()))
}

fn factor(graph: &Graph, op: FileNode) -> Result<Scalar> {
    op.or("factor", 1.0.into(), |factor| factor.scalar(graph))
}

fn out_of_range(op: FileNode) -> Result<OutOfRange> {
    op.or("out_of_range", OutOfRange::Fault, FileNode::choice)
}

pub(super) fn plan_options(op: FileNode) -> Result<PlanOptions> {
    let mut options =
        PlanOptions::default().wide_weight_loads(op.or("wide_weight_loads", false, FileNode::truth)?);
    if let Some(partials) = op.optional("partials", tensors::element_type)? {
        options = options.partials(partials);
    }
    if let Some(share) = op.optional("available_memory", FileNode::number)? {
        options = options.available_memory(share);
    }
    Ok(options)
}
