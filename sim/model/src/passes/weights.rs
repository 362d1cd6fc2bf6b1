//! Tells a model's weights from its other stored tensors.

use std::sync::Arc;

use indexmap::IndexMap;

use crate::ir::{Model, Origin, Role, ValueId};

#[derive(Clone, Debug)]
pub struct Weight {
    pub value: ValueId,
    /// The file's nodes that read it or a view of it, less those that only make views.
    pub readers: Vec<Arc<Origin>>,
    /// It is a batch norm's running mean or variance, and so no weight to train or to count.
    pub is_statistic: bool,
    pub role: Option<Role>,
}

impl Weight {
    pub fn can_be_trained(&self) -> bool {
        !self.is_statistic && matches!(self.role, None | Some(Role::Trained))
    }
}

/// The floating-point initializers with an axis that the nodes read, less the masks. Where PyTorch has said
/// which tensors are parameters, its word counts instead of the axis. Views must still be nodes.
pub fn weights_of(model: &Model) -> Vec<Weight> {
    let (roots, updated) = (model.roots(), model.updated());
    let mut weights: IndexMap<ValueId, Weight> = IndexMap::new();
    for node in model.nodes.iter().filter(|node| !model.is_view(node)) {
        for &input in &node.inputs {
            let (value, tensor_type) = (roots[input], model.type_of(roots[input]));
            let Some(stored) = model.stored(value).filter(|stored| stored.is_initializer) else { continue };
            let role = stored.role;
            let is_weight = role.map_or(tensor_type.rank() > 0, |role| role != Role::Constant);
            if !is_weight || !tensor_type.ty.is_float() {
                continue;
            }
            let new = Weight { value, readers: Vec::new(), is_statistic: true, role };
            let weight = weights.entry(value).or_insert(new);
            weight.is_statistic &= model.statistics_of(node, &updated).contains(&input);
            if !weight.readers.last().is_some_and(|last| Arc::ptr_eq(last, &node.origin)) {
                weight.readers.push(node.origin.clone());
            }
        }
    }
    weights.into_values().filter(|weight| !model.is_mask(weight.value)).collect()
}
