//! Another kind or other hyperparameters for some of the weights, and which weights those are.

use backend::error::{Error, Result};

use super::hyperparameter::Hyperparameter;
use super::pattern::NamePattern;

/// No group may override these.
const GLOBAL: &[&str] = &["clip_norm", "accumulation_steps"];

/// A kind has groups and a group has a kind, so the kind's type is left open here.
#[derive(Clone, Debug)]
pub(crate) struct Override<Kind> {
    /// Globs of names. With none, any name will do.
    pub patterns: Vec<String>,
    /// With none, any rank will do.
    pub ranks: Vec<usize>,
    pub kind: Option<Kind>,
    pub values: Vec<(String, Hyperparameter)>,
}

impl<Kind> Override<Kind> {
    pub fn check(&self) -> Result<()> {
        if self.patterns.is_empty() && self.ranks.is_empty() {
            return Err(Error::invalid("a group lists no weights")
                .with_help("give it a glob such as `*.bias`, or a `rank`"));
        }
        match self.values.iter().find(|(key, _)| GLOBAL.contains(&key.as_str())) {
            Some((key, _)) => Err(Error::invalid(format!("a group cannot have its own `{key}`"))
                .with_help("set it on the optimizer, for all the weights")),
            None => Ok(()),
        }
    }

    pub(super) fn includes(&self, name: &str, rank: usize) -> bool {
        let is_named = self.patterns.iter().any(|pattern| NamePattern::new(pattern).matches(name));
        (self.patterns.is_empty() || is_named) && (self.ranks.is_empty() || self.ranks.contains(&rank))
    }

    /// Refuses a glob that matches none of these names, and ranks that leave the group empty.
    pub(super) fn check_members(&self, weights: &[(&str, usize)]) -> Result<()> {
        for pattern in &self.patterns {
            NamePattern::new(pattern).select("weight", weights.iter().map(|weight| weight.0))?;
        }
        if !weights.iter().any(|&(name, rank)| self.includes(name, rank)) {
            return Err(Error::invalid(format!(
                "none of a group's weights has a rank among {:?}",
                self.ranks
            ))
            .with_help("mend its `rank`, which counts a weight's axes, or remove the group"));
        }
        Ok(())
    }
}
