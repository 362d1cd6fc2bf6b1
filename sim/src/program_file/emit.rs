//! Writes a program as a file that needs no flags: its settings are filled in, and its inputs are listed.

use std::path::{Path, PathBuf};

use backend::error::Result;
use serde_json::json;

use super::inputs::Values;
use super::model::DIMENSION;
use super::optimizer_file::is_optimizer_file;
use super::program::Program;
use crate::graph::Graph;
use crate::optimizers::OPTIMIZER;
use crate::target::Target;

impl Program {
    /// The text for a file at `path`, given its graph. Inputs from the `replaced` files are left for the reader to give.
    pub(crate) fn emitted(
        &self,
        graph: &Graph,
        path: &Path,
        seed: Option<u64>,
        replaced: &[&Path],
    ) -> Result<String> {
        let mut file = self.document.root.to_serde(&|leaf| leaf.plain("a value").cloned())?;
        let target = self.target()?;
        let is_builtin = Target::builtin(target.name()).is_ok_and(|builtin| builtin == target);
        file["target"] = if is_builtin { target.name().into() } else { target.to_json() };
        for (key, value) in &self.choices.settings {
            let value = value.to_json();
            match key.rsplit_once('.') {
                _ if file["params"].get(key).is_some() => file["params"][key] = value,
                _ if key == "target" || key.starts_with("target.") => {}
                _ if graph.model.is_some() && key.starts_with(DIMENSION) => {}
                Some(("model", field)) if graph.model.is_some() => file["model"][field] = value,
                Some((OPTIMIZER, field)) if graph.model.is_some() => file["model"][OPTIMIZER][field] = value,
                Some(("float", field)) => file["float"][field] = value,
                Some((optimizer, field)) => file["optimizers"][optimizer][field] = value,
                None => file[key] = value,
            }
        }
        if let Some(seed) = seed {
            file["float"]["seed"] = seed.into();
        }
        let replaced: Vec<PathBuf> = replaced.iter().filter_map(|path| path.canonicalize().ok()).collect();
        let folder = path.with_file_name(".").canonicalize().unwrap_or_default();
        if let Some(model) = &graph.model {
            file["model"]["file"] = json!(relative(&model.file, &folder));
            file["model"]["dims"] = json!(model.dimensions);
        }
        for place in ["/params/kind", "/model/train"] {
            if let Some(kind) = file.pointer_mut(place)
                && let Some(path) = kind.as_str().filter(|kind| is_optimizer_file(kind))
            {
                *kind = json!(relative(Path::new(path), &folder));
            }
        }
        let inputs = self.choices.inputs.wanted_by(graph);
        for (name, (_, values)) in inputs.latest().into_iter().filter(|(name, _)| graph.has_tensor(name)) {
            let entry = if let Values::Entry(entry) = values { Some(entry) } else { None };
            let source = entry.and_then(|entry| entry.file()).map(|file| &file.path);
            let source =
                source.filter(|source| source.canonicalize().is_ok_and(|real| !replaced.contains(&real)));
            file["inputs"][name] = match entry.zip(source.and_then(|source| relative(source, &folder))) {
                Some((entry, path)) if entry.name == name => json!(path),
                Some((entry, path)) => json!({"file": path, "tensor": entry.name}),
                None => json!({}),
            };
        }
        Ok(traces::json::outlined(&file, 2) + "\n")
    }
}

/// The way to a file from a folder whose links are resolved.
fn relative(file: &Path, folder: &Path) -> Option<String> {
    let file = file.with_file_name(".").canonicalize().ok()?.join(file.file_name()?);
    let shared = file.components().zip(folder.components()).take_while(|(a, b)| a == b).count();
    let up = folder.components().skip(shared).map(|_| std::path::Component::ParentDir);
    up.chain(file.components().skip(shared)).collect::<PathBuf>().into_os_string().into_string().ok()
}
