//! What each forward node brings to the IPU that it is put on, measured on the model as compiled for one IPU.

use std::sync::Arc;

use backend::compile::Executable;
use backend::ids::StepId;
use model::ir::{Origin, Pass, Source, ValueId};
use rustc_hash::{FxHashMap, FxHashSet};

use super::prepare::Prepared;
use super::state::{Lowering, OPTIMIZER_STATE};
use crate::graph::Graph;

/// That of a node with its backward pass, or the sum of several.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Load {
    /// For one micro-batch, with its share of the update.
    pub cycles: f64,
    /// The bytes of its weights, with their state and gradients.
    pub resident: f64,
    /// The bytes that one micro-batch keeps for the backward pass.
    pub kept: f64,
}

impl Load {
    pub fn plus(self, other: Self, sign: f64) -> Self {
        Self {
            cycles: self.cycles + sign * other.cycles,
            resident: self.resident + sign * other.resident,
            kept: self.kept + sign * other.kept,
        }
    }
}

impl Lowering<'_> {
    /// A load for each node of `forward`, which is the model that this one was completed from.
    pub fn loads(
        &self,
        graph: &Graph,
        compiled: &Executable,
        forward: &Prepared,
        micro_batches: u32,
    ) -> Vec<Load> {
        let (model, mut loads) = (self.model, vec![Load::default(); forward.model.nodes.len()]);
        // All that comes from one node of the file goes to the last of its forward nodes.
        let places: FxHashMap<*const Origin, usize> = forward
            .model
            .nodes
            .iter()
            .zip(0..)
            .map(|(node, place)| (Arc::as_ptr(&node.origin), place))
            .collect();
        let cycles_of = |step: usize| {
            let phases =
                compiled.prices.get(StepId::new(step)).into_iter().flat_map(|priced| &priced.price.phases);
            phases
                .filter_map(|(phase, _)| phase.spans.iter().map(|span| span.cycles.total()).max())
                .sum::<u64>() as f64
        };
        let bytes_of = |value: ValueId| (model.type_of(value).elements() * self.type_of(value).size()) as f64;

        let trained = FxHashSet::from_iter(self.prepared.trained.iter().copied());
        let trained_bytes =
            trained.iter().map(|&weight| bytes_of(weight) as u128).sum::<u128>().max(1) as f64;
        let update: f64 =
            (0..graph.steps.len()).filter(|&step| graph.steps[step].in_optimizer).map(cycles_of).sum();
        let is_on_chip = |var| graph.known_layout(var).is_none_or(|layout| layout.off_chip().is_none());
        let state = graph
            .variables
            .iter_enumerated()
            .filter(|(var, variable)| variable.kind == Some(OPTIMIZER_STATE) && is_on_chip(*var));
        let state: f64 = state.map(|(_, variable)| (variable.len * variable.ty.size() as u64) as f64).sum();
        let gradients =
            self.optimizer.iter().flat_map(|optimizer| optimizer.state_tensors()).filter(|state| state.1);
        let gradients = gradients
            .map(|(tensor, _)| tensor.bytes() as f64)
            .sum::<f64>()
            .max(if micro_batches == 1 { trained_bytes } else { 0.0 });

        let (mut counted, mut made_forward) = (FxHashSet::default(), FxHashSet::<ValueId>::default());
        for (node, steps) in model.nodes.iter().zip(&self.steps_of) {
            let load = &mut loads[places[&Arc::as_ptr(&node.origin)]];
            load.cycles += steps.clone().map(cycles_of).sum::<f64>();
            made_forward.extend(node.outputs.iter().filter(|_| node.pass == Pass::Forward));
            for root in node.inputs.iter().map(|&input| model.root(input)) {
                let is_resident =
                    matches!(model.values[root].source, Source::Stored(_) | Source::Constant(_));
                let is_kept = node.pass != Pass::Forward && made_forward.contains(&root);
                if !(is_resident || is_kept) || !counted.insert(root) {
                    continue;
                }
                let share = if trained.contains(&root) { bytes_of(root) / trained_bytes } else { 0.0 };
                load.cycles += share * update / f64::from(micro_batches);
                load.resident += if is_resident { bytes_of(root) + share * (state + gradients) } else { 0.0 };
                load.kept += if is_kept { bytes_of(root) } else { 0.0 };
            }
        }
        loads
    }
}
