//! The kinds by name, and the hyperparameters that each has.

use std::collections::BTreeMap;

use backend::error::{Error, Result};

use super::adam::Adam;
use super::adaptive::Adaptive;
use super::sgd;
use crate::graph::Graph;
use crate::optimizers::hyperparameter::{HYPERPARAMETERS, Hyperparameter};
use crate::optimizers::rule::Rule;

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

#[derive(Clone, Copy, Debug)]
pub(crate) struct OptimizerKind {
    pub name: &'static str,
    pub(in crate::optimizers) rule: &'static dyn Rule,
}

impl OptimizerKind {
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

    pub(in crate::optimizers) fn defaults(self) -> BTreeMap<&'static str, Hyperparameter> {
        let common = [
            ("weight_decay", 0.0.into()),
            ("loss_scaling", 1.0.into()),
            ("clip_norm", "none".into()),
            ("accumulation_steps", 1.0.into()),
            ("accumulation", "sum".into()),
            ("state_type", "f32".into()),
            ("accumulator_type", "the state's".into()),
            ("state_location", "sram".into()),
            ("shard_threshold", 8192.into()),
            ("merge_updates", false.into()),
        ];
        common.into_iter().chain(self.rule.defaults()).collect()
    }

    /// Checks that the kind has this hyperparameter, and that it can take this value.
    pub(crate) fn check(self, graph: &Graph, key: &str, value: &Hyperparameter) -> Result<&'static str> {
        let Some(&(name, domain, _)) = HYPERPARAMETERS.iter().find(|known| known.0 == key) else {
            return Err(Error::unknown("hyperparameter", key, self.defaults().keys()).at(key));
        };
        if !self.defaults().contains_key(name) {
            let others = OptimizerKind::all().filter(|other| other.defaults().contains_key(name));
            let others: Vec<String> = others.map(|other| format!("`{}`", other.name)).collect();
            return Err(Error::invalid(format!("`{}` has no hyperparameter `{key}`", self.name))
                .with_help(format!("remove it, or use a kind that has it: {}", others.join(", ")))
                .at(key));
        }
        domain.check(graph, name, value).map(|()| name).map_err(|error| error.at(key))
    }
}
