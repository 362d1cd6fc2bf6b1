//! Reads a program, lays choices over it, and runs it.

use std::path::Path;

use backend::array::Array;
use backend::cache::Cache;
use backend::error::{Error, Result};

use super::bindings::Bindings;
use super::choices::Choices;
use super::inputs::Values;
use super::node::Loader;
use super::op_table::OP_TABLE;
use super::outline::{FORMAT, check_key, check_outline};
use super::program::Program;
use crate::file::document::Document;
use crate::file::extension;
use crate::graph::Graph;
use crate::run::{Run, RunOptions};
use crate::storage::Files;
use crate::syntax::Value;
use crate::target::Target;

impl Program {
    /// Reads a program file, or takes an `.onnx` file as a program's `model`. Its ops are checked when its graph is built.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        if extension(path) == "onnx" {
            return Self::of_model(path, serde_json::Map::new());
        }
        Ok(Self::new(Document::read(path)?, path.parent().unwrap_or(path))?.read_from(path))
    }

    /// A program whose `model` has this file and these other keys.
    pub(crate) fn of_model(
        file: &Path,
        mut keys: serde_json::Map<String, serde_json::Value>,
    ) -> Result<Self> {
        let text = file.to_str().ok_or_else(|| {
            Error::invalid(format!("the path `{}` is not UTF-8 text", file.display()))
                .with_help("rename the file")
        })?;
        keys.shift_insert(0, "file".to_owned(), text.into());
        Self::from_json(&serde_json::json!({"format": FORMAT, "model": keys}))
    }

    pub(crate) fn is_model(&self) -> bool {
        self.document.root.get("model").is_some()
    }

    /// The file that it was read from, as its errors call it.
    pub(crate) fn file_name(&self) -> Option<&str> {
        self.path.is_some().then_some(&self.document.name)
    }

    /// The keys of its `model`, as they were written.
    pub(crate) fn model_keys(&self) -> Option<serde_json::Value> {
        self.document.root.get("model")?.to_serde(&|value| value.plain("a value").cloned()).ok()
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
        let program = Self::unchecked(document, folder);
        check_outline(&program).map_err(|error| program.place(error))?;
        Ok(program)
    }

    /// Shares plans and prices with the other programs and graphs that have this cache.
    pub fn set_cache(&mut self, cache: &Cache) {
        self.cache = cache.clone();
    }

    /// Shows an error from building or running it at its line.
    pub(crate) fn place(&self, error: Error) -> Error {
        self.document.place(error)
    }

    pub(crate) fn read_from(self, path: &Path) -> Self {
        Self { path: std::path::absolute(path).ok(), ..self }
    }

    /// Lays further choices over it, whose keys have been checked.
    pub(crate) fn with_choices(mut self, later: &Choices) -> Self {
        self.choices.target = later.target.clone().or(self.choices.target);
        self.choices.settings.extend_from_slice(&later.settings);
        self.choices.inputs.extend(&later.inputs);
        self
    }

    /// Runs on this target in place of the file's.
    pub fn set_target(&mut self, target: Target) {
        self.choices.target = Some(target);
    }

    /// Overrides a parameter (`n`), a field of the target (`target.tiles`) or of `float`
    /// (`float.stochastic_rounding`), `target` or `replicas`. An unknown key is an error.
    pub fn set(&mut self, key: &str, value: impl Into<serde_json::Value>) -> Result<()> {
        self.set_value(key, Value::of_setting(key, &value.into())?)
    }

    /// Starts a tensor with these values.
    pub fn input(&mut self, tensor: &str, values: Array) {
        self.choices.inputs.push(vec![(tensor.to_owned(), Values::Array(values))], None);
    }

    /// Starts a tensor with a file's only array, or else with its array of that name.
    pub fn input_file(&mut self, tensor: &str, path: impl AsRef<Path>) -> Result<()> {
        self.choices.inputs.add(Some(tensor), crate::file::tensors::open(path.as_ref())?)
    }

    /// Starts tensors, by name, with the arrays of a `.npz` or `.safetensors` file or a model folder.
    pub fn inputs_from(&mut self, path: impl AsRef<Path>) -> Result<()> {
        self.choices.inputs.add(None, crate::file::tensors::open(path.as_ref())?)
    }

    /// Whether to pass over an input whose name matches no tensor. By default it is an error.
    pub fn set_partial_input(&mut self, partial: bool) {
        self.choices.inputs.partial = partial;
    }

    pub(crate) fn set_value(&mut self, key: &str, value: Value) -> Result<()> {
        self.check_key(key)?;
        self.choices.settings.push((key.to_owned(), value));
        Ok(())
    }

    /// Checks that something can be set under this key.
    pub(crate) fn check_key(&self, key: &str) -> Result<()> {
        if self.could_be_a_files_key(key) && !self.optimizer_files().is_empty() {
            return Ok(());
        }
        check_key(&self.document.root, key)
    }

    /// The target that it will run on.
    pub fn target(&self) -> Result<Target> {
        Bindings::new(self)?.target().cloned()
    }

    /// Builds the graph. An error in the file is shown at its line.
    pub fn graph(&self) -> Result<Graph> {
        let _span = tracing::info_span!("build").entered();
        let (mut graph, inputs) = Loader::new(self, OP_TABLE)
            .and_then(|loader| loader.build())
            .map_err(|e| self.document.place(e))?;
        self.path.iter().for_each(|path| graph.files.protect(path, "the program"));
        self.optimizer_files().iter().for_each(|path| graph.files.protect(path, "an optimizer"));
        inputs.apply(&mut graph)?;
        Ok(graph)
    }

    /// Records the files that it reads, as far as they are known without building it.
    pub(crate) fn record(&self, files: &mut Files) {
        self.path.iter().for_each(|path| files.protect(path, "a program"));
        self.target()
            .into_iter()
            .flat_map(|target| target.file)
            .for_each(|path| files.protect(&path, "a target"));
        let listed =
            self.document.root.get("inputs").and_then(|inputs| inputs.members().ok()).unwrap_or_default();
        let paths =
            listed.iter().filter_map(|input| input.value.get("file").unwrap_or(&input.value).as_text());
        paths.for_each(|path| files.protect(&self.folder.join(path), "an input"));
        let model = self.document.root.get("model").and_then(|model| model.get("file")?.as_text());
        model.iter().for_each(|path| files.protect(&self.folder.join(path), "a model"));
        self.optimizer_files().iter().for_each(|path| files.protect(path, "an optimizer"));
        self.choices.inputs.record(files);
    }

    /// Builds the graph and runs it. A fault is shown at its op's line.
    pub fn run(&self, options: &RunOptions) -> Result<Run> {
        self.graph()?.run(options).map_err(|error| self.place(error))
    }
}
