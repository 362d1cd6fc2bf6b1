//! The tensors of one file, of one model folder, or of one dictionary of arrays.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use backend::error::{Error, Result};
use backend::tensor::count_elements;

use super::entry::Entry;
use crate::storage::Files;

#[derive(Clone, Debug)]
pub(crate) struct Collection {
    /// What messages call the tensors together.
    pub origin: String,
    /// In order of name.
    pub entries: Vec<Arc<Entry>>,
    /// The free text of a `.safetensors` header.
    pub(super) metadata: BTreeMap<String, String>,
    /// The files that only say where the tensors are, or that give only shapes.
    indexes: Vec<PathBuf>,
}

/// What has been read so far, in any order.
#[derive(Default)]
pub(super) struct Contents {
    pub entries: Vec<Entry>,
    pub metadata: BTreeMap<String, String>,
    pub indexes: Vec<PathBuf>,
}

impl Contents {
    pub fn extend(&mut self, other: Self) {
        self.entries.extend(other.entries);
        self.metadata.extend(other.metadata);
        self.indexes.extend(other.indexes);
    }
}

impl From<Vec<Entry>> for Contents {
    fn from(entries: Vec<Entry>) -> Self {
        Self { entries, ..Self::default() }
    }
}

impl Collection {
    pub(super) fn new(origin: String, Contents { mut entries, metadata, indexes }: Contents) -> Result<Self> {
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        if let Some([first, second]) = entries.array_windows().find(|[a, b]| a.name == b.name) {
            let (first, name, second) = (first.origin.display(), &first.name, second.origin.display());
            return Err(Error::invalid(format!(
                "the tensor `{name}` is in `{first}` and again in `{second}`"
            ))
            .with_help("name the one file to read, or remove one of the two"));
        }
        for entry in &entries {
            count_elements(&entry.shape)
                .map_err(|error| error.reworded(|why| format!("{}: {why}", entry.describe())))?;
        }
        Ok(Self { origin, entries: entries.into_iter().map(Arc::new).collect(), metadata, indexes })
    }

    pub fn find(&self, name: &str) -> Option<&Arc<Entry>> {
        self.entries.binary_search_by_key(&name, |entry| &entry.name).ok().map(|at| &self.entries[at])
    }

    /// Records its files. If it is one file, the tensors that `may_update` accepts can be updated in place.
    pub fn record(&self, files: &mut Files, read_as: &'static str, may_update: impl Fn(&str) -> bool) {
        self.indexes.iter().for_each(|index| files.protect(index, read_as));
        let parts: BTreeMap<_, _> =
            self.entries.iter().filter_map(|entry| entry.file()).map(|file| (&file.path, file)).collect();
        let names = self.entries.iter().map(|entry| &entry.name).filter(|name| may_update(name));
        match Vec::from_iter(parts.into_values())[..] {
            [file] if names.clone().next().is_some() => files.load(file, read_as, names.cloned().collect()),
            ref parts => parts.iter().for_each(|file| files.protect(&file.path, read_as)),
        }
    }
}
