//! The hyperparameters that a weight ends up with.

use std::collections::BTreeMap;

use backend::tensor::Tensor;
use isa::ElementType;

use super::factor::Factor;
use super::hyperparameter::Hyperparameter;
use crate::graph::Scalar;
use crate::ops::Collective;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum StateLocation {
    Sram,
    Remote,
    Sharded,
}

/// The hyperparameters of the weights that are in the same groups.
#[derive(Clone, Debug)]
pub(super) struct Settings {
    /// Its place among the optimizer's settings.
    pub number: usize,
    pub replicas: u32,
    pub values: BTreeMap<&'static str, Hyperparameter>,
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
        let chosen = [ElementType::F32, ElementType::F16].into_iter().find(|&ty| self.is("state_type", ty));
        chosen.unwrap_or(weight.ty)
    }

    pub fn location(&self) -> StateLocation {
        if self.is("state_location", "remote") {
            StateLocation::Remote
        } else if self.is("state_location", "sharded") && self.replicas > 1 {
            StateLocation::Sharded
        } else {
            StateLocation::Sram
        }
    }
}
