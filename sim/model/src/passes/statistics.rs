//! Keeps batch norms' running statistics in `f32`, whatever type the rest of the model runs in.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::DataType::{F32, KeptF32};
use crate::ir::{Function, Model, Node, Norm, NormKind, Op, Term, ValueId};

impl Model {
    /// The running statistics that a node is given, or that it moves. `updated` has the latter by their new values.
    pub(super) fn statistics_of<'n>(
        &self,
        node: &'n Node,
        updated: &'n FxHashMap<ValueId, ValueId>,
    ) -> &'n [ValueId] {
        match node.op {
            Op::Norm(Norm { kind: NormKind::Running, .. }) => &node.inputs[node.inputs.len() - 2..],
            _ => node.outputs.first().and_then(|new| updated.get(new)).map_or(&[], std::slice::from_ref),
        }
    }

    pub(super) fn updated(&self) -> FxHashMap<ValueId, ValueId> {
        self.updates.iter().map(|&(old, new)| (new, old)).collect()
    }
}

/// A tensor that something else reads too, as an exporter's merged zeros may be, keeps its type.
pub fn widen_statistics(model: &mut Model) {
    let (updated, mut statistics) = (model.updated(), FxHashSet::default());
    let mut others: FxHashSet<ValueId> = model.outputs.iter().map(|output| output.1).collect();
    for node in &model.nodes {
        let own = model.statistics_of(node, &updated);
        statistics.extend(own.iter().filter(|&&value| model.stored(value).is_some()));
        others.extend(node.inputs.iter().filter(|input| !own.contains(input)));
    }
    statistics.retain(|&value| !others.contains(&value) && model.type_of(value).ty == F32);
    for node in &mut model.nodes {
        if let Op::Map(Term::Apply(cast @ Function::Cast(_), _)) = &mut node.op
            && updated.get(&node.outputs[0]).is_some_and(|old| statistics.contains(old))
        {
            *cast = Function::Cast(KeptF32);
            model.values[node.outputs[0]].tensor_type.ty = KeptF32;
        }
    }
    statistics.into_iter().for_each(|value| model.values[value].tensor_type.ty = KeptF32);
}
