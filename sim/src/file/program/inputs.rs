//! Initial values that come from outside the program file.

use std::path::Path;
use std::sync::Arc;

use super::Program;
use crate::file::tensors::{self, Entry};
use crate::{Array, Error, Graph, Init, Result};

#[derive(Clone, Debug)]
pub(super) struct Input {
    tensor: String,
    values: Values,
    /// One of a file's tensors, as opposed to one that the user named.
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
        let values = Values::Array(values.into());
        self.inputs.push(Input { tensor: tensor.to_owned(), values, from_collection: false });
    }

    /// Starts a tensor with a file's only array, or else with its array of that name.
    pub fn input_file(&mut self, tensor: &str, path: impl AsRef<Path>) -> Result<()> {
        let entries = tensors::open(path.as_ref())?;
        let named =
            entries.iter().find(|entry| entries.len() == 1 || entry.name == tensor).ok_or_else(|| {
                let mut error = Error::unknown("tensor", tensor, entries.iter().map(|entry| &entry.name));
                error.0.message = format!("`{}` has no tensor `{tensor}`", path.as_ref().display());
                error
            })?;
        self.input_entry(tensor, named.clone());
        Ok(())
    }

    /// Starts tensors, by name, with the arrays of a `.npz` or `.safetensors` file or a model folder.
    pub fn inputs_from(&mut self, path: impl AsRef<Path>) -> Result<()> {
        for entry in tensors::open(path.as_ref())? {
            if entry.name.is_empty() {
                return Err(Error::invalid(format!(
                    "{} does not say which tensor it is for",
                    entry.describe()
                ))
                .with_help(format!("write `--input NAME={}`", entry.path.display())));
            }
            let tensor = entry.name.clone();
            self.inputs.push(Input { tensor, values: Values::Entry(entry), from_collection: true });
        }
        Ok(())
    }

    pub(crate) fn input_entry(&mut self, tensor: &str, entry: Arc<Entry>) {
        self.inputs.push(Input {
            tensor: tensor.to_owned(),
            values: Values::Entry(entry),
            from_collection: false,
        });
    }

    /// Whether to pass over an input whose name matches no tensor. By default it is an error.
    pub fn set_partial_input(&mut self, partial: bool) {
        self.partial_input = partial;
    }

    /// A later input for a tensor replaces an earlier one.
    pub(super) fn apply_inputs(&self, graph: &mut Graph) -> Result<()> {
        let wanted = |input: &&Input| !self.partial_input || graph.has_tensor(&input.tensor);
        let inputs: Vec<&Input> = self.inputs.iter().filter(wanted).collect();
        if inputs.is_empty() && !self.inputs.is_empty() {
            let example = &self.inputs[0].tensor;
            graph.warn("unused_input", format!("no input, such as `{example}`, matches a tensor"));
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
