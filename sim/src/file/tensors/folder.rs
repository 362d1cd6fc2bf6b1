//! Models that are not one file of values: a folder, an index of shards, or a JSON file of shapes.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use isa::ElementType;

use super::entry::{Entry, Layout, Location};
use super::stored::Stored;
use super::{malformed, open_file};
use crate::file::io_error;
use crate::file::json::{Json, Member};
use crate::{Error, Result};

/// Endings of a model's files, best first. Folders often hold the same weights in several forms.
const PREFERRED: &[&str] = &[
    "/model.safetensors.index.json",
    "/model.safetensors",
    ".safetensors.index.json",
    ".safetensors",
    ".npz",
    ".npy",
];

pub(super) fn open(folder: &Path) -> Result<Vec<Entry>> {
    let listed: std::io::Result<Vec<PathBuf>> =
        std::fs::read_dir(folder).and_then(|files| files.map(|file| Ok(file?.path())).collect());
    let mut files = listed.map_err(|cause| io_error("read", folder, &cause))?;
    files.sort();
    let has_ending = |file: &Path, ending: &str| {
        let name = format!("/{}", file.file_name().unwrap_or_default().display());
        !name.starts_with("/.") && name.ends_with(ending)
    };
    let Some(ending) = PREFERRED.iter().find(|ending| files.iter().any(|file| has_ending(file, ending)))
    else {
        return Err(malformed(folder, "the folder has no `.safetensors`, `.npz` or `.npy` file")
            .with_help("PyTorch's own files can be converted with `safetensors.torch.save_file`"));
    };
    let mut entries = Vec::new();
    for file in files.iter().filter(|file| has_ending(file, ending)) {
        for mut entry in open_file(file)? {
            if entry.name.is_empty() {
                entry.name = file.file_stem().unwrap_or_default().to_string_lossy().into_owned();
            }
            entries.push(entry);
        }
    }
    Ok(entries)
}

pub(super) fn open_json(path: &Path, root: &Json) -> Result<Vec<Entry>> {
    match root.get("weight_map").map(Json::members) {
        Some(Ok(weights)) => open_shards(path.parent().unwrap_or(path), weights),
        _ => root.members()?.iter().map(|member| shape_entry(path, member)).collect(),
    }
}

fn open_shards(folder: &Path, weights: &[Member]) -> Result<Vec<Entry>> {
    let mut shards: BTreeMap<&str, BTreeMap<String, Entry>> = BTreeMap::new();
    let mut entries = Vec::new();
    for Member { key: name, value, .. } in weights {
        let file = value.as_text().filter(|file| !file.to_lowercase().ends_with(".json"));
        let file = file.ok_or_else(|| value.mismatch("the name of a shard"))?;
        if !shards.contains_key(file) {
            let shard = open_file(&folder.join(file)).map_err(|error| value.blame(error))?;
            shards.insert(file, shard.into_iter().map(|entry| (entry.name.clone(), entry)).collect());
        }
        let missing = || value.blame(Error::invalid(format!("the shard `{file}` has no tensor `{name}`")));
        entries.push(shards.get_mut(file).and_then(|shard| shard.remove(name)).ok_or_else(missing)?);
    }
    Ok(entries)
}

fn shape_entry(path: &Path, member: &Member) -> Result<Entry> {
    let extents = member.value.list().map_err(|error| {
        error.with_help("a file of shapes gives a list for each tensor, such as {\"embed\": [50257, 768]}")
    })?;
    let extent = |json: &Json| json.plain("a whole number")?.whole().map_err(|error| json.blame(error));
    Ok(Entry {
        name: member.key.clone(),
        shape: extents.iter().map(extent).collect::<Result<_>>()?,
        path: path.to_owned(),
        layout: Layout::plain(Stored::Native(ElementType::F32)),
        location: Location::Nowhere,
    })
}
