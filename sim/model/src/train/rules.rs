//! The gradient of each op. A rule reads what PopART's reads, since that decides which activations are kept.

use super::derivatives::chain;
use crate::error::{ModelError, Result};
use crate::ir::Function::{Equal, Sqrt};
use crate::ir::{Builder, DataType, Expression, Node, Norm, NormKind, Op, Reduction, Span, Term, ValueId};

/// Appends the gradients of the node's `wanted` inputs, given that of its first result. Those that are 0 are `None`.
pub(super) fn gradients(
    builder: &mut Builder,
    node: &Node,
    grad: ValueId,
    wanted: &[bool],
) -> Result<Vec<Option<ValueId>>> {
    if let Op::Norm(norm) = node.op {
        return of_norm(builder, node, norm, grad, wanted);
    }
    let of_input = |(position, &is_wanted): (usize, &bool)| match is_wanted {
        true => gradient(builder, node, position, grad),
        false => Ok(None),
    };
    wanted.iter().enumerate().map(of_input).collect()
}

fn gradient(b: &mut Builder, node: &Node, position: usize, g: ValueId) -> Result<Option<ValueId>> {
    let (inputs, y) = (&node.inputs[..], node.outputs[0]);
    let (x, shape) = (inputs[position], b.shape(inputs[position]));
    match (&node.op, position) {
        (Op::Reshape(_), _) => b.reshape(g, &shape),
        (Op::Permute(order), _) => b.unpermute(g, order),
        (Op::Slice(spans), _) => b.apply(Op::Embed { shape, spans: spans.clone(), value: 0.0 }, &[g]),
        (Op::Broadcast(_), _) => summed_to(b, g, &shape),
        (Op::Embed { spans, .. }, _) => b.slice(g, spans.clone()),
        (&Op::Concat { axis }, _) => {
            let start = inputs[..position].iter().map(|&earlier| b.shape(earlier)[axis]).sum();
            b.slice_axis(g, axis, Span::run(start, shape[axis]))
        }
        (Op::Map(term), _) => {
            let expression = term.with_leaves(&mut |at| inputs[at].into());
            let Some(slope) = chain(&b.model, &expression, (y.into(), g.into()), x) else { return Ok(None) };
            b.map(slope).and_then(|whole| summed_to(b, whole, &shape))
        }
        (Op::Reduce { kind, axes }, _) => of_reduction(b, *kind, axes, [x, y, g]),
        (&Op::CumSum { axis, reverse }, _) => b.apply(Op::CumSum { axis, reverse: !reverse }, &[g]),
        (&Op::Gather { axis }, _) => b.apply(Op::GatherGrad { axis, rows: shape[axis] }, &[g, inputs[1]]),
        (Op::MatMul, _) => of_matmul(b, inputs, position, g),
        (Op::Conv(window), 0) => b.apply(Op::ConvTranspose(window.clone(), shape), &[g, inputs[1]]),
        (Op::Conv(window), _) => b.apply(Op::ConvWeightsGrad(window.clone(), shape), &[g, inputs[0]]),
        (Op::ConvTranspose(window, _), 0) => b.apply(Op::Conv(window.clone()), &[g, inputs[1]]),
        (Op::ConvTranspose(window, _), _) => {
            b.apply(Op::ConvWeightsGrad(window.clone(), shape), &[inputs[0], g])
        }
        (Op::MaxPool(window), _) => b.apply(Op::MaxPoolGrad(window.clone()), &[g, x]),
        (Op::AveragePool(window), _) => b.apply(Op::AveragePoolGrad(window.clone(), shape), &[g]),
        (&Op::Softmax { axis, log }, _) => {
            b.apply(Op::SoftmaxGrad { axis, log }, &[g, if log { x } else { y }])
        }
        (&Op::Activation(kind), _) => {
            b.apply(Op::ActivationGrad(kind), &[g, if kind.keeps_input() { x } else { y }])
        }
        (&Op::Dropout { p }, _) => b.apply(Op::Dropout { p }, &[g, inputs[1]]),
        (&Op::Nll(nll), _) => b.apply(Op::NllGrad(nll), &[g, inputs[1], x]),
        _ => Err(no_gradient("it")),
    }
    .map(Some)
}

pub(super) fn no_gradient(subject: &str) -> ModelError {
    ModelError::invalid(format!("{subject} has no gradient, and lies between a trained weight and the loss"))
        .with_help("freeze the weights before it with `--freeze`")
}

/// Undoes a broadcast from this shape.
fn summed_to(b: &mut Builder, g: ValueId, shape: &[usize]) -> Result<ValueId> {
    let added = b.rank(g) - shape.len();
    let axes = Vec::from_iter((0..b.rank(g)).filter(|&axis| axis < added || shape[axis - added] == 1));
    b.reduce(g, Reduction::Sum, &axes).and_then(|sums| b.reshape(sums, shape))
}

fn of_reduction(
    b: &mut Builder,
    kind: Reduction,
    axes: &[usize],
    [x, y, g]: [ValueId; 3],
) -> Result<ValueId> {
    let (shape, ty) = (b.shape(x), b.data_type(x));
    let mut reduced = |term: Expression, kind| b.map(term).and_then(|terms| b.reduce(terms, kind, axes));
    match kind {
        Reduction::Sum => b.broadcast(g, &shape),
        Reduction::Mean => {
            let count: usize = axes.iter().map(|&axis| shape[axis]).product();
            b.broadcast(g, &shape).and_then(|spread| b.map(Term::from(spread) / count as f64))
        }
        // Elements that tie share the gradient.
        Reduction::Max | Reduction::Min => {
            let is_best = Term::from(x).binary(Equal, y);
            let ties = reduced(is_best.clone().cast(ty), Reduction::Sum)?;
            b.map(is_best.select(Term::from(g) / ties, 0.0))
        }
        // Each element's slope is the product of the others, which one 0 among them makes 0.
        Reduction::Product => {
            let is_zero = Term::from(x).binary(Equal, 0.0);
            let factor = is_zero.clone().select(1.0, x);
            let zeros = reduced(is_zero.clone().cast(ty), Reduction::Sum)?;
            let product = reduced(factor.clone(), Reduction::Product)?;
            b.map(is_zero.cast(ty).binary(Equal, zeros).select(Term::from(g) * product / factor, 0.0))
        }
    }
}

fn of_matmul(b: &mut Builder, inputs: &[ValueId], position: usize, mut g: ValueId) -> Result<ValueId> {
    let (x, mut other, shape) = (inputs[position], inputs[1 - position], b.shape(inputs[position]));
    // A batch that shares the right operand is only more rows, so the matmul itself sums over it.
    if position == 1 && shape[..shape.len() - 2].iter().all(|&extent| extent == 1) {
        (g, other) = (as_rows(b, g, shape.len())?, as_rows(b, other, shape.len())?);
    }
    let turned = b.transpose(other)?;
    let [left, right] = if position == 0 { [g, turned] } else { [turned, g] };
    // The gradient of a transposed tensor is made in that tensor's own order, which saves a transposition.
    let is_turned = |order: &[usize]| order[order.len() - 2] > order[order.len() - 1];
    let product = if matches!(b.producer(x), Some(Node { op: Op::Permute(order), .. }) if is_turned(order)) {
        let operands = [b.transpose(right)?, b.transpose(left)?];
        b.apply(Op::MatMul, &operands).and_then(|product| b.transpose(product))?
    } else {
        b.apply(Op::MatMul, &[left, right])?
    };
    summed_to(b, product, &shape)
}

/// One matrix of all the rows, with `rank` axes.
fn as_rows(b: &mut Builder, x: ValueId, rank: usize) -> Result<ValueId> {
    let shape = b.shape(x);
    let (leading, columns) = shape.split_at(shape.len() - 1);
    b.reshape(x, &[&vec![1; rank - 2][..], &[leading.iter().product()], columns].concat())
}

fn of_norm(
    b: &mut Builder,
    node: &Node,
    norm: Norm,
    g: ValueId,
    wanted: &[bool],
) -> Result<Vec<Option<ValueId>>> {
    let read = &node.inputs[..=usize::from(norm.has_scale)];
    let mut all = b.apply_all(Op::NormGrad(norm), &[&[g], read, &node.outputs[1..]].concat())?;
    // PyTorch exports a batch norm that keeps no statistics as one that is given the batch's own.
    if let (NormKind::Running, &[_, scale, _, mean, variance], &[_, of_scale, of_bias]) =
        (norm.kind, &node.inputs[..], &all[..])
    {
        let wide = |value: ValueId| Term::from(value).cast(DataType::KeptF32);
        let shifted = wide(variance) + norm.eps;
        let of_mean = -wide(of_bias) * wide(scale) / shifted.clone().unary(Sqrt);
        let of_variance = wide(of_scale) * wide(scale) * -0.5 / shifted;
        for (statistic, slope) in [(mean, of_mean), (variance, of_variance)] {
            all.push(b.map(slope.cast(b.data_type(statistic)))?);
        }
    }
    Ok(all.into_iter().zip(wanted).map(|(gradient, is_wanted)| is_wanted.then_some(gradient)).collect())
}
