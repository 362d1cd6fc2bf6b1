//! Settings that are made together, and the flags that would make them.

use traces::text::shell_words;

use crate::syntax::Value;

/// A key of `--set`, and its value.
pub(crate) type KeyValue = (String, Value);

pub(super) fn word(key: &str, word: &str) -> KeyValue {
    (key.to_owned(), Value::Text(word.to_owned()))
}

pub(super) fn number(key: &str, number: u64) -> KeyValue {
    (key.to_owned(), Value::Integer(number.into()))
}

/// The command's arguments that make these settings.
pub(super) fn arguments(settings: &[KeyValue]) -> Vec<String> {
    const OWN_FLAGS: [&str; 10] =
        ["type", "target", "replicas", "steps", "micro_batches", "ipus", "io", "train", "loss", "batch_dim"];
    let flag = |(key, value): &KeyValue| {
        let text = value.text().map_or_else(|_| value.to_json().to_string(), str::to_owned);
        match (key.trim_start_matches("model."), key.strip_prefix("dim.")) {
            (_, Some(name)) => vec!["--dim".to_owned(), format!("{name}={text}")],
            ("recompute", _) => {
                Vec::from_iter((*value == Value::Bool(true)).then(|| "--recompute".to_owned()))
            }
            (own, _) if OWN_FLAGS.contains(&own) => vec![format!("--{}", own.replace('_', "-")), text],
            _ => vec!["--set".to_owned(), format!("{key}={text}")],
        }
    };
    settings.iter().flat_map(flag).collect()
}

/// The same, as they are typed.
pub(super) fn flags(settings: &[KeyValue]) -> String {
    shell_words(&arguments(settings))
}
