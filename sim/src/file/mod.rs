//! The files that are read and written: programs, tensors, results and CSV.

pub(crate) mod atomic;
pub(crate) mod csv;
pub(crate) mod document;
pub(crate) mod json;
pub(crate) mod program;
pub(crate) mod results;
pub(crate) mod tensors;

use std::io;
use std::path::Path;

use crate::{Error, ErrorKind};

/// `action` is a verb, such as `read`.
pub(crate) fn io_error(action: &str, path: &Path, cause: &io::Error) -> Error {
    Error::new(ErrorKind::Io, format!("cannot {action} `{}`: {cause}", path.display()))
}

/// A path's extension in lower case, or nothing.
pub(crate) fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}
