//! Initial values that come from outside the program file.

use std::collections::BTreeSet;
use std::sync::Arc;

use backend::array::{Array, ArraySource};
use backend::error::{Error, Result};
use backend::program::{Init, Initial};
use indexmap::IndexMap;
use isa::ElementType;
use model::train::LOSS;

use crate::file::tensors::{Collection, Entry};
use crate::graph::Graph;

/// A later input for a tensor replaces an earlier one.
#[derive(Clone, Debug, Default)]
pub(crate) struct Inputs {
    groups: Vec<Arc<InputGroup>>,
    /// Whether to pass over those whose names match no tensor.
    pub partial: bool,
}

/// What one `--input` gives.
#[derive(Debug)]
struct InputGroup {
    values: Vec<(String, Values)>,
    /// Where the values are, and what the run reads that as.
    source: Option<(Collection, &'static str)>,
    /// Whether the tensors go by the collection's names, as opposed to names that the user gave.
    by_own_names: bool,
}

#[derive(Clone, Debug)]
pub(super) enum Values {
    Entry(Arc<Entry>),
    Array(Array),
    /// They are needed and not there, perhaps for this reason.
    Missing(Option<String>),
}

impl Inputs {
    pub fn new(partial: bool) -> Self {
        Self { groups: Vec::new(), partial }
    }

    /// Takes the collection's values for one tensor, or else for all that it names.
    pub fn add(&mut self, tensor: Option<&str>, collection: Collection) -> Result<()> {
        let Collection { origin, entries, .. } = &collection;
        let values = match tensor {
            Some(tensor) => vec![(tensor.to_owned(), pick(&collection, tensor)?)],
            None if entries.iter().any(|entry| entry.name.is_empty()) => {
                return Err(Error::invalid(format!("`{origin}` does not say which tensor it is for"))
                    .with_help(format!("write `--input NAME={origin}`")));
            }
            None => entries.iter().map(|entry| (entry.name.clone(), Values::Entry(entry.clone()))).collect(),
        };
        let source = Some((collection, "an input"));
        self.groups.push(Arc::new(InputGroup { values, source, by_own_names: tensor.is_none() }));
        Ok(())
    }

    /// Takes some of a collection's tensors, each for the tensor named with it.
    pub fn add_entries(
        &mut self,
        source: &Collection,
        read_as: &'static str,
        entries: impl Iterator<Item = (String, Arc<Entry>)>,
    ) {
        let values =
            |entry: Arc<Entry>| if entry.has_values() { Values::Entry(entry) } else { Values::Missing(None) };
        let entries = entries.map(|(tensor, entry)| (tensor, values(entry)));
        self.push(entries.collect(), Some((source.clone(), read_as)));
    }

    pub(super) fn push(&mut self, values: Vec<(String, Values)>, source: Option<(Collection, &'static str)>) {
        self.groups.push(Arc::new(InputGroup { values, source, by_own_names: false }));
    }

    pub fn is_empty(&self) -> bool {
        self.groups.is_empty()
    }

    pub fn extend(&mut self, later: &Self) {
        self.groups.extend_from_slice(&later.groups);
        self.partial |= later.partial;
    }

    /// The same without the saved tensors that `is_dropped` accepts, and the names of those.
    pub fn without(&self, is_dropped: impl Fn(&str) -> bool) -> (Self, Vec<String>) {
        let (mut kept, mut dropped) = (Self::new(self.partial), Vec::new());
        for group in &self.groups {
            let (gone, values): (Vec<_>, Vec<_>) =
                group.values.iter().cloned().partition(|(name, _)| group.by_own_names && is_dropped(name));
            dropped.extend(gone.into_iter().map(|(name, _)| name));
            kept.groups.push(Arc::new(InputGroup { values, source: group.source.clone(), ..**group }));
        }
        (kept, dropped)
    }

    /// A model that resumes from what it wrote finds its own `loss` there, and passes over it.
    pub(super) fn wanted_by(&self, graph: &Graph) -> Self {
        let is_input = graph.has_tensor(LOSS) && !graph.outputs.iter().any(|output| output == LOSS);
        self.without(|name| name == LOSS && graph.model.is_some() && !is_input).0
    }

    /// The shapes of the values that are there.
    pub(super) fn shapes(&self) -> IndexMap<String, Vec<usize>> {
        let shape = |(name, (_, values)): (&str, (usize, &Values))| match values {
            Values::Entry(entry) => Some((name.to_owned(), entry.shape.clone())),
            Values::Array(array) => Some((name.to_owned(), array.shape().to_vec())),
            Values::Missing(_) => None,
        };
        self.latest().into_iter().filter_map(shape).collect()
    }

    /// Each tensor's values, with the number of the group that they come from.
    pub(super) fn latest(&self) -> IndexMap<&str, (usize, &Values)> {
        let groups = self.groups.iter().enumerate();
        groups
            .flat_map(|(number, group)| {
                group.values.iter().map(move |(name, values)| (&**name, (number, values)))
            })
            .collect()
    }

    /// Records the files, of which a tensor may be updated in place if its own values started it.
    pub fn record(&self, files: &mut crate::storage::Files) {
        let latest = self.latest();
        for (number, group) in self.groups.iter().enumerate() {
            let starts_itself = |name: &str| matches!(latest.get(name), Some(&(from, Values::Entry(entry))) if from == number && entry.name == name);
            group.source.iter().for_each(|(source, read_as)| source.record(files, read_as, starts_itself));
        }
    }

    pub(super) fn apply(&self, graph: &mut Graph) -> Result<()> {
        self.record(&mut graph.files);
        let latest = self.latest();
        for (name, (_, values)) in &latest {
            if graph.has_tensor(name) {
                values.apply(graph, name)?;
            }
        }
        let saved: Vec<&str> = latest.keys().copied().collect();
        let mut spare = BTreeSet::new();
        for (name, optimizer) in graph.optimizers() {
            let taken = latest.get(&*format!("{name}.taken")).map(|(_, values)| values.is_zero());
            spare.extend(optimizer.check_saved(graph, &saved, taken.transpose()? == Some(false))?);
        }
        for group in &self.groups {
            let is_used = |name: &str| graph.has_tensor(name) || spare.contains(name);
            let Some((name, values)) = group.values.iter().find(|(name, _)| !is_used(name)) else { continue };
            let has_any_use = group.values.iter().any(|(name, _)| is_used(name));
            if !self.partial || group.by_own_names && !has_any_use {
                return Err(group.unmatched(graph, name, values, has_any_use));
            }
        }
        Ok(())
    }
}

/// A collection's only array, or else its array of this name.
pub(super) fn pick(collection: &Collection, tensor: &str) -> Result<Values> {
    let Collection { origin, entries, .. } = collection;
    let entry = if let [only] = &entries[..] { Some(only) } else { collection.find(tensor) };
    entry.cloned().map(Values::Entry).ok_or_else(|| {
        Error::unknown("tensor", tensor, entries.iter().map(|entry| &entry.name))
            .reworded(|_| format!("`{origin}` has no tensor `{tensor}`"))
    })
}

impl InputGroup {
    fn unmatched(&self, graph: &Graph, name: &str, values: &Values, has_any_use: bool) -> Error {
        let error = Error::unknown("tensor", name, graph.tensor_names());
        let (Values::Entry(entry), true) = (values, self.by_own_names) else {
            return error.reworded(|_| format!("the input `{name}` matches no tensor"));
        };
        let error = error.reworded(|_| format!("{} matches no tensor", entry.describe()));
        if !has_any_use {
            return error.reworded(|message| format!("{message}, and nor does any other name there"));
        }
        let guess = error.help().map(|help| format!("{help}\n        ")).unwrap_or_default();
        error.with_help(format!("{guess}`--partial-input` passes over such names"))
    }
}

impl Values {
    fn apply(&self, graph: &mut Graph, name: &str) -> Result<()> {
        match self {
            Self::Array(array) => graph.init(name, Init::Array(array.clone())),
            Self::Missing(reason) => graph.init_from(name, Initial::Missing(reason.clone())),
            Self::Entry(entry) => {
                let (_, shape) = graph.declared(name)?;
                let is_single = |shape: &[usize]| shape.iter().all(|&extent| extent == 1);
                if entry.shape != shape && !(is_single(&entry.shape) && is_single(&shape)) {
                    let (source, given) = (entry.describe(), &entry.shape);
                    return Err(Error::invalid(format!(
                        "{source} has the shape {given:?}, but the tensor `{name}` has {shape:?}"
                    )));
                }
                entry.check_readable()?;
                graph.init_from(name, Initial::Streamed(entry.clone()))
            }
        }
    }

    /// For a count, of which only the first element is read.
    fn is_zero(&self) -> Result<bool> {
        Ok(match self {
            Self::Entry(entry) => entry.to_array(ElementType::U32, &[])?.to_f64() == [0.0],
            Self::Array(array) => array.to_f64() == [0.0],
            Self::Missing(_) => true,
        })
    }
}
