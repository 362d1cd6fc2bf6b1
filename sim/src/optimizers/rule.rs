//! What a kind of optimizer must say for itself.

use backend::error::Result;
use backend::tensor::Tensor;
use isa::ElementType;

use super::hyperparameter::{Domain, Hyperparameter};
use super::settings::Settings;
use super::update::{Descent, Update};
use crate::graph::Graph;
use crate::ops::Expr;

/// The letter of the count of steps, which is a scalar and stays on the chip.
pub(crate) const STEP: &str = "t";

pub(crate) type Defaults<'a> = Vec<(&'a str, Hyperparameter)>;

/// One tensor of a weight's state.
#[derive(Default)]
pub(crate) struct StateTensor {
    pub letter: String,
    /// Without one it has the weight's shape and mapping.
    pub shape: Option<Vec<usize>>,
    /// Without one it has the `state_type`.
    pub ty: Option<ElementType>,
    /// Without one it starts at zero.
    pub first: Option<Expr>,
}

impl From<&str> for StateTensor {
    fn from(letter: &str) -> Self {
        Self { letter: letter.to_owned(), ..Self::default() }
    }
}

/// How a kind updates one tensor.
pub(crate) trait Rule: std::fmt::Debug + Send + Sync {
    /// Its hyperparameters, beyond those that every kind has.
    fn defaults(&self) -> Defaults<'_>;

    /// The values that one of those may take, if the rule decides that for itself.
    fn domain(&self, _key: &str) -> Option<Domain> {
        None
    }

    /// The state that it keeps for this weight.
    fn state(&self, graph: &mut Graph, settings: &Settings, weight: &Tensor) -> Result<Vec<StateTensor>>;

    /// Changes the weight, or else returns a step that needs the whole weight's norms.
    fn update(&self, update: &mut Update) -> Result<Option<Descent>>;

    /// Refuses hyperparameters that do not go together.
    fn check(&self, _: &Settings) -> Result<()> {
        Ok(())
    }

    /// What keeps it from updating a weight part by part, if anything does.
    fn needs_whole_weight(&self) -> Option<&str> {
        None
    }

    /// Whether accumulated gradients go to [`Rule::absorb`], in place of an accumulator.
    fn accumulates_in_state(&self, _: &Settings) -> bool {
        false
    }

    /// Adds one gradient straight into the state.
    fn absorb(&self, _: &mut Update) -> Result<()> {
        Ok(())
    }
}
