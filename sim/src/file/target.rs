//! Reads target files.

use std::path::Path;
use std::sync::Arc;

use backend::error::Result;

use super::document::Document;
use super::extension::extension;
use crate::target::Target;

impl Target {
    /// Reads a target file, such as `{"base": "gc200", "tiles": 64}`.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        let document = Document::read(path.as_ref())?;
        let fields = document.root.to_serde(&|json| json.plain("a value").cloned())?;
        let target = Self::from_json(&fields).map_err(|error| document.place(document.root.blame(error)))?;
        Ok(Self { file: std::path::absolute(path).ok().map(Arc::from), ..target })
    }

    /// A built-in target, or else a target file, as `--target` takes it.
    pub fn load(name_or_path: &str) -> Result<Self> {
        Self::load_from(Path::new(""), name_or_path)
    }

    /// As [`load`](Self::load), with a path that starts from `folder`.
    pub(crate) fn load_from(folder: &Path, name_or_path: &str) -> Result<Self> {
        let path = folder.join(name_or_path);
        let is_path = path.is_file() || extension(&path) == "json" || name_or_path.contains(['/', '\\']);
        Self::builtin(name_or_path)
            .or_else(|unknown| if is_path { Self::from_file(path) } else { Err(unknown) })
    }
}
