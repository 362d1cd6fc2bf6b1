//! An optimizer as its user describes it, and which settings that gives each weight.

use backend::error::{Error, Result};
use backend::tensor::Tensor;

use super::hyperparameter::Hyperparameter;
use super::kinds::OptimizerKind;
use super::pattern::NamePattern;
use super::settings::Settings;
use crate::graph::Graph;

/// No group may override these.
const GLOBAL: &[&str] = &["clip_norm", "accumulation_steps"];

/// What [`Graph::add_optimizer`] takes: a kind, weights with their gradients, and hyperparameters.
#[derive(Clone, Debug)]
pub struct Optimizer {
    pub(super) kind: OptimizerKind,
    pub(super) weights: Vec<Pair>,
    values: Vec<(String, Hyperparameter)>,
    groups: Vec<Group>,
}

/// A weight and its gradient.
#[derive(Clone, Debug)]
pub(super) struct Pair {
    pub name: String,
    pub weight: Tensor,
    pub gradient: Tensor,
}

/// Other hyperparameters for some of the weights. Where groups overlap, the later one wins.
#[derive(Clone, Debug)]
pub struct Group {
    patterns: Vec<String>,
    values: Vec<(String, Hyperparameter)>,
}

impl Optimizer {
    /// An optimizer of a kind such as `sgd1`, `adam` or `lamb`, with its default hyperparameters.
    pub fn new(kind: &str) -> Result<Self> {
        Ok(Self {
            kind: OptimizerKind::named(kind)?,
            weights: Vec::new(),
            values: Vec::new(),
            groups: Vec::new(),
        })
    }

    /// Adds a weight, under its tensor's name.
    #[must_use]
    pub fn weight(self, weight: &Tensor, gradient: &Tensor) -> Self {
        self.named_weight(&weight.name, weight, gradient)
    }

    /// Adds a weight under another name, as two views of one tensor need.
    #[must_use]
    pub fn named_weight(mut self, name: &str, weight: &Tensor, gradient: &Tensor) -> Self {
        self.weights.push(Pair { name: name.to_owned(), weight: weight.clone(), gradient: gradient.clone() });
        self
    }

    /// Sets a hyperparameter, by its name in a program file. It is checked when the optimizer is added.
    #[must_use]
    pub fn set(mut self, key: &str, value: impl Into<Hyperparameter>) -> Self {
        self.values.push((key.to_owned(), value.into()));
        self
    }

    /// Adds a group.
    #[must_use]
    pub fn group(mut self, group: Group) -> Self {
        self.groups.push(group);
        self
    }

    /// The distinct settings, starting with the optimizer's own, and each weight's among them.
    pub(super) fn resolve_settings(&self, graph: &Graph) -> Result<(Vec<Settings>, Vec<usize>)> {
        let defaults = Settings { number: 0, replicas: graph.replicas, values: self.kind.defaults() };
        let own = self.overridden(graph, defaults, self.values.iter())?;

        let members = self.groups.iter().map(|group| group.members(&self.weights));
        let members: Vec<Vec<bool>> = members.collect::<Result<_>>().map_err(|error| error.at("groups"))?;
        let (mut memberships, mut settings) = (vec![Vec::new()], vec![own]);
        let mut chosen = Vec::new();
        for weight in 0..self.weights.len() {
            let groups: Vec<usize> = (0..members.len()).filter(|&group| members[group][weight]).collect();
            let number = memberships.iter().position(|known| *known == groups).unwrap_or(settings.len());
            if number == settings.len() {
                let values = groups.iter().flat_map(|&group| &self.groups[group].values);
                let overridden = self.overridden(graph, Settings { number, ..settings[0].clone() }, values);
                settings.push(overridden.map_err(|error| error.at("groups"))?);
                memberships.push(groups);
            }
            chosen.push(number);
        }
        self.keep_small_weights_whole(&mut settings, &mut chosen);
        Ok((settings, chosen))
    }

    /// Moves the weights that are too small to shard to settings of their own.
    fn keep_small_weights_whole(&self, settings: &mut Vec<Settings>, chosen: &mut [usize]) {
        let mut unsharded = vec![None; settings.len()];
        for (pair, number) in self.weights.iter().zip(chosen) {
            let given = *number;
            if settings[given].is_sharded() && settings[given].is_below_shard_threshold(&pair.weight) {
                *number = *unsharded[given].get_or_insert_with(|| {
                    settings.push(settings[given].unsharded(settings.len()));
                    settings.len() - 1
                });
            }
        }
    }

    fn overridden<'a>(
        &self,
        graph: &Graph,
        mut settings: Settings,
        values: impl Iterator<Item = &'a (String, Hyperparameter)>,
    ) -> Result<Settings> {
        for (key, value) in values {
            if settings.number > 0 && GLOBAL.contains(&key.as_str()) {
                return Err(Error::invalid(format!("a group cannot have its own `{key}`"))
                    .with_help("set it on the optimizer, for all the weights"));
            }
            settings.values.insert(self.kind.check(graph, key, value)?, value.clone());
        }
        self.kind.rule.check(&settings).map(|()| settings)
    }
}

impl Group {
    /// The weights whose names match any of these globs, such as `*.bias`.
    pub fn new<S: Into<String>>(patterns: impl IntoIterator<Item = S>) -> Self {
        Self { patterns: patterns.into_iter().map(Into::into).collect(), values: Vec::new() }
    }

    /// Overrides a hyperparameter.
    #[must_use]
    pub fn set(mut self, key: &str, value: impl Into<Hyperparameter>) -> Self {
        self.values.push((key.to_owned(), value.into()));
        self
    }

    /// Whether each weight is in the group.
    fn members(&self, weights: &[Pair]) -> Result<Vec<bool>> {
        if self.patterns.is_empty() {
            return Err(
                Error::invalid("a group lists no weights").with_help("give it a glob such as `*.bias`")
            );
        }
        let mut members = vec![false; weights.len()];
        for pattern in &self.patterns {
            let names = weights.iter().map(|pair| pair.name.as_str());
            let matches = NamePattern::new(pattern).select("weight", names)?;
            members.iter_mut().zip(matches).for_each(|(member, matches)| *member |= matches);
        }
        Ok(members)
    }
}
