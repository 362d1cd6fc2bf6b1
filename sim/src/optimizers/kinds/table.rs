//! The kinds by name, and the hyperparameters that each has.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use backend::error::{Error, Result};

use super::adam::Adam;
use super::adaptive::Adaptive;
use super::sgd;
use crate::graph::{Graph, Scalar};
use crate::optimizers::group::Override;
use crate::optimizers::hyperparameter::{Domain, Hyperparameter};
use crate::optimizers::rule::{Defaults, Rule};

type MakeRule = fn() -> Arc<dyn Rule>;

#[derive(Clone, Debug)]
pub(crate) struct OptimizerKind {
    pub name: String,
    pub rule: Arc<dyn Rule>,
    /// What it does differently for some weights, wherever it is used. Their kinds have no groups.
    pub groups: Vec<Override<Self>>,
    /// The file that defines it.
    pub file: Option<PathBuf>,
}

impl OptimizerKind {
    const BUILT_IN: &[(&str, MakeRule)] = &[
        ("sgd0", || Arc::new(sgd::Sgd0)),
        ("sgd1", || Arc::new(sgd::Sgd1)),
        ("sgd2", || Arc::new(sgd::Sgd2)),
        ("adam", || Arc::new(Adam::PLAIN)),
        ("adam_no_bias", || Arc::new(Adam { corrects_bias: false, ..Adam::PLAIN })),
        ("adamax", || Arc::new(Adam { infinity_norm: true, ..Adam::PLAIN })),
        ("lamb", || Arc::new(Adam { layerwise: true, ..Adam::PLAIN })),
        ("lamb_no_bias", || Arc::new(Adam { layerwise: true, corrects_bias: false, ..Adam::PLAIN })),
        ("adagrad", || Arc::new(Adaptive::Adagrad)),
        ("rmsprop", || Arc::new(Adaptive::RmsProp)),
        ("centered_rmsprop", || Arc::new(Adaptive::CenteredRmsProp)),
        ("adadelta", || Arc::new(Adaptive::Adadelta)),
    ];

    pub fn built_in_names() -> Vec<&'static str> {
        Self::BUILT_IN.iter().map(|kind| kind.0).collect()
    }

    fn built_in() -> impl Iterator<Item = Self> {
        Self::BUILT_IN.iter().map(|&(name, rule)| Self {
            name: name.to_owned(),
            rule: rule(),
            groups: Vec::new(),
            file: None,
        })
    }

    pub fn named(name: &str) -> Result<Self> {
        Self::built_in().find(|kind| kind.name == name).ok_or_else(|| {
            let error = Error::unknown("optimizer kind", name, Self::built_in_names()).at("kind");
            match name.to_lowercase().as_str() {
                "adamw" => error.with_help("`adam` with a `weight_decay` is AdamW"),
                "sgd" => error.with_help("use `sgd0` without momentum, and `sgd1` or `sgd2` with it"),
                _ => {
                    let help = format!(
                        "{}\n        a file whose name ends in `.json` defines any other",
                        error.help().unwrap_or_default()
                    );
                    error.with_help(help)
                }
            }
        })
    }

    /// The hyperparameters that the code round a rule acts on.
    pub fn common_defaults() -> Defaults<'static> {
        vec![
            ("loss_scaling", 1.0.into()),
            ("clip_norm", "none".into()),
            ("accumulation_steps", 1.0.into()),
            ("accumulation", "sum".into()),
            ("state_type", "f32".into()),
            ("accumulator_type", "the state's".into()),
            ("state_location", "sram".into()),
            ("shard_threshold", 8192.into()),
            ("merge_updates", false.into()),
        ]
    }

    pub fn defaults(&self) -> BTreeMap<&str, Hyperparameter> {
        Self::common_defaults().into_iter().chain(self.rule.defaults()).collect()
    }

    /// Itself, and the kinds that its groups hand weights to.
    pub fn family(&self) -> impl Iterator<Item = &Self> {
        [self].into_iter().chain(self.groups.iter().filter_map(|group| group.kind.as_ref()))
    }

    /// The values that a hyperparameter may take, if the kind has it.
    pub fn domain(&self, key: &str) -> Option<Domain> {
        self.rule.domain(key).or_else(|| Domain::of(key).filter(|_| self.defaults().contains_key(key)))
    }

    /// Checks that the kind has this hyperparameter, and that it can take this value.
    pub fn check(&self, key: &str, value: &Hyperparameter) -> Result<()> {
        if let Some(domain) = self.domain(key) {
            return domain.check(key, value).map_err(|error| error.at(key));
        }
        let others = Self::built_in().filter(|other| other.domain(key).is_some());
        let others: Vec<String> = others.map(|other| format!("`{}`", other.name)).collect();
        let error = Error::unknown("hyperparameter", key, self.defaults().keys())
            .reworded(|_| format!("`{}` has no hyperparameter `{key}`", self.name))
            .at(key);
        Err(match &self.file {
            _ if others.is_empty() => error,
            Some(file) => error.with_help(format!("remove it, or declare it in `{}`", file.display())),
            None => error.with_help(format!("remove it, or use a kind that has it: {}", others.join(", "))),
        })
    }

    /// Checks a value that is for whichever of these kinds have such a hyperparameter.
    pub fn check_among(kinds: &[&Self], graph: &Graph, key: &str, value: &Hyperparameter) -> Result<()> {
        if kinds.iter().all(|kind| kind.check(key, value).is_err()) {
            kinds.iter().find(|kind| kind.domain(key).is_some()).unwrap_or(&kinds[0]).check(key, value)?;
        }
        match value {
            Hyperparameter::Scalar(tensor @ Scalar::Tensor(_)) => graph.check_float_scalar(key, tensor),
            _ => Ok(()),
        }
    }
}
