//! Finds which values lie as a matmul leaves its result, since the ops that go element by element keep a layout.

use index_vec::{IndexVec, index_vec};

use crate::ir::{Model, Op, ValueId};

/// For each value, the position of the matmul whose layout it has, if any. The views must be detached.
///
/// A weight's gradient has none: PopLibs plans it to lie as the weight does.
pub fn deciding_matmuls(model: &Model) -> IndexVec<ValueId, Option<usize>> {
    let for_weights = weights_gradients(model);
    let mut matmuls = index_vec![None; model.values.len()];
    for (position, node) in model.nodes.iter().enumerate() {
        let Some(&result) = node.outputs.first() else { continue };
        for &input in &node.inputs {
            matmuls[input] = matmuls[before_reshaping(model, input)];
        }
        let is_like_result = |&&input: &&ValueId| model.type_of(input).shape == model.type_of(result).shape;
        let is_empty = |&input: &ValueId| model.type_of(input).elements() == 0;
        matmuls[result] = match &node.op {
            Op::MatMul => (!for_weights[result] && !node.inputs.iter().any(is_empty)).then_some(position),
            op if keeps_layout(op) => {
                node.inputs.iter().filter(is_like_result).find_map(|&input| matmuls[input])
            }
            _ => None,
        };
    }
    matmuls
}

fn keeps_layout(op: &Op) -> bool {
    matches!(
        op,
        Op::Map(_)
            | Op::Activation(_)
            | Op::ActivationGrad(_)
            | Op::Norm(_)
            | Op::NormGrad(_)
            | Op::Softmax { .. }
            | Op::SoftmaxGrad { .. }
            | Op::Dropout { .. }
    )
}

/// Goes back through the views that only split or join the axes which number the rows.
fn before_reshaping(model: &Model, mut value: ValueId) -> ValueId {
    let columns = |value: ValueId| model.type_of(value).shape.last();
    while let Some(view) = model.view(value)
        && matches!(view.op, Op::Reshape(_))
        && columns(view.input) == columns(value)
    {
        value = view.input;
    }
    value
}

/// Whether each value is handed over, or is a term of one that is.
fn weights_gradients(model: &Model) -> IndexVec<ValueId, bool> {
    let mut is_gradient = index_vec![false; model.values.len()];
    for node in model.nodes.iter().rev() {
        let is_term = |input: ValueId| match (&node.op, &node.outputs[..]) {
            (Op::Map(_) | Op::Concat { .. } | Op::Embed { .. }, &[result]) => {
                is_gradient[result] && model.type_of(input).rank() == model.type_of(result).rank()
            }
            (op, _) => op.is_hand_over(),
        };
        for input in Vec::from_iter(node.inputs.iter().copied().filter(|&input| is_term(input))) {
            is_gradient[model.root(input)] = true;
        }
    }
    is_gradient
}
