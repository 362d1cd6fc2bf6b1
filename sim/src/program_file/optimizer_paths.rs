//! The optimizer files that a program names, found without building it.

use std::path::PathBuf;

use super::optimizer_file::{is_optimizer_file, is_word};
use super::program::Program;
use crate::file::json::Json;
use crate::optimizers::OPTIMIZER;

impl Program {
    /// Those that are written in it or set from outside. A parameter counts if a kind stands for it.
    pub(super) fn optimizer_files(&self) -> Vec<PathBuf> {
        let root = &self.document.root;
        let model = root.get("model");
        let optimizers = Vec::from_iter(
            self.optimizer_objects()
                .map(|(_, json)| json)
                .chain(model.and_then(|model| model.get(OPTIMIZER))),
        );
        let groups = optimizers.iter().filter_map(|json| json.get("groups")?.list().ok()).flatten();
        let kinds = optimizers.iter().copied().chain(groups).filter_map(|json| json.get("kind"));
        let written = kinds.chain(model.and_then(|model| model.get("train"))).filter_map(Json::as_text);

        let (mut files, mut keys) = (Vec::new(), vec!["model.train".to_owned()]);
        keys.extend(self.optimizer_objects().map(|(name, _)| format!("{name}.kind")));
        for kind in written {
            let parameter = parameter_of(kind);
            keys.extend(parameter.map(str::to_owned));
            let kind = parameter.map_or(Some(kind), |name| root.get("params")?.get(name)?.as_text());
            files.extend(kind.filter(|kind| is_optimizer_file(kind)).map(|kind| self.folder.join(kind)));
        }
        let set = keys.iter().filter_map(|key| self.choices.get(key)?.text().ok());
        files.extend(set.filter(|kind| is_optimizer_file(kind)).map(PathBuf::from));
        files
    }

    /// Whether a key has the form of a hyperparameter that some optimizer file might declare.
    pub(crate) fn could_be_a_files_key(&self, key: &str) -> bool {
        let of_model = self.document.root.get("model").map(|_| OPTIMIZER);
        let mut names = self.optimizer_objects().map(|(name, _)| name).chain(of_model);
        key.rsplit_once('.')
            .is_some_and(|(optimizer, own)| is_word(own) && names.any(|name| name == optimizer))
    }

    fn optimizer_objects(&self) -> impl Iterator<Item = (&str, &Json)> {
        let members = self.document.root.get("optimizers").and_then(|all| all.members().ok());
        members.unwrap_or_default().iter().map(|member| (member.key.as_str(), &member.value))
    }
}

/// The name in `$name` or `$(name)`.
pub(super) fn parameter_of(text: &str) -> Option<&str> {
    Some(text.strip_prefix('$')?.trim_matches(['(', ')', ' '])).filter(|name| is_word(name))
}
