//! Globs over the names of tensors.

use backend::error::{Error, Result};
use fast_glob::glob_match;

/// A glob over tensors' names. A name also matches itself, brackets and all.
#[derive(Debug)]
pub(crate) struct NamePattern {
    text: String,
    /// Whether it may match only the start of a name, up to a dot.
    takes_starts: bool,
}

impl NamePattern {
    pub fn new(text: &str) -> Self {
        Self { text: text.to_owned(), takes_starts: false }
    }

    /// A glob over modules' paths, which matches all that is inside a module that it matches.
    pub fn of_paths(text: &str) -> Self {
        Self { takes_starts: true, ..Self::new(text) }
    }

    pub fn matches(&self, name: &str) -> bool {
        let starts = name.match_indices('.').filter(|_| self.takes_starts).map(|(end, _)| &name[..end]);
        starts.chain([name]).any(|start| self.matches_whole(start))
    }

    fn matches_whole(&self, name: &str) -> bool {
        // A name is no path, so `*` must pass a `/`. A leading `!` is no negation either.
        let flat = |text: &str| format!(".{}", text.replace('/', "\0"));
        name == self.text || glob_match(flat(&self.text), flat(name))
    }

    /// Whether each name matches. It is an error if none does; `what` is what they are the names of.
    pub fn select<'n>(&self, what: &str, names: impl Iterator<Item = &'n str> + Clone) -> Result<Vec<bool>> {
        let matches: Vec<bool> = names.clone().map(|name| self.matches(name)).collect();
        if !matches.contains(&true) {
            let unknown = Error::unknown(what, &self.text, names);
            return Err(unknown.reworded(|_| format!("the pattern `{}` matches no {what}", self.text)));
        }
        Ok(matches)
    }
}

#[cfg(test)]
mod tests {
    use super::NamePattern;

    #[test]
    fn a_glob_takes_a_name_as_plain_text() {
        let matches = |pattern: &str, name: &str| NamePattern::new(pattern).matches(name);
        assert!(matches("*.bias", "dense/layer.0.bias") && matches("dense?k*", "dense/kernel"));
        assert!(matches("h.[0-3].{q,k}", "h.2.k") && !matches("h.[!0-3].{q,k}", "h.2.k"));
        assert!(matches("w[0]", "w[0]") && !matches("!w", "v") && !matches("*.bias", "a.bias_k"));
    }
}
