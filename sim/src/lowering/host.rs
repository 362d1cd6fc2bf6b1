//! A model's inputs and outputs, which are tensors in the host's memory, and the copies to and from them.
//!
//! The chip sees only a stream, whichever slice of the data that carries. So each copy is priced on a plain buffer,
//! and the simulator then moves the run's own slice at no cost.

use backend::error::{Error, Result};
use backend::tensor::{Index, Tensor};
use model::ir::ValueId;
use traces::text::listed;

use super::runs::number_run;
use super::settings::Io;
use super::state::Lowering;
use crate::graph::{Graph, Mapping};

impl Lowering<'_> {
    /// How many runs all the replicas make together.
    fn all_runs(&self, graph: &Graph) -> usize {
        (self.settings.runs() as usize).saturating_mul(graph.replicas as usize)
    }

    /// Whether an input is given a slice for each run.
    fn is_sliced(&self, input: ValueId) -> bool {
        self.settings
            .given
            .get(self.name_of(input))
            .is_some_and(|given| given.len() > self.shape_of(input).len())
    }

    pub fn declare_inputs(&self, graph: &mut Graph) -> Result<()> {
        for &input in &self.model.inputs {
            let (name, one, runs) = (self.name_of(input), self.shape_of(input), self.all_runs(graph));
            let (given, each) =
                (self.settings.given.get(name).map_or(one, Vec::as_slice), [&[runs], one].concat());
            if given != one && given != each {
                return Err(Error::invalid(format!(
                    "the input `{name}` must have the shape {one:?}, and is given {given:?}"
                ))
                .with_help(format!(
                    "{each:?} gives each run its own, where {runs} is steps × micro-batches × replicas"
                )));
            }
            graph.add_tensor(name, self.type_of(input), given, Mapping::Host)?;
        }
        Ok(())
    }

    /// Says what the run lacks, if it has not all its inputs and weights. All the nodes must have been lowered.
    pub fn missing(&self) -> Option<String> {
        let is_missing = |&&input: &&ValueId| {
            self.last_reads[input].is_some() && !self.settings.given.contains_key(self.name_of(input))
        };
        let inputs =
            Vec::from_iter(self.model.inputs.iter().filter(is_missing).map(|&input| self.name_of(input)));
        let absent = self.data_files.iter().filter(|(_, file)| file.is_none());
        let mut files = Vec::from_iter(absent.map(|(path, _)| path.display().to_string()));
        files.sort();
        let parts = [
            (!inputs.is_empty()).then(|| format!("no `--input` gives {}", listed(&inputs))),
            (!files.is_empty()).then(|| format!("the weights in {} are missing", listed(&files))),
        ];
        parts.into_iter().flatten().reduce(|first, second| format!("{first}, and {second}"))
    }

    /// Fills the chip's tensor for each of these inputs.
    pub fn load(&self, graph: &mut Graph, inputs: &[(ValueId, Tensor)]) -> Result<()> {
        let run = number_run(graph, None)?.overall;
        for (input, on_chip) in inputs {
            let (name, data) = (self.name_of(*input), graph.tensor(self.name_of(*input))?);
            graph.resume("input", |graph| {
                let stream = if self.is_sliced(*input) { stream_for(graph, on_chip)? } else { data.clone() };
                self.transfer(graph, name, on_chip, &stream)?;
                if stream.var != data.var && self.missing().is_none() {
                    let slice = data.index(&[Index::Dynamic { index: run.clone(), offset: 0 }])?;
                    graph.uncounted(|graph| graph.copy(on_chip, &slice))?;
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    /// Sends each of these outputs to the host. In training the loss has a value for each run, whatever the inputs.
    pub fn store(&self, graph: &mut Graph, outputs: &[(usize, Tensor)]) -> Result<()> {
        let is_sliced =
            self.settings.training.is_some() || self.model.inputs.iter().any(|&input| self.is_sliced(input));
        let is_sliced = is_sliced && self.missing().is_none();
        let run = number_run(graph, None)?.own;
        for (place, on_chip) in outputs {
            let name = &self.model.outputs[*place].0;
            // An output may be an input or an initializer, under that one's name.
            let is_new = !graph.has_tensor(name);
            if is_new {
                let shape =
                    [&Vec::from_iter(is_sliced.then(|| self.all_runs(graph))), on_chip.shape()].concat();
                graph.add_tensor(name, on_chip.ty, &shape, Mapping::Host)?;
            }
            let data = graph.tensor(name)?;
            graph.resume("output", |graph| {
                let stream = if is_new && !is_sliced { data.clone() } else { stream_for(graph, on_chip)? };
                self.transfer(graph, name, &stream, on_chip)?;
                if is_new && is_sliced && on_chip.elements() > 0 {
                    graph.uncounted(|graph| collect(graph, &data, on_chip, &run))?;
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    fn transfer(&self, graph: &mut Graph, name: &str, to: &Tensor, from: &Tensor) -> Result<()> {
        match self.settings.io {
            Io::None => graph.uncounted(|graph| graph.copy(to, from)),
            // A step's name is a path, in which a slash would start a scope.
            Io::Blocking | Io::Overlapped => graph.named(&name.replace('/', ".")).copy(to, from),
        }
    }
}

fn stream_for(graph: &mut Graph, on_chip: &Tensor) -> Result<Tensor> {
    graph.temporary(&format!("{} (stream)", on_chip.name), on_chip.ty, on_chip.shape(), Mapping::Host)
}

/// Puts every replica's result of this run in its slice of `data`.
fn collect(graph: &mut Graph, data: &Tensor, result: &Tensor, run: &Tensor) -> Result<()> {
    let together = graph.replicas as usize * result.elements() as usize;
    let gathered = graph.temporary("results", result.ty, &[together], Mapping::Linear)?;
    graph.all_gather(&gathered, &result.flatten())?;
    let rows = data.with_shape(&[data.elements() as usize / together, together]);
    graph.copy(&rows.index(&[Index::Dynamic { index: run.clone(), offset: 0 }])?, &gathered)
}
