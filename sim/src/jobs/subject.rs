//! Names a job by its file and its flags, so that two reports can be told apart.

use indexmap::IndexMap;
use serde_json::Value as Json;
use traces::profile::Subject;
use traces::text::shell_words;

use super::job::Job;
use super::settings::{KeyValue, flags, word};
use crate::syntax::Value;

pub(super) fn subject_of(job: &Job) -> Subject {
    let mut subject = Subject::default();
    let program_file = job.given_program().and_then(|program| program.file_name());
    if let Some(checkpoint) = job.checkpoint() {
        subject.file = checkpoint.tensors.origin.clone();
    } else if let Some(file) = program_file {
        subject.file = file.to_owned();
    } else if let Some(Json::Object(keys)) = job.given_program().and_then(|program| program.model_keys()) {
        // No file holds these keys, so they came from flags or from Python's arguments.
        for (key, value) in &keys {
            match (key.as_str(), value) {
                ("file", Json::String(file)) => subject.file = file.clone(),
                _ => subject.flags.extend(flags_of_model_key(key, value)),
            }
        }
    }
    let choices = job.choices();
    let target = choices.target.as_ref().map(|target| match &target.file {
        Some(file) => word("target", &file.display().to_string()),
        None => word("target", target.name()),
    });
    // The last setting of a key wins.
    let settings: IndexMap<_, _> = target.into_iter().chain(choices.settings.iter().cloned()).collect();
    let mut settings: Vec<KeyValue> = settings.into_iter().collect();
    settings.sort_by_key(|(key, _)| key == "target");
    // `run` lacks the flags that `model` and `optimizer` have for their usual keys.
    let has_own_flags = job.checkpoint().is_some() || (job.is_model() && program_file.is_none());
    subject.flags.extend(settings.into_iter().map(|(key, value)| match has_own_flags || key == "target" {
        true => flags(&[(key, value)]),
        false => flag("--set", format!("{key}={}", text(&value.to_json()))),
    }));
    subject.flags.retain(|flag| !flag.is_empty());
    subject
}

fn flags_of_model_key(key: &str, value: &Json) -> Vec<String> {
    let pairs = |name: &str, pairs: &serde_json::Map<String, Json>| {
        let pair = |(key, value): (&String, &Json)| format!("{key}={}", text(value).trim_matches(['[', ']']));
        pairs.iter().map(|entry| flag(name, pair(entry))).collect()
    };
    match (key, value) {
        ("stages", Json::Array(globs)) => globs.iter().map(|glob| flag("--stage", text(glob))).collect(),
        ("freeze", Json::Array(globs)) => globs.iter().map(|glob| flag("--freeze", text(glob))).collect(),
        ("dims", Json::Object(dims)) => pairs("--dim", dims),
        ("shapes", Json::Object(shapes)) => pairs("--shape", shapes),
        _ => {
            let value = Value::from_json(value).unwrap_or_else(|| Value::Text(value.to_string()));
            vec![flags(&[(format!("model.{key}"), value)])]
        }
    }
}

fn flag(name: &str, value: String) -> String {
    shell_words(&[name.to_owned(), value])
}

fn text(value: &Json) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
