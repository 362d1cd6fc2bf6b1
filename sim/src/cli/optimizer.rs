//! `ipusim optimizer`: simulates optimizer steps over a model's weights, as a generated program.

use std::path::{Path, PathBuf};

use clap::Args;

use super::console;
use super::flags::{ProgramFlags, RunFlags, count};
use super::outputs::OutputFlags;
use super::sweep::{Axis, keys, sweep};
use crate::file::{atomic, extension, tensors};
use crate::jobs::optimizer::{Model, OptimizerJob, Recipe};
use crate::syntax::Value;
use crate::{Error, Result, Run, Target};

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
    let Arguments { vary, outputs, .. } = arguments;
    let job = arguments.job()?;
    let simulation = RunFlags { timing_only: job.timing_only, ..arguments.simulation.clone() };
    if !vary.is_empty() {
        job.check_sweep(&keys(vary))?;
        return sweep(vary, &simulation, |point| job.program_with(point));
    }

    arguments.check_destinations(&job.model, job.timing_only)?;
    let program =
        if arguments.save_state.is_some() { job.program_keeping_state() } else { job.program_with(&[]) }?;
    outputs.check(&program, &simulation)?;
    if let Some(path) = &arguments.emit {
        program.graph()?;
        atomic::write(path, job.text()?)?;
    }
    let outcome = simulation.run(&program).map_err(|error| job.advise(error));
    outputs.deliver(outcome.and_then(|run| arguments.save_state(run, &job)))
}

impl Arguments {
    fn job(&self) -> Result<OptimizerJob> {
        let (checkpoint, gradients) =
            (tensors::open(&self.checkpoint)?, self.grads.as_deref().map(tensors::open));
        let model =
            Model::new(checkpoint, &self.exclude, gradients.transpose()?, self.program.partial_input)?;
        model.notes.iter().for_each(|note| console::note(format!("note: {note}")));
        let timing_only = self.simulation.timing_only || !model.has_values() || !self.vary.is_empty();
        Ok(OptimizerJob { model, recipe: self.recipe()?, inputs: self.program.inputs()?, timing_only })
    }

    fn recipe(&self) -> Result<Recipe> {
        let mut recipe =
            Recipe::new(self.program.target.as_deref().map(Target::load).transpose()?.unwrap_or_default());
        let texts = [("kind", &self.kind), ("type", &self.ty)]
            .map(|(key, text)| (key, text.clone().map(Value::Text)));
        let counts = [("steps", self.steps), ("replicas", self.replicas)];
        let counts = counts.map(|(key, count)| (key, count.map(|count| Value::Integer(count.into()))));
        let flags = texts.into_iter().chain(counts).filter_map(|(key, value)| Some((key, value?)));
        let settings = self.program.set.iter().map(|(key, value)| (key.as_str(), value.clone()));
        flags.chain(settings).try_for_each(|(key, value)| recipe.set(key, value))?;
        Ok(recipe)
    }

    fn check_destinations(&self, model: &Model, timing_only: bool) -> Result<()> {
        if !model.has_values() && (self.outputs.output.is_some() || self.save_state.is_some()) {
            return Err(Error::invalid(format!(
                "`{}` has only shapes, so there are no values to write",
                self.checkpoint.display()
            ))
            .with_help("give a checkpoint, or leave out `--output` and `--save-state`"));
        }
        if let Some(path) = &self.save_state {
            if timing_only {
                return Err(Error::invalid(
                    "`--save-state` needs the values that `--timing-only` leaves out",
                )
                .with_help("leave out one of the two"));
            }
            tensors::check_savable(path)?;
        }
        if let Some(path) = self
            .emit
            .as_ref()
            .filter(|path| matches!(extension(path).as_str(), "npy" | "npz" | "safetensors"))
        {
            return Err(Error::invalid(format!("`--emit` writes a program, not `{}`", path.display()))
                .with_help("end the name in `.json`"));
        }
        let target = self.program.target.as_ref().map(PathBuf::from);
        let others = [&self.grads, &self.outputs.output, &self.outputs.trace, &self.outputs.report, &target];
        let others = || others.into_iter().flatten().map(PathBuf::as_path).chain(model.files());
        for (flag, path) in [("--emit", &self.emit), ("--save-state", &self.save_state)] {
            if let Some(path) = path.as_deref().filter(|path| others().any(|other| is_same_file(path, other)))
            {
                return Err(Error::invalid(format!(
                    "`{flag}` would replace `{}`, which this run uses",
                    path.display()
                ))
                .with_help("give it a file of its own"));
            }
        }
        Ok(())
    }

    /// Writes the state, and leaves the weights as the run's outputs.
    fn save_state(&self, mut run: Run, job: &OptimizerJob) -> Result<Run> {
        if let Some(path) = &self.save_state {
            tensors::save(path, &job.take_state(&mut run))?;
        }
        Ok(run)
    }
}

fn is_same_file(a: &Path, b: &Path) -> bool {
    let resolved = |path: &Path| path.canonicalize().or_else(|_| std::path::absolute(path)).ok();
    resolved(a) == resolved(b)
}
