//! The files that Python reads and writes outside a run.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use backend::error::Result;
use serde_json::Value as Json;

use crate::file::document;
use crate::file::tensors::{self, Collection, Entry, HeldArray};
use crate::storage::{Files, Transaction};

/// Tensors by name.
pub enum Tensors {
    /// A file or a model folder.
    File(PathBuf),
    /// What messages call the arrays, and the arrays.
    Held(String, Vec<HeldArray>),
}

impl Tensors {
    pub(super) fn open(self) -> Result<Collection> {
        match self {
            Self::File(path) => tensors::open(&path),
            Self::Held(origin, arrays) => tensors::hold(&origin, arrays),
        }
    }
}

/// A text file, in any encoding that the command reads.
pub fn read_text(path: &Path) -> Result<String> {
    document::read_text(path)
}

/// The tensors of a file or a model folder, without their values.
pub fn read_shapes(path: &Path) -> Result<Vec<HeldArray>> {
    let shape_of = |entry: &Arc<Entry>| HeldArray {
        name: entry.name.clone(),
        type_name: entry.type_name().to_owned(),
        shape: entry.shape.clone(),
        bytes: None,
    };
    Ok(tensors::open(path)?.entries.iter().map(shape_of).collect())
}

/// Writes `content`, such as "the program", unless that would replace one of the files that it was made from.
pub fn write_file(path: &Path, content: &str, bytes: &[u8], sources: &[PathBuf]) -> Result<()> {
    let mut files = Files::default();
    for source in sources {
        files.protect(source, "an input");
        // A folder or an index stands for other files, and a source that holds no tensors for none.
        if let Ok(collection) = tensors::open(source) {
            collection.record(&mut files, "an input", |_| false);
        }
    }
    Transaction::write(&files.claim(path, content)?, bytes)
}

/// Rows as a sweep prints them.
pub fn csv(rows: Vec<Vec<Json>>) -> Vec<u8> {
    rows.into_iter().flat_map(crate::file::csv::line).collect()
}
