//! A gradient on its way to an update.

use backend::error::Result;
use backend::tensor::Tensor;

use super::settings::Settings;
use super::weight::Weight;
use crate::graph::Graph;

#[derive(Clone, Debug)]
pub(crate) struct Gradient {
    pub tensor: Tensor,
    /// Whether it may be changed in place, as the user's own tensor never may.
    pub is_scratch: bool,
    /// Whether it needs nothing more from other replicas.
    pub is_combined: bool,
}

impl Gradient {
    /// What a step of this weight starts from.
    pub fn of(weight: &Weight, settings: &Settings) -> Self {
        Self {
            tensor: weight.accumulator.as_ref().unwrap_or(&weight.gradient).clone(),
            is_scratch: weight.accumulator.is_some(),
            is_combined: settings.replicas == 1,
        }
    }

    /// Combines the replicas' gradients. Under sharded state, only this replica's part is left.
    pub fn combine(&mut self, graph: &mut Graph, weight: &Weight, settings: &Settings) -> Result<()> {
        if std::mem::replace(&mut self.is_combined, true) {
            return Ok(());
        }
        let Some(layout) = &weight.shard else {
            self.make_scratch(graph, &weight.label("gradient"), None)?;
            return graph.all_reduce(&self.tensor, settings.across_replicas());
        };
        let part = weight.buffer(graph, "gradient", self.tensor.ty, layout);
        graph.reduce_scatter(&part, &self.tensor, settings.across_replicas())?;
        (self.tensor, self.is_scratch) = (part, true);
        Ok(())
    }

    /// Copies it unless it may be changed already. The copy is mapped like `like`, or else like itself.
    pub fn make_scratch(&mut self, graph: &mut Graph, label: &str, like: Option<&Tensor>) -> Result<()> {
        if !self.is_scratch {
            let copy = graph.temporary_like(label, self.tensor.ty, like.unwrap_or(&self.tensor))?;
            graph.copy(&copy, &self.tensor)?;
            (self.tensor, self.is_scratch) = (copy, true);
        }
        Ok(())
    }
}
