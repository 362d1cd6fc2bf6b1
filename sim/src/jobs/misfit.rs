//! What would make an optimizer's program fit. Each suggestion is compiled before it is made.

use std::sync::Arc;

use super::Change;
use crate::compile::compile;
use crate::syntax::Value;
use crate::{Error, Graph, Program, Result};

/// Adds to a misfit the changes that mend it. One that only goes further than an earlier one is left out.
pub(super) fn with_suggestions(
    mut error: Error,
    changes: &[Vec<(&str, Value)>],
    program_with: impl Fn(&Change) -> Result<Program>,
) -> Error {
    let Some(profile) = error.0.misfit.as_mut().filter(|_| !changes.is_empty()) else { return error };
    let mut found: Vec<&Change> = Vec::new();
    for change in changes {
        let is_covered = |earlier: &&Change| {
            earlier.iter().all(|setting| setting.0 == "replicas" || change.contains(setting))
        };
        if !found.iter().any(is_covered)
            && program_with(change).and_then(|program| fits(&program.graph()?)).unwrap_or(false)
        {
            found.push(change);
        }
    }
    let suggestions: Vec<String> = found.into_iter().map(flags).collect();
    let help = match suggestions.is_empty() {
        true => "neither f16 nor moving the optimizer's state makes it fit; put fewer tensors on the chip, \
                 or pass `--allow-oversize` to time it as if it did"
            .to_owned(),
        false => format!("it fits with `{}`", suggestions.join("`, or with `")),
    };
    Arc::make_mut(profile).memory.suggestions = suggestions;
    error.with_help(help)
}

/// [`with_suggestions`] for a program file, whose optimizers' state can be made narrower or be moved.
pub(crate) fn with_state_suggestions(error: Error, program: &Program) -> Error {
    let Some(Ok(graph)) = error.0.misfit.is_some().then(|| program.graph()) else { return error };
    let keys = |key: &str| graph.optimizers.keys().map(|name| format!("{name}.{key}")).collect::<Vec<_>>();
    let (types, locations) = (keys("state_type"), keys("state_location"));
    let mut options = vec![(&types, "f16"), (&locations, "remote")];
    options.extend((graph.replicas > 1).then_some((&locations, "sharded")));
    let changes = options
        .into_iter()
        .filter(|(keys, _)| !keys.is_empty())
        .map(|(keys, word)| keys.iter().map(|key| (key.as_str(), Value::Text(word.to_owned()))).collect());
    with_suggestions(error, &changes.collect::<Vec<_>>(), |change| program.with(change))
}

fn fits(graph: &Graph) -> Result<bool> {
    Ok(compile(graph)?.profile.fits())
}

fn flags(change: &Change) -> String {
    let flag = |(key, value): &(&str, Value)| {
        let value = value.text().map_or_else(|_| value.to_json().to_string(), str::to_owned);
        if matches!(*key, "type" | "replicas") {
            format!("--{key} {value}")
        } else {
            format!("--set {key}={value}")
        }
    };
    change.iter().map(flag).collect::<Vec<_>>().join(" ")
}
