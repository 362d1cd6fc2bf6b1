//! What a kind of optimizer must say for itself.

use backend::error::Result;

use super::factor::Factor;
use super::hyperparameter::Hyperparameter;
use super::settings::Settings;
use super::update::{Descent, Update};

/// The letter of the count of steps, which is a scalar and stays on the chip.
pub(super) const STEP: &str = "t";

pub(super) type Defaults = Vec<(&'static str, Hyperparameter)>;

/// How a kind updates one tensor.
pub(super) trait Rule: std::fmt::Debug + Sync {
    /// Its hyperparameters, beyond those that every kind has.
    fn defaults(&self) -> Defaults;

    /// The letters of its state.
    fn state(&self, settings: &Settings) -> Vec<&'static str>;

    /// Changes the weight, or else returns a step that needs the whole weight's norms.
    fn update(&self, update: &mut Update) -> Result<Option<Descent>>;

    /// Refuses hyperparameters that do not go together.
    fn check(&self, _: &Settings) -> Result<()> {
        Ok(())
    }

    /// The multiple of the weight that a state starts as.
    fn first_state(&self, _letter: &str, _: &Settings) -> Factor {
        0.0.into()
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
