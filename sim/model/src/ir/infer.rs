//! The types and shapes of each op's results.

use super::op::{LossReduction, Norm, NormKind, Op};
use super::shape::{broadcast_shapes, count_elements};
use super::term::{Function, Term};
use super::types::{DataType, TensorType};
use crate::error::{ModelError, Result, ensure};

/// An op's own axes and spans are taken to be valid. What its inputs must agree on is checked.
pub(super) fn infer(op: &Op, inputs: &[&TensorType]) -> Result<Vec<TensorType>> {
    let x = inputs[0];
    let shape = match op {
        Op::Map(term) => return Ok(vec![map(term, inputs)?]),
        Op::Norm(norm) => return normalised(norm, inputs),
        Op::NormGrad(norm) => {
            let parameter = TensorType::new(x.ty, norm.shapes(&x.shape).1);
            let count = usize::from(norm.has_scale) + usize::from(norm.has_bias);
            return Ok([vec![x.clone()], vec![parameter; count]].concat());
        }
        Op::ArgBest { axis, .. } => {
            ensure!(x.shape[*axis] > 0, "axis {axis} of {x} has no elements to choose from");
            return Ok(vec![TensorType::new(DataType::I64, without(&x.shape, &[*axis]))]);
        }
        Op::Reshape(shape) => {
            ensure!(count_elements(shape)? == x.elements(), "cannot reshape {x} to {shape:?}");
            shape.clone()
        }
        Op::Broadcast(shape) => {
            ensure!(
                broadcast_shapes(&x.shape, shape).as_ref() == Some(shape),
                "cannot broadcast {x} to {shape:?}"
            );
            shape.clone()
        }
        Op::Permute(order) => order.iter().map(|&axis| x.shape[axis]).collect(),
        Op::Slice(spans) => spans.iter().map(|span| span.len).collect(),
        Op::Concat { axis } => concatenated(*axis, inputs)?,
        Op::Reduce { axes, .. } => without(&x.shape, axes),
        Op::Gather { axis } => {
            ensure!(inputs[1].ty.is_integer(), "the indices must be integers, but are {}", inputs[1]);
            [&x.shape[..*axis], &inputs[1].shape, &x.shape[axis + 1..]].concat()
        }
        Op::GatherGrad { axis, rows } => {
            [&x.shape[..*axis], &[*rows], &x.shape[axis + inputs[1].rank()..]].concat()
        }
        Op::MatMul => same_floats(inputs).and_then(|()| multiplied(x, inputs[1]))?,
        Op::Conv(convolution) => same_floats(inputs).and_then(|()| convolution.result_shape(x, inputs[1]))?,
        Op::ConvTranspose(_, shape) | Op::ConvWeightsGrad(_, shape) => {
            same_floats(inputs).map(|()| shape.clone())?
        }
        Op::MaxPool(pooling) | Op::AveragePool(pooling) => {
            same_floats(inputs).and_then(|()| pooling.result_shape(x))?
        }
        Op::MaxPoolGrad(_) => inputs[1].shape.clone(),
        Op::Embed { shape, .. } | Op::AveragePoolGrad(_, shape) => shape.clone(),
        Op::NllGrad(_) => return Ok(vec![inputs[2].clone()]),
        Op::HandOver(..) => return Ok(Vec::new()),
        Op::Nll(nll) => {
            let labels = inputs[1];
            let suits = x.rank() >= 2 && labels.shape == [&x.shape[..1], &x.shape[2..]].concat();
            ensure!(suits && labels.ty.is_integer(), "the labels ({labels}) do not suit the scores ({x})");
            if nll.reduction == LossReduction::None { labels.shape.clone() } else { Vec::new() }
        }
        Op::Softmax { .. } | Op::Activation(_) | Op::Dropout { .. } => {
            same_floats(&[x]).map(|()| x.shape.clone())?
        }
        Op::CumSum { .. } | Op::SoftmaxGrad { .. } | Op::ActivationGrad(_) => x.shape.clone(),
    };
    Ok(vec![TensorType::new(x.ty, shape)])
}

fn without(shape: &[usize], axes: &[usize]) -> Vec<usize> {
    (0..shape.len()).map(|axis| if axes.contains(&axis) { 1 } else { shape[axis] }).collect()
}

fn same_floats(inputs: &[&TensorType]) -> Result<()> {
    for input in inputs {
        ensure!(input.ty.is_float(), "it takes floating-point tensors, and is given {input}");
        ensure!(input.ty == inputs[0].ty, "the types of {} and {input} differ", inputs[0]);
    }
    Ok(())
}

fn map(term: &Term<usize>, inputs: &[&TensorType]) -> Result<TensorType> {
    let mut shape = Vec::new();
    for input in inputs {
        shape = broadcast_shapes(&shape, &input.shape).ok_or_else(|| {
            ModelError::invalid(format!("the shapes {shape:?} and {:?} do not broadcast", input.shape))
        })?;
    }
    Ok(TensorType::new(type_of(term, inputs)?.unwrap_or(DataType::F32), shape))
}

/// `None` while only literals decide it.
fn type_of(term: &Term<usize>, inputs: &[&TensorType]) -> Result<Option<DataType>> {
    let (function, operands) = match term {
        Term::Operand(position) => return Ok(Some(inputs[*position].ty)),
        Term::Literal(_) => return Ok(None),
        Term::Apply(function, operands) => (*function, operands),
    };
    let types = operands.iter().map(|operand| type_of(operand, inputs)).collect::<Result<Vec<_>>>()?;
    let mut values = types[usize::from(function == Function::Where)..].iter().flatten();
    let ty = values.next().copied();
    if let Some((ty, other)) = ty.zip(values.find(|&&other| Some(other) != ty)) {
        return Err(ModelError::invalid(format!(
            "the operands' types, {} and {}, differ",
            ty.name(),
            other.name()
        )));
    }
    Ok(match function {
        Function::Cast(ty) => Some(ty),
        _ if function.gives_bool() => Some(DataType::Bool),
        _ => ty,
    })
}

fn concatenated(axis: usize, inputs: &[&TensorType]) -> Result<Vec<usize>> {
    let mut shape = inputs[0].shape.clone();
    for input in &inputs[1..] {
        let agrees = input.ty == inputs[0].ty && without(&input.shape, &[axis]) == without(&shape, &[axis]);
        ensure!(agrees, "cannot join {} and {input} along axis {axis}", inputs[0]);
        shape[axis] = shape[axis].saturating_add(input.shape[axis]);
    }
    Ok(shape)
}

fn multiplied(a: &TensorType, b: &TensorType) -> Result<Vec<usize>> {
    let ((a_batch, a_matrix), (b_batch, b_matrix)) =
        (a.shape.split_at(a.rank() - 2), b.shape.split_at(b.rank() - 2));
    let (columns, rows) = (a_matrix[1], b_matrix[0]);
    ensure!(
        columns == rows,
        "cannot multiply {a} by {b}: the first has {columns} columns, and the second {rows} rows"
    );
    let batch = broadcast_shapes(a_batch, b_batch)
        .ok_or_else(|| ModelError::invalid(format!("cannot multiply {a} by {b}: their batches differ")))?;
    Ok([&batch[..], &[a_matrix[0], b_matrix[1]]].concat())
}

fn normalised(norm: &Norm, inputs: &[&TensorType]) -> Result<Vec<TensorType>> {
    let x = inputs[0];
    same_floats(&[x])?;
    if !matches!(norm.kind, NormKind::Layer(_) | NormKind::Rms(_)) {
        ensure!(x.rank() >= 2, "the input ({x}) must have a batch axis and a channel axis");
    }
    if let NormKind::Group(groups) = norm.kind {
        ensure!(
            groups > 0 && x.shape[1].is_multiple_of(groups),
            "{groups} groups do not divide the channels of {x}"
        );
    }
    let (statistics, parameters) = norm.shapes(&x.shape);
    for parameter in &inputs[1..] {
        let suits = parameter.shape == parameters && parameter.ty.is_float();
        ensure!(suits, "a norm of {x} takes floats of the shape {parameters:?}, and is given {parameter}");
    }
    let statistic = TensorType::new(DataType::KeptF32, statistics);
    Ok([vec![x.clone()], vec![statistic; 1 + usize::from(norm.has_mean())]].concat())
}
