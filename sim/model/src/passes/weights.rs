//! Tells a model's weights from its other stored tensors.

use std::sync::Arc;

use indexmap::IndexMap;

use crate::ir::{Model, Origin, ValueId};

#[derive(Clone, Debug)]
pub struct Weight {
    pub value: ValueId,
    /// The file's nodes that read it or a view of it, less those that only make views.
    pub readers: Vec<Arc<Origin>>,
    /// It is a batch norm's running mean or variance, and so no weight to train or to count.
    pub is_statistic: bool,
}

/// The floating-point initializers with an axis that the nodes read, less the masks. Views must still be nodes.
pub fn weights_of(model: &Model) -> Vec<Weight> {
    let (roots, updated) = (model.roots(), model.updated());
    let mut weights: IndexMap<ValueId, Weight> = IndexMap::new();
    for node in model.nodes.iter().filter(|node| !node.op.is_view()) {
        for &input in &node.inputs {
            let (value, tensor_type) = (roots[input], model.type_of(roots[input]));
            let is_initializer = model.stored(value).is_some_and(|stored| stored.is_initializer);
            if !is_initializer || !tensor_type.ty.is_float() || tensor_type.rank() == 0 {
                continue;
            }
            let weight =
                weights.entry(value).or_insert(Weight { value, readers: Vec::new(), is_statistic: true });
            weight.is_statistic &= model.statistics_of(node, &updated).contains(&input);
            if !weight.readers.last().is_some_and(|last| Arc::ptr_eq(last, &node.origin)) {
                weight.readers.push(node.origin.clone());
            }
        }
    }
    weights.into_values().filter(|weight| !model.is_mask(weight.value)).collect()
}
