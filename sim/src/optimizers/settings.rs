//! The hyperparameters that a weight ends up with.

use std::collections::BTreeMap;

use backend::tensor::Tensor;
use isa::ElementType;

use super::factor::Factor;
use super::hyperparameter::Hyperparameter;
use crate::graph::Scalar;
use crate::ops::Collective;

/// The hyperparameters of the weights that are in the same groups, and are all sharded or all not.
#[derive(Clone, Debug)]
pub(crate) struct Settings {
    /// Its place among the optimizer's settings.
    pub number: usize,
    pub replicas: u32,
    pub values: BTreeMap<String, Hyperparameter>,
}

impl Settings {
    /// `None` for a hyperparameter that is switched off.
    pub fn optional(&self, key: &str) -> Option<Scalar> {
        match self.values.get(key) {
            Some(Hyperparameter::Scalar(scalar)) => Some(scalar.clone()),
            _ => None,
        }
    }

    pub fn scalar(&self, key: &str) -> Scalar {
        self.optional(key).expect("a kind reads only the numbers that it has defaults for")
    }

    pub fn factor(&self, key: &str) -> Factor {
        self.scalar(key).into()
    }

    /// Whether a hyperparameter is known to have this value.
    pub fn is(&self, key: &str, value: impl Into<Hyperparameter>) -> bool {
        self.values.get(key) == Some(&value.into())
    }

    pub fn accumulation_steps(&self) -> f64 {
        if let Scalar::Constant(steps) = self.scalar("accumulation_steps") { steps } else { 1.0 }
    }

    pub fn accumulates(&self) -> bool {
        self.accumulation_steps() > 1.0
    }

    pub fn keeps_running_mean(&self) -> bool {
        self.accumulates() && self.is("accumulation", "running_mean")
    }

    /// What the gradient that reaches an update must be divided by.
    pub fn gradient_scale(&self) -> Factor {
        let summed = if self.is("accumulation", "mean") { self.accumulation_steps() } else { 1.0 };
        self.factor("loss_scaling") * summed
    }

    pub fn across_replicas(&self) -> Collective {
        if self.is("accumulation", "sum") { Collective::Sum } else { Collective::Mean }
    }

    /// Whether there is weight decay of this mode.
    pub fn decays_by(&self, mode: &str) -> bool {
        self.is("weight_decay_mode", mode) && !self.is("weight_decay", 0.0)
    }

    pub fn state_type(&self, weight: &Tensor) -> ElementType {
        self.chosen_type("state_type").unwrap_or(weight.ty)
    }

    pub fn accumulator_type(&self, weight: &Tensor) -> ElementType {
        self.chosen_type("accumulator_type").unwrap_or_else(|| self.state_type(weight))
    }

    fn chosen_type(&self, key: &str) -> Option<ElementType> {
        [ElementType::F32, ElementType::F16].into_iter().find(|&ty| self.is(key, ty))
    }

    /// Whether the state is kept in remote memory.
    pub fn is_remote(&self) -> bool {
        self.is("state_location", "remote") || self.is("state_location", "remote_sharded")
    }

    /// Whether each replica keeps only a part of the state.
    pub fn is_sharded(&self) -> bool {
        self.replicas > 1
            && (self.is("state_location", "sharded") || self.is("state_location", "remote_sharded"))
    }

    pub fn is_below_shard_threshold(&self, weight: &Tensor) -> bool {
        matches!(self.scalar("shard_threshold"), Scalar::Constant(least) if (weight.elements() as f64) < least)
    }

    /// The same settings, with the state whole on each replica.
    pub fn unsharded(&self, number: usize) -> Self {
        let mut values = self.values.clone();
        values.insert("state_location".to_owned(), if self.is_remote() { "remote" } else { "sram" }.into());
        Self { number, replicas: self.replicas, values }
    }
}
