//! Joins a model's backward pass to an optimizer.

use backend::error::Result;
use backend::tensor::Tensor;
use model::ir::{HandOver, ValueId};

use super::state::{GRADIENTS, Lowering, OPTIMIZER_STATE};
use crate::graph::Graph;
use crate::optimizers::{GradientPart, OPTIMIZER};

/// The part of the saved state that counts the runs so far, from which dropout goes on.
pub(crate) const RUNS: &str = "opt.runs";

impl Lowering<'_> {
    pub fn declare_optimizer(&mut self, graph: &mut Graph) -> Result<()> {
        let Some(training) = &self.settings.training else { return Ok(()) };
        let mut optimizer = training.optimizer.clone().set("accumulation_steps", self.settings.micro_batches);
        for weight in self.prepared.trained.iter().map(|weight| &self.resident[weight]) {
            let gradient = graph.temporary_like(&format!("{} (gradient)", weight.name), weight.ty, weight)?;
            graph.variables[gradient.var].kind = Some(GRADIENTS);
            optimizer = optimizer.weight(weight, &gradient);
        }
        let optimizer = graph.add_optimizer(OPTIMIZER, optimizer)?;
        for (tensor, is_accumulator) in optimizer.state_tensors() {
            graph.variables[tensor.var].kind = Some(if is_accumulator { GRADIENTS } else { OPTIMIZER_STATE });
        }
        self.optimizer = Some(optimizer);
        Ok(())
    }

    pub fn hand_over(
        &mut self,
        graph: &mut Graph,
        kind: HandOver,
        target: ValueId,
        inputs: &[Tensor],
    ) -> Result<()> {
        let part = match kind {
            HandOver::Statistic => return graph.named("running").copy(&self.resident[&target], &inputs[0]),
            HandOver::Gradient => GradientPart::Whole(&inputs[0]),
            HandOver::Rows { axis } => GradientPart::Rows { rows: &inputs[0], indices: &inputs[1], axis },
        };
        let (Some(optimizer), Some((place, has_had_one))) = (&self.optimizer, self.taken.get_mut(&target))
        else {
            unreachable!("only a trained weight is handed a gradient")
        };
        let is_first = !std::mem::replace(has_had_one, true);
        graph.take_gradient(optimizer, *place, part, is_first, self.micro_batch.as_ref())
    }
}
