//! Finds the adds of attention masks. A mask holds a number so low that it stands for minus infinity, so a sum that
//! passes the end of `f16` has lost nothing.

use rustc_hash::FxHashSet;

use crate::ir::{Function, Model, Number, Op, Term, ValueId};

impl Model {
    /// Whether a constant, or a tensor in the model's own file, holds -65,504 or less.
    pub fn is_mask(&self, value: ValueId) -> bool {
        let is_low = |number: Number| number.to_f64() <= half::f16::MIN.to_f64();
        self.type_of(value).ty.is_float()
            && (self.constant(value).is_some_and(|constant| constant.kept().any(is_low))
                || self.stored(value).is_some_and(|stored| stored.reaches_down_to(half::f16::MIN.into())))
    }
}

pub fn mark_masks(model: &mut Model) {
    let (roots, mut masks) = (model.roots(), FxHashSet::default());
    let mut nodes = std::mem::take(&mut model.nodes);
    for node in
        nodes.iter_mut().filter(|node| matches!(node.op, Op::Map(_) | Op::Concat { .. } | Op::Embed { .. }))
    {
        let has_mask =
            node.inputs.iter().any(|&input| masks.contains(&roots[input]) || model.is_mask(roots[input]));
        if has_mask && model.type_of(node.outputs[0]).ty.is_float() {
            masks.insert(node.outputs[0]);
            if let Op::Map(Term::Apply(function @ Function::Add, _)) = &mut node.op {
                *function = Function::AddMask;
            }
        }
    }
    model.nodes = nodes;
}
