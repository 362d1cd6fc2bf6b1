//! An optimizer as its user describes it.

use backend::error::Result;
use backend::tensor::Tensor;

use super::group::Override;
use super::hyperparameter::Hyperparameter;
use super::kinds::OptimizerKind;

/// What [`Graph::add_optimizer`](crate::Graph::add_optimizer) takes: a kind, weights with their gradients, and hyperparameters.
#[derive(Clone, Debug)]
pub struct Optimizer {
    pub(super) kind: OptimizerKind,
    pub(super) weights: Vec<Pair>,
    pub(super) values: Vec<(String, Hyperparameter)>,
    pub(super) groups: Vec<Override<OptimizerKind>>,
}

/// A weight and its gradient.
#[derive(Clone, Debug)]
pub(super) struct Pair {
    pub name: String,
    pub weight: Tensor,
    pub gradient: Tensor,
}

/// Another kind or other hyperparameters for some of the weights. Where groups overlap, the later one wins.
#[derive(Clone, Debug)]
pub struct Group(pub(crate) Override<OptimizerKind>);

impl Optimizer {
    /// An optimizer of a kind such as `sgd1`, `adam` or `lamb`, with its default hyperparameters.
    pub fn new(kind: &str) -> Result<Self> {
        OptimizerKind::named(kind).map(Self::of_kind)
    }

    pub(crate) fn of_kind(kind: OptimizerKind) -> Self {
        Self { kind, weights: Vec::new(), values: Vec::new(), groups: Vec::new() }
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
        self.groups.push(group.0);
        self
    }
}

impl Group {
    /// The weights whose names match any of these globs, such as `*.bias`.
    pub fn new<S: Into<String>>(patterns: impl IntoIterator<Item = S>) -> Self {
        let patterns = patterns.into_iter().map(Into::into).collect();
        Self(Override { patterns, ranks: Vec::new(), kind: None, values: Vec::new() })
    }

    /// Keeps only the weights that have one of these numbers of axes.
    #[must_use]
    pub fn ranks(mut self, ranks: impl IntoIterator<Item = usize>) -> Self {
        self.0.ranks.extend(ranks);
        self
    }

    /// Gives its weights the kind of that optimizer, and its hyperparameters.
    #[must_use]
    pub fn like(mut self, optimizer: Optimizer) -> Self {
        self.0.kind = Some(optimizer.kind);
        self.0.values.extend(optimizer.values);
        self
    }

    /// Overrides a hyperparameter.
    #[must_use]
    pub fn set(mut self, key: &str, value: impl Into<Hyperparameter>) -> Self {
        self.0.values.push((key.to_owned(), value.into()));
        self
    }
}
