//! Initial values that come from outside the program file.

use std::path::Path;
use std::sync::Arc;

use super::Program;
use crate::file::tensors::{self, Collection, Entry};
use crate::{Array, Error, Graph, Init, Result};

/// A later input for a tensor replaces an earlier one.
#[derive(Clone, Debug, Default)]
pub(crate) struct Inputs {
    list: Vec<Input>,
    /// Whether to pass over those whose names match no tensor.
    partial: bool,
}

#[derive(Clone, Debug)]
struct Input {
    tensor: String,
    values: Values,
    /// One of a collection's tensors, as opposed to one that the user named.
    from_collection: bool,
}

#[derive(Clone, Debug)]
enum Values {
    Entry(Arc<Entry>),
    Array(Arc<Array>),
}

impl Program {
    /// Starts a tensor with these values.
    pub fn input(&mut self, tensor: &str, values: Array) {
        self.inputs.push(tensor, Values::Array(values.into()), false);
    }

    /// Starts a tensor with a file's only array, or else with its array of that name.
    pub fn input_file(&mut self, tensor: &str, path: impl AsRef<Path>) -> Result<()> {
        self.inputs.add(Some(tensor), tensors::open(path.as_ref())?)
    }

    /// Starts tensors, by name, with the arrays of a `.npz` or `.safetensors` file or a model folder.
    pub fn inputs_from(&mut self, path: impl AsRef<Path>) -> Result<()> {
        self.inputs.add(None, tensors::open(path.as_ref())?)
    }

    /// Whether to pass over an input whose name matches no tensor. By default it is an error.
    pub fn set_partial_input(&mut self, partial: bool) {
        self.inputs.partial = partial;
    }

    pub(crate) fn add_inputs(&mut self, inputs: &Inputs) {
        self.inputs.list.extend_from_slice(&inputs.list);
        self.inputs.partial |= inputs.partial;
    }
}

impl Inputs {
    pub fn new(partial: bool) -> Self {
        Self { list: Vec::new(), partial }
    }

    /// Takes the collection's values for one tensor, or else for all that it names.
    pub fn add(&mut self, tensor: Option<&str>, Collection { origin, entries }: Collection) -> Result<()> {
        let Some(tensor) = tensor else {
            if entries.iter().any(|entry| entry.name.is_empty()) {
                return Err(Error::invalid(format!("`{origin}` does not say which tensor it is for"))
                    .with_help(format!("write `--input NAME={origin}`")));
            }
            entries.into_iter().for_each(|entry| self.push(&entry.name, Values::Entry(entry.clone()), true));
            return Ok(());
        };
        let named =
            entries.iter().find(|entry| entries.len() == 1 || entry.name == tensor).ok_or_else(|| {
                let mut error = Error::unknown("tensor", tensor, entries.iter().map(|entry| &entry.name));
                error.0.message = format!("`{origin}` has no tensor `{tensor}`");
                error
            })?;
        self.add_entry(tensor, named.clone());
        Ok(())
    }

    pub fn add_entry(&mut self, tensor: &str, entry: Arc<Entry>) {
        self.push(tensor, Values::Entry(entry), false);
    }

    fn push(&mut self, tensor: &str, values: Values, from_collection: bool) {
        self.list.push(Input { tensor: tensor.to_owned(), values, from_collection });
    }

    pub(super) fn apply(&self, graph: &mut Graph) -> Result<()> {
        let wanted = |input: &&Input| !self.partial || graph.has_tensor(&input.tensor);
        let inputs: Vec<&Input> = self.list.iter().filter(wanted).collect();
        if let (Some(Input { tensor, .. }), []) = (self.list.first(), &inputs[..]) {
            graph.warn("unused_input", format!("no input, such as `{tensor}`, matches a tensor"));
        }
        inputs.into_iter().try_for_each(|input| input.apply(graph))
    }
}

impl Input {
    fn apply(&self, graph: &mut Graph) -> Result<()> {
        let name = &self.tensor;
        let (_, shape) = graph.declared(name).map_err(|error| self.unmatched(error))?;
        match &self.values {
            Values::Array(array) => graph.init(name, Init::Array((**array).clone())),
            Values::Entry(entry) => {
                let is_single = |shape: &[usize]| shape.iter().all(|&extent| extent == 1);
                if entry.shape != shape && !(is_single(&entry.shape) && is_single(&shape)) {
                    let (source, given) = (entry.describe(), &entry.shape);
                    return Err(Error::invalid(format!(
                        "{source} has the shape {given:?}, but the tensor `{name}` has {shape:?}"
                    )));
                }
                entry.check_readable()?;
                graph.init_from(name, entry.clone())
            }
        }
    }

    fn unmatched(&self, mut error: Error) -> Error {
        error.0.message = match &self.values {
            Values::Entry(entry) if self.from_collection => format!("{} matches no tensor", entry.describe()),
            _ => format!("the input `{}` matches no tensor", self.tensor),
        };
        if !self.from_collection {
            return error;
        }
        let guess = error.help().map(|help| format!("{help}\n        ")).unwrap_or_default();
        error.with_help(format!("{guess}`--partial-input` passes over such names"))
    }
}
