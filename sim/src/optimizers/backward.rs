//! Takes a model's gradients one by one, as its backward pass makes them, so that none is kept waiting.

use std::sync::atomic::Ordering;

use backend::error::{Error, Result};
use backend::tensor::Tensor;
use isa::ElementType::F32;

use super::gradient::Gradient;
use super::handle::OptimizerHandle;
use super::location::Duty;
use super::pass::OptimizerPass;
use super::weight::Weight;
use crate::graph::{Graph, Scalar};
use crate::ops::{Accumulation, Expr};

/// What one reader of a weight adds to its gradient.
#[derive(Clone, Copy)]
pub(crate) enum GradientPart<'t> {
    Whole(&'t Tensor),
    /// A gather's: these slices, at these indices along the axis.
    Rows {
        rows: &'t Tensor,
        indices: &'t Tensor,
        axis: usize,
    },
}

impl GradientPart<'_> {
    fn add_to(self, graph: &mut Graph, sum: &Tensor, factor: Scalar) -> Result<()> {
        let kind = if factor.is(1.0) { Accumulation::Add } else { Accumulation::DampenedAdd };
        match self {
            Self::Whole(part) => graph.accumulate(kind, sum, part, factor),
            Self::Rows { rows, indices, axis } => {
                graph.sparse_accumulate(kind, sum, rows, indices, axis as isize, factor)
            }
        }
    }

    /// The part with the weight's shape. Rows are spread over the weight's own tensor for its gradient.
    fn whole(self, graph: &mut Graph, weight: &Weight) -> Result<Tensor> {
        if let Self::Whole(part) = self {
            return Ok(part.clone());
        }
        graph.named("zero").fill(&weight.gradient, 0.0)?;
        self.add_to(graph, &weight.gradient, 1.0.into()).map(|()| weight.gradient.clone())
    }
}

impl OptimizerHandle {
    /// What a loss must be multiplied by before it is differentiated.
    pub(crate) fn loss_scaling(&self) -> Result<f64> {
        let settings = &self.0.settings;
        match settings[0].scalar("loss_scaling") {
            Scalar::Constant(scale) if settings.iter().all(|group| group.is("loss_scaling", scale)) => {
                Ok(scale)
            }
            _ => Err(Error::invalid(
                "a model has one loss, so its `loss_scaling` is one number for all the weights",
            )),
        }
    }

    pub(crate) fn keeps_a_running_mean(&self) -> bool {
        self.0.counter.is_some()
    }

    /// The state on the chip, each tensor with whether it accumulates gradients.
    pub(crate) fn state_tensors(&self) -> impl Iterator<Item = (&Tensor, bool)> {
        let accumulators = self.0.accumulators().map(|tensor| (tensor, true));
        self.0.moments().map(|tensor| (tensor, false)).chain(accumulators)
    }
}

impl Graph {
    /// Comes before all the gradients of a step that has them from [`take_gradient`](Self::take_gradient).
    pub(crate) fn expect_gradients(&mut self, OptimizerHandle(optimizer): &OptimizerHandle) -> Result<()> {
        optimizer.accumulated.store(true, Ordering::Relaxed);
        let Some(taken) = &optimizer.records.taken else { return Ok(()) };
        OptimizerPass::lower(self, optimizer, |pass, graph| pass.start_state(graph))?;
        self.uncounted(|graph| graph.evaluate(taken, optimizer.settings[0].accumulation_steps().into()))
    }

    /// Takes a part of the gradient of the weight at this place. `is_first` is for the first part of a micro-batch,
    /// and `micro_batch` counts those that came before in the step.
    pub(crate) fn take_gradient(
        &mut self,
        OptimizerHandle(optimizer): &OptimizerHandle,
        place: usize,
        part: GradientPart,
        is_first: bool,
        micro_batch: Option<&Tensor>,
    ) -> Result<()> {
        let weight = &optimizer.weights[place];
        let settings = &optimizer.settings[weight.group];
        match (&weight.accumulator, micro_batch.filter(|_| settings.keeps_running_mean())) {
            (Some(sum), None) => part.add_to(self, sum, 1.0.into()),
            (Some(mean), Some(earlier)) if is_first => {
                let whole = part.whole(self, weight)?;
                self.accumulate(Accumulation::Mean, mean, &whole, earlier)
            }
            (Some(mean), Some(earlier)) => {
                let share = weight.scalars(self, "share", &[])?;
                self.named("share").map(&share, 1.0 / (Expr::from(earlier).cast(F32) + 1.0))?;
                part.add_to(self, mean, (&share).into())
            }
            (None, _) if settings.accumulates() => {
                let gradient =
                    Gradient { tensor: part.whole(self, weight)?, ..Gradient::of(weight, settings) };
                let absorb = |pass: &mut OptimizerPass, graph: &mut Graph| {
                    pass.run(graph, weight, gradient, Duty::Absorb)
                };
                self.op("accumulate", |graph| OptimizerPass::lower(graph, optimizer, absorb))
            }
            (None, _) if is_first => {
                let whole = part.whole(self, weight)?;
                self.named("keep_gradient").copy(&weight.gradient, &whole)
            }
            (None, _) => part.add_to(self, &weight.gradient, 1.0.into()),
        }
    }
}
