//! Takes the views out of the list of nodes. They cost nothing, so each is made again wherever it is read, and only
//! whole tensors pass into a function or on to another stage.

use indexmap::IndexSet;
use isa::ElementType;

use crate::ir::{Function, Model, Node, Op, Source, Term, View};

/// A cast between two types that the chip holds alike is a view too. `float` is the type that the user chose.
pub fn detach_views(model: &mut Model, float: Option<ElementType>) {
    let mut chains = IndexSet::new();
    for node in std::mem::take(&mut model.nodes) {
        let Some(op) = as_view(model, &node, float) else {
            model.nodes.push(node);
            continue;
        };
        let input = node.inputs[0];
        let earlier = model.view(input).map_or(0, |view| view.chain);
        let chain = 1 + chains.insert_full((earlier, format!("{op:?}"))).0;
        model.values[node.outputs[0]].source =
            Source::View(View { op, input, root: model.root(input), chain }.into());
    }
}

fn as_view(model: &Model, node: &Node, float: Option<ElementType>) -> Option<Op> {
    match &node.op {
        Op::Map(Term::Apply(Function::Cast(ty), operands)) if operands[0] == Term::Operand(0) => {
            let input = model.type_of(node.inputs[0]);
            (input.ty.on_chip(float) == ty.on_chip(float)).then(|| Op::Reshape(input.shape.clone()))
        }
        op => op.is_view().then(|| op.clone()),
    }
}
