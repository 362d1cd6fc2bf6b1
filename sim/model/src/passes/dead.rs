//! Drops the nodes that no result depends on.

use index_vec::{IndexVec, index_vec};

use crate::ir::{Model, ValueId};

pub fn drop_dead_nodes(model: &mut Model) {
    let mut is_needed: IndexVec<ValueId, bool> = index_vec![false; model.values.len()];
    model.results().for_each(|result| is_needed[result] = true);
    model.nodes.reverse();
    model.nodes.retain(|node| {
        let is_live = node.op.is_hand_over() || node.outputs.iter().any(|&output| is_needed[output]);
        node.inputs.iter().for_each(|&input| is_needed[input] |= is_live);
        is_live
    });
    model.nodes.reverse();
}
