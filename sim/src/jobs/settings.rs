//! Settings that are made together, and the flags that would make them.

use crate::syntax::Value;

/// A key of `--set`, and its value.
pub(super) type KeyValue = (String, Value);

pub(super) fn word(key: &str, word: &str) -> KeyValue {
    (key.to_owned(), Value::Text(word.to_owned()))
}

pub(super) fn flags(change: &[KeyValue]) -> String {
    let flag = |(key, value): &KeyValue| {
        let value = value.text().map_or_else(|_| value.to_json().to_string(), str::to_owned);
        match (key.trim_start_matches("model."), key.strip_prefix("dim.")) {
            (_, Some(name)) => format!("--dim {name}={value}"),
            ("recompute", _) => "--recompute".to_owned(),
            (own @ ("type" | "replicas" | "micro_batches" | "ipus"), _) => {
                format!("--{} {value}", own.replace('_', "-"))
            }
            _ => format!("--set {key}={value}"),
        }
    };
    change.iter().map(flag).collect::<Vec<_>>().join(" ")
}
