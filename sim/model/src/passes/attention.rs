//! Finds attentions: two matmuls with a softmax over the rows of the first's result between them.

use rustc_hash::FxHashMap;

use crate::ir::{Model, Node, Op, TensorType, ValueId};

/// Scaling, biases, masks, casts and dropout lie between the three.
const LONGEST_CHAIN: usize = 12;

/// The positions of each attention's two matmuls. The views must be detached.
pub fn attentions(model: &Model) -> Vec<[usize; 2]> {
    let made = model
        .nodes
        .iter()
        .enumerate()
        .filter_map(|(position, node)| Some((*node.outputs.first()?, position)));
    let walk = Walk { model, producers: made.collect() };
    let pair = |(second, node): (usize, &Node)| {
        let rank = model.type_of(*node.inputs.first().filter(|_| node.op == Op::MatMul)?).rank();
        let softmax =
            walk.back_to(node.inputs[0], &Op::Softmax { axis: rank - 1, log: false }, LONGEST_CHAIN)?;
        let first = walk.back_to(model.nodes[softmax].inputs[0], &Op::MatMul, LONGEST_CHAIN)?;
        let [scores, result] = [first, second].map(|matmul| model.type_of(model.nodes[matmul].outputs[0]));
        let rows =
            |matrices: &TensorType| matrices.elements().checked_div(matrices.shape[matrices.rank() - 1]);
        let is_plain = [first, second].iter().all(|&matmul| walk.has_own_batches(matmul));
        (is_plain && rows(scores) == rows(result) && result.elements() > 0).then_some([first, second])
    };
    model.nodes.iter().enumerate().filter_map(pair).collect()
}

struct Walk<'m> {
    model: &'m Model,
    producers: FxHashMap<ValueId, usize>,
}

impl Walk<'_> {
    /// The node of this op that a value comes from, through steps that leave each element in its row.
    fn back_to(&self, value: ValueId, op: &Op, steps: usize) -> Option<usize> {
        let (model, steps) = (self.model, steps.checked_sub(1)?);
        let matrices = |value: ValueId| {
            let tensor_type = model.type_of(value);
            (tensor_type.elements(), tensor_type.shape.last_chunk::<2>().copied())
        };
        let through =
            |input: ValueId| (matrices(input) == matrices(value)).then(|| self.back_to(input, op, steps))?;
        if let Some(view) = model.view(value) {
            return matches!(view.op, Op::Reshape(_)).then(|| through(view.input))?;
        }
        let position = *self.producers.get(&value)?;
        let node = &model.nodes[position];
        match (&node.op, op) {
            (Op::Softmax { axis, log: false }, Op::Softmax { .. }) => {
                (axis + 1 == model.type_of(value).rank()).then_some(position)
            }
            (Op::MatMul, Op::MatMul) => Some(position),
            (Op::Map(_) | Op::Dropout { .. }, _) => node.inputs.iter().copied().find_map(through),
            _ => None,
        }
    }

    /// Whether each matrix of the result has its own right operand, so that the batch does not become rows.
    fn has_own_batches(&self, matmul: usize) -> bool {
        let node = &self.model.nodes[matmul];
        let batches =
            |value: ValueId| self.model.type_of(value).shape.iter().rev().skip(2).product::<usize>();
        batches(node.outputs[0]) == 1 || batches(node.inputs[1]) > 1
    }
}
