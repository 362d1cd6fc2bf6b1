//! The files that are read and written: programs, tensors, results and CSV.

pub(crate) mod csv;
pub(crate) mod document;
pub(crate) mod json;
pub(crate) mod program;
pub(crate) mod results;
pub(crate) mod tensors;

use std::path::Path;

/// A path's extension in lower case, or nothing.
pub(crate) fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}
