//! Tensor files. Opening one reads only its headers; values are streamed when a run asks for them.

mod convert;
mod entry;
mod folder;
mod held;
mod npy;
mod npz;
mod safetensors;
mod stored;

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

pub(crate) use entry::Entry;
pub use held::HeldArray;
pub(crate) use held::hold;

use super::document::Document;
use super::{atomic, extension, io_error};
use crate::graph::count_elements;
use crate::{Array, Error, Result};

/// Tensors in order of name, and what messages call them together.
pub(crate) struct Collection {
    pub origin: String,
    pub entries: Vec<Arc<Entry>>,
}

/// The tensors of a `.npy`, `.npz` or `.safetensors` file, a model folder or a JSON file of shapes.
///
/// The one array of a `.npy` file has an empty name.
pub(crate) fn open(path: &Path) -> Result<Collection> {
    let entries = if path.is_dir() { folder::open(path) } else { open_file(path) }?;
    Collection::new(path.display().to_string(), entries)
}

impl Collection {
    fn new(origin: String, mut entries: Vec<Entry>) -> Result<Self> {
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        if let Some([first, second]) = entries.array_windows().find(|[a, b]| a.name == b.name) {
            let (first, name, second) = (first.path.display(), &first.name, second.path.display());
            return Err(Error::invalid(format!(
                "the tensor `{name}` is in `{first}` and again in `{second}`"
            ))
            .with_help("name the one file to read"));
        }
        for entry in &entries {
            count_elements(&entry.shape).map_err(|mut error| {
                error.0.message = format!("{}: {}", entry.describe(), error.message());
                error
            })?;
        }
        Ok(Self { origin, entries: entries.into_iter().map(Arc::new).collect() })
    }

    pub fn find(&self, name: &str) -> Option<&Arc<Entry>> {
        self.entries.binary_search_by_key(&name, |entry| &entry.name).ok().map(|at| &self.entries[at])
    }
}

/// Goes by the content, since files get renamed.
fn open_file(path: &Path) -> Result<Vec<Entry>> {
    if extension(path) == "json" {
        let document = Document::read(path)?;
        return folder::open_json(path, &document.root).map_err(|error| document.place(error));
    }
    let unreadable = |cause| io_error("read", path, &cause);
    // Opening a pipe would wait for its writer.
    let metadata = path.metadata().map_err(unreadable)?;
    if !metadata.is_file() {
        return Err(malformed(path, "it is a pipe or a device").with_help("save it as a file first"));
    }
    let mut start = Vec::new();
    File::open(path).and_then(|file| file.take(16).read_to_end(&mut start)).map_err(unreadable)?;
    let file = File::open(path).map_err(unreadable)?;
    match start[..] {
        _ if start.starts_with(npy::MAGIC) => npy::open(path, file, metadata.len()).map(|entry| vec![entry]),
        [_, _, _, _, 0, 0, 0, 0, b'{', ..] => safetensors::open(path, file, metadata.len()),
        [b'P', b'K', ..] => npz::open(path, file, metadata.len()),
        [] => Err(malformed(path, "it is empty")),
        _ if start.starts_with(b"version https:") => {
            Err(malformed(path, "it is a Git LFS pointer")
                .with_help("fetch the real file with `git lfs pull`"))
        }
        _ => Err(malformed(path, "it does not start as a `.npy`, `.npz` or `.safetensors` file does")),
    }
}

fn malformed(path: &Path, why: impl std::fmt::Display) -> Error {
    Error::invalid(format!("cannot read tensors from `{}`: {why}", path.display()))
}

/// Fails now if [`save`] would fail after a long run.
pub(crate) fn check_savable(path: &Path) -> Result<()> {
    check_extension(path)?;
    atomic::check_writable(path)
}

/// Writes a `.npz` or `.safetensors` file, whose bytes depend on the arrays alone.
pub(crate) fn save(path: &Path, arrays: &[(String, Array)]) -> Result<()> {
    check_extension(path)?;
    let arrays: &Vec<_> = &arrays.iter().map(|(name, array)| (name.as_str(), array)).collect();
    atomic::write_with(path, |writer| match extension(path).as_str() {
        "npz" => npz::write(writer, arrays),
        _ => safetensors::write(writer, arrays),
    })
}

fn check_extension(path: &Path) -> Result<()> {
    if matches!(extension(path).as_str(), "npz" | "safetensors") {
        return Ok(());
    }
    Err(Error::invalid(format!("cannot tell from its name which format `{}` is to have", path.display()))
        .with_help("end it in `.npz` or `.safetensors`"))
}
