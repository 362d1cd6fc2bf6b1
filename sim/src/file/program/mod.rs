//! The program file, which is read into a [`Graph`] through the public builder.

mod bindings;
mod checks;
mod control;
mod execute;
mod form;
mod functions;
mod inputs;
mod loader;
mod node;
mod ops;
mod optimizers;
mod schema;
mod steps;
mod tensors;
mod vertices;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) use schema::schema;

pub(crate) use self::inputs::Inputs;
use self::loader::Loader;
use super::document::Document;
use crate::syntax::Value;
use crate::{Graph, Result, Run, RunOptions, Target};

/// A program file, and what has been chosen for it: parameters, a target and initial values.
///
/// Cloning is cheap, so one file can be run in many ways.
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
    document: Arc<Document>,
    /// Where the file's own relative paths start.
    folder: PathBuf,
    target: Option<Target>,
    /// In the order given. The last for a key wins.
    settings: Vec<(String, Value)>,
    inputs: Inputs,
}

impl Program {
    /// Reads a program file. Its ops are checked when its graph is built.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::new(Document::read(path)?, path.parent().unwrap_or(path))
    }

    /// Reads the text of a program file.
    pub fn parse(text: &str) -> Result<Self> {
        Self::new(Document::parse("<program>", text.to_owned())?, Path::new(""))
    }

    /// Takes a program that was built as JSON.
    pub fn from_json(json: &serde_json::Value) -> Result<Self> {
        Self::new(Document::from_value(json), Path::new(""))
    }

    pub(crate) fn new(document: Document, folder: &Path) -> Result<Self> {
        loader::check_outline(&document.root).map_err(|error| document.place(error))?;
        Ok(Self {
            document: document.into(),
            folder: folder.to_owned(),
            target: None,
            settings: Vec::new(),
            inputs: Inputs::default(),
        })
    }

    /// Runs on this target in place of the file's.
    pub fn set_target(&mut self, target: Target) {
        self.target = Some(target);
    }

    /// Overrides a parameter (`n`), a field of the target (`target.tiles`) or of `float`
    /// (`float.stochastic_rounding`), `target` or `replicas`. An unknown key is an error.
    pub fn set(&mut self, key: &str, value: impl Into<serde_json::Value>) -> Result<()> {
        self.set_value(key, Value::of_setting(key, &value.into())?)
    }

    /// A copy with these settings made.
    pub(crate) fn with(&self, settings: &[(&str, Value)]) -> Result<Self> {
        let mut program = self.clone();
        settings.iter().try_for_each(|(key, value)| program.set_value(key, value.clone()))?;
        Ok(program)
    }

    pub(crate) fn set_value(&mut self, key: &str, value: Value) -> Result<()> {
        self.check_key(key)?;
        self.settings.push((key.to_owned(), value));
        Ok(())
    }

    /// Checks that something can be set under this key.
    pub(crate) fn check_key(&self, key: &str) -> Result<()> {
        bindings::check_key(&self.document.root, key)
    }

    /// The target that it will run on.
    pub fn target(&self) -> Result<Target> {
        Loader::new(self)?.bindings.target().cloned()
    }

    /// Builds the graph. An error in the file is shown at its line.
    pub fn graph(&self) -> Result<Graph> {
        let _span = tracing::info_span!("build").entered();
        let mut graph =
            Loader::new(self).and_then(|loader| loader.build()).map_err(|e| self.document.place(e))?;
        self.inputs.apply(&mut graph)?;
        Ok(graph)
    }

    /// Builds the graph and runs it. A fault is shown at its op's line.
    pub fn run(&self, options: &RunOptions) -> Result<Run> {
        self.graph()?.run(options).map_err(|error| self.place_step(error))
    }

    /// Whether the file lists any outputs.
    pub(crate) fn has_outputs(&self) -> bool {
        self.document.root.get("outputs").is_some_and(|names| !names.list().is_ok_and(<[_]>::is_empty))
    }
}
