//! The kinds of optimizer. A new one is a file with a [`Rule`], and a row of the table.

mod adam;
mod adaptive;
mod sgd;

use self::adam::Adam;
use self::adaptive::Adaptive;
use super::Hyperparameter;
use super::factor::Factor;
use super::settings::Settings;
use super::update::{Descent, Update};
use crate::{Error, Result};

const KINDS: &[(&str, &dyn Rule)] = &[
    ("sgd0", &sgd::Sgd0),
    ("sgd1", &sgd::Sgd1),
    ("sgd2", &sgd::Sgd2),
    ("adam", &Adam::PLAIN),
    ("adam_no_bias", &Adam { corrects_bias: false, ..Adam::PLAIN }),
    ("adamax", &Adam { infinity_norm: true, ..Adam::PLAIN }),
    ("lamb", &Adam { layerwise: true, ..Adam::PLAIN }),
    ("lamb_no_bias", &Adam { layerwise: true, corrects_bias: false, ..Adam::PLAIN }),
    ("adagrad", &Adaptive::Adagrad),
    ("rmsprop", &Adaptive::RmsProp),
    ("centered_rmsprop", &Adaptive::CenteredRmsProp),
    ("adadelta", &Adaptive::Adadelta),
];

/// The letter of the count of steps, which is a scalar and stays on the chip.
pub(super) const STEP: &str = "t";

type Defaults = Vec<(&'static str, Hyperparameter)>;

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

#[derive(Clone, Copy, Debug)]
pub(crate) struct Kind {
    pub name: &'static str,
    pub(super) rule: &'static dyn Rule,
}

impl Kind {
    pub fn all() -> impl Iterator<Item = Self> {
        KINDS.iter().map(|&(name, rule)| Self { name, rule })
    }

    pub fn named(name: &str) -> Result<Self> {
        Self::all().find(|kind| kind.name == name).ok_or_else(|| {
            let error = Error::unknown("optimizer kind", name, Self::all().map(|kind| kind.name)).at("kind");
            match name.to_lowercase().as_str() {
                "adamw" => error.with_help("`adam` with a `weight_decay` is AdamW"),
                "sgd" => error.with_help("use `sgd0` without momentum, and `sgd1` or `sgd2` with it"),
                _ => error,
            }
        })
    }
}
