//! Joins a model's backward pass to an optimizer.

use backend::error::{Error, Result};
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
        for &weight in &self.prepared.trained {
            let weight = &graph.tensor(self.name_of(weight))?;
            let (label, ipu) = (format!("{} (gradient)", weight.name), graph.variables[weight.var].ipu);
            let gradient = graph.on_ipu(ipu, |graph| graph.temporary_like(&label, weight.ty, weight))?;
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
        let (ipu, stage, name) = (graph.context.ipu, self.finished.len(), self.name_of(target));
        let part = match kind {
            HandOver::Statistic => {
                return graph.named("running").copy(&self.resident[&(target, ipu)], &inputs[0]);
            }
            HandOver::Gradient => GradientPart::Whole(&inputs[0]),
            HandOver::Rows { axis } => GradientPart::Rows { rows: &inputs[0], indices: &inputs[1], axis },
        };
        let (Some(optimizer), Some((place, first_stage))) = (&self.optimizer, self.taken.get_mut(&target))
        else {
            unreachable!("only a trained weight is handed a gradient")
        };
        let is_first = first_stage.is_none();
        if *first_stage.get_or_insert(stage) != stage && optimizer.keeps_a_running_mean() {
            return Err(Error::invalid(format!(
                "two stages share `{name}`, so its gradient can be no `running_mean`"
            ))
            .with_help("set `opt.accumulation` to `mean`, which gives the same update"));
        }
        graph.take_gradient(optimizer, *place, part, is_first, self.micro_batch.as_ref())
    }
}
