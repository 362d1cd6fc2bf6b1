//! The layers of networks, as rows of the table of ops.

use backend::error::{Error, Result};
use backend::tensor::Tensor;
use strum::VariantNames;

use super::form::{Form, Key, OPERAND, optional, required};
use super::node::{FileNode, OpEntry};
use super::ops::{GRAD, OUT, OUT_OR_IN_PLACE, X, views};
use crate::graph::Graph;
use crate::ops::{Activation, Norm, NormGradients, NormKind, NormTensors};

const ACTIVATION: Key =
    required("kind", Form::Choice(|| Activation::VARIANTS.to_vec()), "The function, such as `relu`");
const SOFTMAX_AXIS: Key =
    optional("axis", Form::Integer, "The axis along which it sums; the last by default");
const NORM: Key =
    required("kind", Form::Choice(|| NormKind::VARIANTS.to_vec()), "What the statistics are taken over");
const NORM_AXIS: Key =
    optional("axis", Form::Integer, "The first axis of a `layer` or `rms` norm; the last by default");
const GROUPS: Key = optional("groups", Form::Integer, "The groups of channels of a `group` norm");
const SCALE: Key = optional("scale", OPERAND, "What the normalised values are multiplied by");
const MEAN: Key = optional("mean", OPERAND, "The mean, which `norm` writes and `norm_grad` reads");
const INV_STD: Key = optional("inv_std", OPERAND, "Likewise 1 / sqrt(variance + eps)");
const TRAINING: Key = optional(
    "training",
    Form::Bool,
    "Whether a `batch` norm takes the batch's own statistics; true by default",
);

pub(super) const OPS: &[OpEntry] = &[
    OpEntry {
        name: "activation",
        about: "ReLU, the sigmoid, tanh, or either form of GELU",
        keys: &[ACTIVATION, X, OUT_OR_IN_PLACE],
        build: |g, op| {
            let [out] = optional_views(g, op, ["out"])?;
            g.activation(op.at("kind").choice()?, &op.at("x").view(g)?, out.as_ref())
        },
    },
    OpEntry {
        name: "activation_grad",
        about: "The gradient of an activation's input",
        keys: &[
            ACTIVATION,
            GRAD,
            optional("x", OPERAND, "The forward op's input, for a GELU"),
            optional("y", OPERAND, "The forward op's result, for the other kinds"),
            OUT,
        ],
        build: activation_grad,
    },
    OpEntry {
        name: "softmax",
        about: "exp(x) / sum(exp(x)) along an axis",
        keys: &[X, OUT_OR_IN_PLACE, SOFTMAX_AXIS],
        build: |g, op| {
            let [out] = optional_views(g, op, ["out"])?;
            g.softmax(&op.at("x").view(g)?, out.as_ref(), last_axis(op)?)
        },
    },
    OpEntry {
        name: "softmax_grad",
        about: "The gradient of a softmax's input",
        keys: &[GRAD, required("y", OPERAND, "The forward op's result"), OUT, SOFTMAX_AXIS],
        build: |g, op| {
            let [grad, y, out] = views(g, op, ["grad", "y", "out"])?;
            g.softmax_grad(&grad, &y, &out, last_axis(op)?)
        },
    },
    OpEntry {
        name: "log_softmax",
        about: "The logarithm of a softmax",
        keys: &[X, OUT_OR_IN_PLACE, SOFTMAX_AXIS],
        build: |g, op| {
            let [out] = optional_views(g, op, ["out"])?;
            g.log_softmax(&op.at("x").view(g)?, out.as_ref(), last_axis(op)?)
        },
    },
    OpEntry {
        name: "log_softmax_grad",
        about: "The gradient of a log-softmax's input",
        keys: &[GRAD, X, OUT, SOFTMAX_AXIS],
        build: |g, op| {
            let [grad, x, out] = views(g, op, ["grad", "x", "out"])?;
            g.log_softmax_grad(&grad, &x, &out, last_axis(op)?)
        },
    },
    OpEntry {
        name: "norm",
        about: "A layer, RMS, group or batch norm",
        keys: &[
            NORM,
            X,
            OUT,
            NORM_AXIS,
            GROUPS,
            SCALE,
            optional("bias", OPERAND, "What is added last"),
            MEAN,
            INV_STD,
            optional("eps", Form::Number, "What is added to the variance; 1e-5 by default"),
            optional("stable", Form::Bool, "Subtract the mean before summing the squares"),
            TRAINING,
            optional("running_mean", OPERAND, "A `batch` norm's running mean"),
            optional("running_var", OPERAND, "Its running variance"),
            optional("momentum", Form::Number, "The weight of this batch in those two; 0.1 by default"),
        ],
        build: |g, op| {
            let [x, out] = views(g, op, ["x", "out"])?;
            let given =
                optional_views(g, op, ["scale", "bias", "mean", "inv_std", "running_mean", "running_var"])?;
            let [scale, bias, mean, inv_std, running_mean, running_var] =
                given.each_ref().map(Option::as_ref);
            g.norm(norm(op)?, &x, &out, NormTensors { scale, bias, mean, inv_std, running_mean, running_var })
        },
    },
    OpEntry {
        name: "norm_grad",
        about: "The gradients of a norm's input, scale and bias",
        keys: &[
            NORM,
            GRAD,
            X,
            OUT,
            NORM_AXIS,
            GROUPS,
            SCALE,
            MEAN,
            INV_STD,
            TRAINING,
            optional("scale_grad", OPERAND, "Gets the gradient of the scale"),
            optional("bias_grad", OPERAND, "Gets the gradient of the bias"),
        ],
        build: |g, op| {
            let [grad, x, out] = views(g, op, ["grad", "x", "out"])?;
            let given = optional_views(g, op, ["scale", "mean", "inv_std", "scale_grad", "bias_grad"])?;
            let [scale, mean, inv_std, scale_grad, bias_grad] = given.each_ref().map(Option::as_ref);
            let tensors = NormTensors { scale, mean, inv_std, ..NormTensors::default() };
            g.norm_grad(
                norm(op)?,
                &grad,
                &x,
                tensors,
                NormGradients { x: &out, scale: scale_grad, bias: bias_grad },
            )
        },
    },
    OpEntry {
        name: "concat",
        about: "As `numpy.concatenate`",
        keys: &[
            OUT,
            required("inputs", Form::List(&OPERAND), "The tensors, in order"),
            optional("axis", Form::Integer, "The axis along which they are joined; 0 by default"),
        ],
        build: |g, op| {
            let inputs = op.at("inputs").each(|input| input.view(g))?;
            g.concat(&op.at("out").view(g)?, &Vec::from_iter(&inputs), op.or("axis", 0, FileNode::whole)?)
        },
    },
    OpEntry {
        name: "pad",
        about: "As `numpy.pad`, with a constant",
        keys: &[
            OUT,
            X,
            required("before", Form::List(&Form::Integer), "How many elements each axis gains at its start"),
            required("after", Form::List(&Form::Integer), "The same at its end"),
            optional("value", Form::Either(&[Form::Number, Form::Bool]), "The constant; 0 by default"),
        ],
        build: |g, op| {
            let [out, x] = views(g, op, ["out", "x"])?;
            let (before, after) = (op.at("before").wholes()?, op.at("after").wholes()?);
            g.pad(&out, &x, &before, &after, op.or("value", 0.0, FileNode::element)?)
        },
    },
];

fn optional_views<const N: usize>(
    graph: &Graph,
    op: FileNode,
    keys: [&str; N],
) -> Result<[Option<Tensor>; N]> {
    let mut views = keys.map(|_| None);
    for (view, key) in views.iter_mut().zip(keys) {
        *view = op.optional(key, |node| node.view(graph))?;
    }
    Ok(views)
}

fn last_axis(op: FileNode) -> Result<isize> {
    op.or("axis", -1, FileNode::whole)
}

fn activation_grad(graph: &mut Graph, op: FileNode) -> Result<()> {
    let kind: Activation = op.at("kind").choice()?;
    let (key, other, what) = if kind.keeps_input() { ("x", "y", "input") } else { ("y", "x", "result") };
    if op.get(key).is_none() || op.get(other).is_some() {
        return Err(Error::invalid(format!(
            "the gradient of `{}` is computed from the forward op's {what}",
            kind.name()
        ))
        .with_help(format!("give that as `{key}`, and no `{other}`")));
    }
    let [grad, kept, out] = views(graph, op, ["grad", key, "out"])?;
    graph.activation_grad(kind, &grad, &kept, &out)
}

fn norm(op: FileNode) -> Result<Norm> {
    let norm = Norm::new(op.at("kind").choice()?);
    let norm = op.or("axis", norm, |axis| Ok(norm.axis(axis.whole()?)))?;
    let norm = op.or("groups", norm, |groups| Ok(norm.groups(groups.whole()?)))?;
    let norm = op.or("eps", norm, |eps| Ok(norm.eps(eps.number()?)))?;
    let norm = op.or("momentum", norm, |momentum| Ok(norm.momentum(momentum.number()?)))?;
    let norm = op.or("training", norm, |training| Ok(norm.training(training.truth()?)))?;
    op.or("stable", norm, |stable| Ok(norm.stable(stable.truth()?)))
}
