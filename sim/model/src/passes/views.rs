//! Takes the views out of the list of nodes. They cost nothing, so each is made again wherever it is read, and only
//! whole tensors pass into a function or on to another stage.

use indexmap::IndexSet;

use crate::ir::{Model, Op, Source, View};

pub fn detach_views(model: &mut Model) {
    let mut chains = IndexSet::new();
    for node in std::mem::take(&mut model.nodes) {
        if !model.is_view(&node) {
            model.nodes.push(node);
            continue;
        }
        let input = node.inputs[0];
        let op = if node.op.is_view() { node.op } else { Op::Reshape(model.type_of(input).shape.clone()) };
        let earlier = model.view(input).map_or(0, |view| view.chain);
        let chain = 1 + chains.insert_full((earlier, format!("{op:?}"))).0;
        let view = View { op, input, root: model.root(input), chain };
        model.values[node.outputs[0]].source = Source::View(view.into());
    }
}
