//! What a model's run gets done.

use std::collections::BTreeSet;

use backend::error::{Error, Result};
use model::ir::Pass;
use traces::profile::ModelProfile;
use vertices::cost::amp_shape;

use super::scopes::labels_of;
use super::state::Lowering;
use super::trust::trust;
use crate::graph::Graph;

impl Lowering<'_> {
    pub fn profile(&self, graph: &Graph, chosen_stages: Vec<String>) -> Result<ModelProfile> {
        let (model, settings, target) = (self.model, self.settings, &graph.whole_chip);
        let (mut flops, mut tile_cycles) = (0.0, 0.0);
        for node in model.nodes.iter().filter(|node| node.pass != Pass::Recomputed && model.flops(node) > 0.0)
        {
            let ty = self.type_of(node.inputs[0]);
            let peak = amp_shape(target, ty, settings.partials_for(ty)).map_or(1, |unit| unit.macs_per_cycle);
            flops += model.flops(node);
            tile_cycles += model.flops(node) / (2 * peak) as f64;
        }
        let weights = self.prepared.weights.iter().filter(|weight| !weight.is_statistic);
        let (runs, trains) = (settings.runs(), settings.training.is_some());
        let modules = BTreeSet::<&str>::from_iter(model.nodes.iter().map(|node| &*node.origin.module));
        Ok(ModelProfile {
            weights: weights
                .map(|weight| model.type_of(weight.value).elements() as u64)
                .fold(0, u64::saturating_add),
            samples: self.batch()?.saturating_mul(runs).saturating_mul(graph.replicas.into()),
            repeats: if trains { settings.steps.into() } else { runs },
            trains,
            chosen_stages,
            modules: modules.into_iter().map(|module| Vec::from_iter(labels_of(module)).join("/")).collect(),
            trust: trust(model, trains, target),
            flops: flops * runs as f64 * f64::from(graph.replicas),
            seconds_at_peak: tile_cycles * runs as f64
                / f64::from(target.tiles() * graph.ipus)
                / target.clock_hz() as f64,
        })
    }

    /// The samples of one run.
    fn batch(&self) -> Result<u64> {
        let (dimensions, chosen) = (&self.prepared.dimensions, self.settings.batch_dim.as_deref());
        let leading = || self.model.inputs.first().and_then(|&input| self.shape_of(input).first());
        match (dimensions.get(chosen.unwrap_or("batch")), chosen) {
            (None, Some(name)) if name != "batch" => {
                Err(Error::unknown("dimension", name, dimensions.keys()))
            }
            (extent, _) => Ok(extent.or_else(leading).map_or(1, |&extent| extent as u64)),
        }
    }
}
