//! An optimizer as its user describes it, and which settings that gives each weight.

use globset::{Glob, GlobMatcher};
use isa::ElementType;

use super::kinds::Kind;
use super::settings::Settings;
use crate::{Error, Graph, Result, Scalar, Tensor};

/// What [`Graph::add_optimizer`] takes: a kind, weights with their gradients, and hyperparameters.
#[derive(Clone, Debug)]
pub struct Optimizer {
    pub(super) kind: Kind,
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

/// The value of a hyperparameter.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Hyperparameter {
    /// A number, or a tensor of one element that the program can change between steps.
    Scalar(Scalar),
    /// On or off.
    Flag(bool),
    /// One of a list of names, such as `remote`.
    Choice(String),
}

impl Optimizer {
    /// An optimizer of a kind such as `sgd1`, `adam` or `lamb`, with its default hyperparameters.
    pub fn new(kind: &str) -> Result<Self> {
        Ok(Self { kind: Kind::named(kind)?, weights: Vec::new(), values: Vec::new(), groups: Vec::new() })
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
    pub(super) fn settle(&self, graph: &Graph) -> Result<(Vec<Settings>, Vec<usize>)> {
        let mut own = Settings::new(self.kind, graph.replicas);
        self.values.iter().try_for_each(|(key, value)| own.set(graph, key, value))?;
        self.kind.rule.check(&own)?;

        let members = self.groups.iter().map(|group| group.members(&self.weights));
        let members: Vec<Vec<bool>> = members.collect::<Result<_>>().map_err(|error| error.at("groups"))?;
        let (mut memberships, mut settings) = (vec![Vec::new()], vec![own]);
        let mut chosen = Vec::new();
        for weight in 0..self.weights.len() {
            let groups: Vec<usize> = (0..members.len()).filter(|&group| members[group][weight]).collect();
            let number = memberships.iter().position(|known| *known == groups).unwrap_or(settings.len());
            if number == settings.len() {
                let values = groups.iter().flat_map(|&group| &self.groups[group].values);
                let overridden = settings[0].for_group(graph, number, values);
                settings.push(overridden.map_err(|error| error.at("groups"))?);
                memberships.push(groups);
            }
            chosen.push(number);
        }
        Ok((settings, chosen))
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
            let matches = NamePattern::new(pattern)?.select("weight", names)?;
            members.iter_mut().zip(matches).for_each(|(member, matches)| *member |= matches);
        }
        Ok(members)
    }
}

/// A glob over tensors' names. A name also matches itself, brackets and all.
#[derive(Debug)]
pub(crate) struct NamePattern {
    text: String,
    glob: GlobMatcher,
}

impl NamePattern {
    pub fn new(text: &str) -> Result<Self> {
        let glob = Glob::new(text).map_err(|cause| {
            Error::invalid(format!("`{text}` is not a glob: {}", cause.kind()))
                .with_help("`*` stands for any text, as in `*.bias`")
        })?;
        Ok(Self { text: text.to_owned(), glob: glob.compile_matcher() })
    }

    /// Whether each name matches. It is an error if none does; `what` is what they are the names of.
    pub fn select<'n>(&self, what: &str, names: impl Iterator<Item = &'n str> + Clone) -> Result<Vec<bool>> {
        let matches: Vec<bool> =
            names.clone().map(|name| name == self.text || self.glob.is_match(name)).collect();
        if !matches.contains(&true) {
            let unknown = Error::unknown(what, &self.text, names);
            return Err(unknown.reworded(|_| format!("the pattern `{}` matches no {what}", self.text)));
        }
        Ok(matches)
    }
}

macro_rules! conversions {
    ($($from:ty: |$value:ident| $hyperparameter:expr),* $(,)?) => {$(
        impl From<$from> for Hyperparameter {
            fn from($value: $from) -> Self {
                $hyperparameter
            }
        }
    )*};
}

conversions! {
    Scalar: |scalar| Self::Scalar(scalar),
    &Tensor: |tensor| Self::Scalar(tensor.into()),
    f64: |number| Self::Scalar(number.into()),
    i32: |number| f64::from(number).into(),
    u32: |number| f64::from(number).into(),
    bool: |flag| Self::Flag(flag),
    &str: |name| Self::Choice(name.to_owned()),
    ElementType: |ty| ty.name().into(),
}
