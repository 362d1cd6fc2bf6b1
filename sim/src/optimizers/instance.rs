//! An optimizer once it has been added to a graph.

use std::sync::atomic::{AtomicBool, Ordering};

use backend::tensor::Tensor;

use super::kinds::OptimizerKind;
use super::records::Records;
use super::rule::Rule;
use super::settings::Settings;
use super::weight::Weight;

#[derive(Debug)]
pub(super) struct Instance {
    pub graph: u64,
    pub name: String,
    /// What saved state calls its kind, or its kinds together.
    pub kind_name: String,
    /// The optimizer's own, then those of each set of groups that some weight is in, then those of
    /// weights that are too small to shard.
    pub settings: Vec<Settings>,
    /// The kind that goes with each of the settings.
    pub kinds: Vec<OptimizerKind>,
    pub weights: Vec<Weight>,
    /// How many gradients a running mean has taken.
    pub counter: Option<Tensor>,
    pub records: Records,
    /// Whether the program has an `optimizer_accumulate` of it so far, and an `optimizer_step`.
    pub accumulated: AtomicBool,
    pub stepped: AtomicBool,
}

impl Instance {
    pub fn rule(&self, weight: &Weight) -> &dyn Rule {
        &*self.kinds[weight.group].rule
    }

    /// The state that lasts from one step to the next.
    pub fn moments(&self) -> impl Iterator<Item = &Tensor> + Clone {
        self.weights.iter().flat_map(|weight| weight.state.iter().map(|(_, state)| state).chain(&weight.step))
    }

    /// The state that lasts only from a step's first gradient to the step.
    pub fn accumulators(&self) -> impl Iterator<Item = &Tensor> {
        self.weights.iter().filter_map(|weight| weight.accumulator.as_ref()).chain(&self.counter)
    }

    pub fn steps_without_gradients(&self) -> bool {
        self.stepped.load(Ordering::Relaxed) && !self.accumulated.load(Ordering::Relaxed)
    }
}
