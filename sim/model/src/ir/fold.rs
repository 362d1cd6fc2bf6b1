//! The results of ops whose inputs are all constants.

use super::constant::Constant;
use super::number::Number;
use super::op::{Activation, Op, Reduction, Span};
use super::shape::{broadcast_shapes, for_each_index};
use super::term::{Function, Term};
use super::types::TensorType;
use crate::error::{ModelError, Result, ensure};
use crate::limits::FOLDED_ELEMENTS;

/// `None` if the op is left to the chip, because of its kind or its size.
pub(super) fn fold(op: &Op, inputs: &[&Constant], result: &TensorType) -> Result<Option<Constant>> {
    let (x, TensorType { ty, shape }) = (inputs[0], result);
    let is_small = |shape: &[usize]| shape.iter().product::<usize>() <= FOLDED_ELEMENTS;
    Ok(Some(match op {
        Op::Broadcast(_) => x.broadcast(shape),
        _ if let Some(value) = x.as_fill().filter(|_| op.is_view()) => Constant::fill(*ty, shape, value),
        Op::Reshape(_) if let Some(reshaped) = x.reshaped(shape) => reshaped,
        Op::Map(term) => return map(term, inputs, result),
        Op::Activation(Activation::Relu) => {
            return map(&Term::Operand(0).binary(Function::Maximum, 0.0), inputs, result);
        }
        _ if !is_small(shape) || !is_small(x.shape()) => return Ok(None),
        Op::Reshape(_) => Constant::new(*ty, shape, x.to_vec()),
        Op::Permute(order) => taken(x, result, |index, source| {
            order.iter().zip(index).for_each(|(&axis, &position)| source[axis] = position);
        }),
        Op::Slice(spans) => taken(x, result, |index, source| in_spans(spans, index, source)),
        Op::Embed { spans, value, .. } => {
            let mut elements = vec![Number::Float(*value); result.elements()];
            let mut place = vec![0; shape.len()];
            for_each_index(x.shape(), |index| {
                in_spans(spans, index, &mut place);
                elements[flat(shape, &place)] = x.at(index);
            });
            Constant::new(*ty, shape, elements)
        }
        Op::Concat { axis } => concatenated(*axis, inputs, result),
        Op::Gather { axis } => gathered(*axis, x, inputs[1], result)?,
        Op::Reduce { kind, .. } if x.shape().iter().all(|&extent| extent > 0) => reduced(*kind, x, result),
        Op::CumSum { axis, reverse: false } => {
            let (mut sums, stride) = (x.to_vec(), shape[axis + 1..].iter().product::<usize>());
            for at in (0..sums.len()).filter(|at| at / stride % shape[*axis] > 0) {
                sums[at] = combine(Function::Add, sums[at - stride], sums[at]);
            }
            Constant::new(*ty, shape, sums)
        }
        // Rotary embeddings multiply positions by frequencies so, and `f16` is too coarse for those angles.
        Op::MatMul if x.shape().last() == Some(&1) => {
            return map(&Term::Operand(0).binary(Function::Multiply, Term::Operand(1)), inputs, result);
        }
        _ => return Ok(None),
    }))
}

fn map(term: &Term<usize>, inputs: &[&Constant], result: &TensorType) -> Result<Option<Constant>> {
    let ones = vec![1; result.rank()];
    let kept = inputs.iter().try_fold(ones, |shape, input| broadcast_shapes(&shape, input.kept_shape()));
    let Some(kept) = kept.filter(|kept| kept.iter().product::<usize>() <= FOLDED_ELEMENTS) else {
        return Ok(None);
    };
    let mut is_defined = true;
    let folded = Constant::from_fn(result.ty, &kept, |index| {
        term.evaluate(&|operand| inputs[operand].at(index)).unwrap_or_else(|| {
            is_defined = false;
            Number::Integer(0)
        })
    });
    ensure!(is_defined, "an integer is divided by 0");
    Ok(Some(folded.broadcast(&result.shape)))
}

/// Each element is the one of `x` at the index that `locate` writes.
fn taken(x: &Constant, result: &TensorType, locate: impl Fn(&[usize], &mut [usize])) -> Constant {
    let mut source = vec![0; x.shape().len()];
    Constant::from_fn(result.ty, &result.shape, |index| {
        locate(index, &mut source);
        x.at(&source)
    })
}

fn in_spans(spans: &[Span], index: &[usize], place: &mut [usize]) {
    for ((place, span), &number) in place.iter_mut().zip(spans).zip(index) {
        *place = span.position(number);
    }
}

/// The row-major position of an index, in a shape along whose axes of extent 1 it is ignored.
fn flat(shape: &[usize], index: &[usize]) -> usize {
    shape.iter().zip(index).fold(0, |flat, (&extent, &position)| flat * extent + position % extent)
}

fn concatenated(axis: usize, inputs: &[&Constant], result: &TensorType) -> Constant {
    let mut elements = vec![Number::Integer(0); result.elements()];
    let (mut start, mut place) = (0, vec![0; result.rank()]);
    for input in inputs {
        for_each_index(input.shape(), |index| {
            place.copy_from_slice(index);
            place[axis] += start;
            elements[flat(&result.shape, &place)] = input.at(index);
        });
        start += input.shape()[axis];
    }
    Constant::new(result.ty, &result.shape, elements)
}

fn gathered(axis: usize, table: &Constant, indices: &Constant, result: &TensorType) -> Result<Constant> {
    let (rows, end) = (table.shape()[axis], axis + indices.shape().len());
    if let Some(index) = indices.kept().map(Number::to_i64).find(|index| !(0..rows as i64).contains(index)) {
        return Err(ModelError::invalid(format!(
            "an index is outside the {rows} rows of its table, at {index}"
        )));
    }
    Ok(taken(table, result, |index, source| {
        source[..axis].copy_from_slice(&index[..axis]);
        source[axis] = indices.at(&index[axis..end]).to_i64() as usize;
        source[axis + 1..].copy_from_slice(&index[end..]);
    }))
}

fn reduced(kind: Reduction, x: &Constant, result: &TensorType) -> Constant {
    let function = match kind {
        Reduction::Sum | Reduction::Mean => Function::Add,
        Reduction::Max => Function::Maximum,
        Reduction::Min => Function::Minimum,
        Reduction::Product => Function::Multiply,
    };
    let mut totals: Vec<Option<Number>> = vec![None; result.elements()];
    for_each_index(x.shape(), |index| {
        let total = &mut totals[flat(&result.shape, index)];
        *total = Some(total.map_or(x.at(index), |total| combine(function, total, x.at(index))));
    });
    let count = if kind == Reduction::Mean { x.tensor_type().elements() / totals.len() } else { 1 };
    let finish = |total: Number| combine(Function::Divide, total, count.into());
    Constant::new(result.ty, &result.shape, totals.into_iter().flatten().map(finish))
}

/// `b` is never a divisor of 0.
fn combine(function: Function, a: Number, b: Number) -> Number {
    function.apply([a, b, b]).unwrap_or(a)
}
