//! A program file before its graph is built.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use backend::cache::Cache;

use super::choices::Choices;
use crate::file::document::Document;
use crate::graph::Mapping;

/// A program file, and what has been chosen for it: parameters, a target and initial values.
///
/// Cloning is cheap, so one file can be run in many ways. Clones share a [`Cache`].
///
/// ```
/// let mut program = ipusim::Program::parse(
///     r#"{"format": 1, "params": {"n": 4},
///         "tensors": {"x": {"type": "f32", "shape": ["$n"], "init": {"iota": {}}}},
///         "program": [{"op": "map", "out": "x", "expr": "x * x"}], "outputs": ["x"]}"#,
/// )?;
/// program.set("n", 3)?;
/// let run = program.run(&ipusim::RunOptions::default())?;
/// assert_eq!(run.output("x").unwrap().to_f64(), [0.0, 1.0, 4.0]);
/// # Ok::<(), ipusim::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Program {
    pub(super) document: Arc<Document>,
    /// Where the file's own relative paths start.
    pub(super) folder: PathBuf,
    /// The file that it was read from.
    pub(super) path: Option<PathBuf>,
    pub(super) choices: Choices,
    /// Tensors that have these mappings in place of the file's.
    pub(super) remapped: Vec<(String, Mapping)>,
    /// Clones share it, so running a file in many ways plans and prices each op once.
    pub(super) cache: Cache,
}

impl Program {
    pub(super) fn unchecked(document: Document, folder: &Path) -> Self {
        let (document, folder) = (document.into(), folder.to_owned());
        Self {
            document,
            folder,
            path: None,
            choices: Choices::default(),
            remapped: Vec::new(),
            cache: Cache::default(),
        }
    }

    /// A copy in which these tensors have another mapping.
    pub(crate) fn with_mapping(&self, tensors: &[String], mapping: &Mapping) -> Self {
        Self {
            remapped: tensors.iter().map(|name| (name.clone(), mapping.clone())).collect(),
            ..self.clone()
        }
    }
}
