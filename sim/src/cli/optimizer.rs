//! `ipusim optimizer`: simulates optimizer steps over a model's weights, as a generated program.

use std::path::{Path, PathBuf};

use backend::error::{Error, Result};
use clap::Args;

use super::console;
use super::flags::{ProgramFlags, RunFlags, count};
use super::outputs::{OutputFlags, check_extension};
use super::sweep::{Axis, sweep};
use crate::file::tensors;
use crate::jobs::optimizer::{Checkpoint, Roles};
use crate::jobs::{Built, Job};
use crate::storage::Transaction;
use crate::syntax::Value;

#[derive(Args)]
pub(super) struct Arguments {
    /// A .safetensors or .npz file, a model folder, or a JSON file of shapes
    checkpoint: PathBuf,

    /// sgd0, sgd1, sgd2, adam, adam_no_bias, adamax, lamb, lamb_no_bias, adagrad, rmsprop, centered_rmsprop
    /// or adadelta. `--set` takes its hyperparameters, as in learning_rate=0.01
    #[arg(long, required_unless_present = "vary")]
    kind: Option<String>,

    /// How many steps to take [default: 1]
    #[arg(long, value_name = "N", value_parser = count)]
    steps: Option<u64>,

    /// The gradients of every step, under the weights' names [default: seeded random]
    #[arg(long, value_name = "FILE")]
    grads: Option<PathBuf>,

    /// The type of the weights and gradients [default: f16 for those saved so, and otherwise f32]
    #[arg(long = "type", value_name = "f16|f32")]
    ty: Option<String>,

    /// Leave the tensors whose names match off the chip; may be repeated
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<String>,

    /// How many IPUs train the model, each with its own gradients [default: 1]
    #[arg(long, value_name = "N", value_parser = count)]
    replicas: Option<u64>,

    /// Write the equivalent program
    #[arg(long, value_name = "FILE.json")]
    emit: Option<PathBuf>,

    /// Write the optimizer's state, from which `--input FILE` resumes
    #[arg(long, value_name = "FILE")]
    save_state: Option<PathBuf>,

    /// Time every combination, as CSV. A key is one of `--set`, or kind, type, replicas, steps or target
    #[arg(long, value_name = "KEY=A,B,C")]
    #[arg(conflicts_with_all = ["emit", "save_state", "json", "output", "report", "trace"])]
    vary: Vec<Axis>,

    #[command(flatten)]
    program: ProgramFlags,
    #[command(flatten)]
    outputs: OutputFlags,
    #[command(flatten)]
    simulation: RunFlags,
}

pub(super) fn execute(arguments: &Arguments) -> Result<()> {
    let Arguments { vary, outputs, simulation, emit, save_state, .. } = arguments;
    let job = arguments.job()?;
    job.notes.iter().for_each(|note| console::note(format!("note: {note}")));
    if !vary.is_empty() {
        return sweep(vary, simulation, &job);
    }
    arguments.check_values_exist(&job)?;

    let built = Built::new(&job, save_state.is_some())?;
    let mut files = built.graph.files.clone();
    let mut destinations = outputs.claim(&built, simulation, &mut files)?;
    destinations.state = save_state.as_ref().map(|path| built.claim_state(&mut files, path)).transpose()?;
    if let Some(path) = emit {
        check_extension(path, "--emit", "json")?;
        let replaced: Vec<&Path> =
            [&outputs.output, save_state].into_iter().flatten().map(PathBuf::as_path).collect();
        let destination = files.claim(path, "the program")?;
        Transaction::write(&destination, built.program.emitted(path, simulation.seed, &replaced)?)?;
    }
    if let Some(note) =
        job.checkpoint().and_then(Checkpoint::gradients_note).filter(|_| !simulation.timing_only)
    {
        console::note(format!("note: {note}"));
    }
    outputs.deliver(&destinations, simulation.run(built))
}

impl Arguments {
    fn job(&self) -> Result<Job> {
        let mut checkpoint =
            Checkpoint::new(tensors::open(&self.checkpoint)?, &self.exclude, &Roles::default())?;
        if let Some(path) = &self.grads {
            checkpoint.set_gradients(tensors::open(path)?, self.program.partial_input)?;
        }
        let texts = [("kind", &self.kind), ("type", &self.ty)]
            .map(|(key, text)| (key, text.clone().map(Value::Text)));
        let counts = [("steps", self.steps), ("replicas", self.replicas)];
        let counts = counts.map(|(key, count)| (key, count.map(|count| Value::Integer(count.into()))));
        let flags: Vec<_> =
            texts.into_iter().chain(counts).filter_map(|(key, value)| Some((key, value?))).collect();
        self.program.apply(Job::of_checkpoint(checkpoint, &self.program.inputs()?).with(&flags)?)
    }

    fn check_values_exist(&self, job: &Job) -> Result<()> {
        if !job.has_values() && (self.outputs.output.is_some() || self.save_state.is_some()) {
            return Err(Error::invalid(format!(
                "`{}` has only shapes, so there are no values to write",
                self.checkpoint.display()
            ))
            .with_help("give a checkpoint, or leave out `--output` and `--save-state`"));
        } else if self.save_state.is_some() && self.simulation.timing_only {
            return Err(Error::invalid("`--save-state` needs the values that `--timing-only` leaves out")
                .with_help("leave out one of the two"));
        }
        Ok(())
    }
}
