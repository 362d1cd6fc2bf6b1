//! A job, made from Python's arguments.

use std::path::PathBuf;
use std::sync::OnceLock;

use backend::error::Result;
use serde_json::Value as Json;

use super::files::Tensors;
use super::finished::Finished;
use crate::file::document::Document;
use crate::jobs::optimizer::{Checkpoint, Roles};
use crate::jobs::{self, Built, sweep};
use crate::program_file::{Inputs, Program};
use crate::run::RunOptions;
use crate::syntax::Value;
use crate::target::Target;

/// A program that Python has read or built.
pub struct ProgramText {
    /// What errors call it.
    pub name: String,
    /// The program file's content.
    pub text: String,
    /// Where its relative paths start.
    pub folder: PathBuf,
    /// The file that it was read from.
    pub path: Option<PathBuf>,
}

/// What is laid over a program.
pub struct JobArguments {
    /// As `--set` takes them, but `target` may be an object.
    pub settings: Vec<(String, Json)>,
    /// Each for the tensor named, or else for those of its own names.
    pub inputs: Vec<(Option<String>, Tensors)>,
    /// Whether to pass over inputs that match no tensor.
    pub partial_input: bool,
}

/// A program, or optimizer steps, to be run or swept.
pub struct Job {
    pub(super) job: jobs::Job,
    /// The same for a search. Making it takes a whole build, so its set-ups share it.
    pub(super) without_values: OnceLock<jobs::Job>,
}

impl Job {
    fn new(job: jobs::Job) -> Self {
        Self { job, without_values: OnceLock::new() }
    }

    /// A program's run.
    pub fn program(source: ProgramText, arguments: JobArguments) -> Result<Self> {
        let program = Program::new(Document::parse(&source.name, source.text)?, &source.folder)?;
        let program = source.path.iter().fold(program, |program, path| program.read_from(path));
        let inputs = open_inputs(arguments.inputs, arguments.partial_input)?;
        with_settings(jobs::Job::of_program(program, inputs), &arguments.settings).map(Self::new)
    }

    /// Steps over a model's weights. The settings include `kind`.
    pub fn optimizer(
        checkpoint: Tensors,
        roles: &Roles,
        gradients: Option<Tensors>,
        exclude: &[String],
        arguments: JobArguments,
    ) -> Result<Self> {
        let mut checkpoint = Checkpoint::new(checkpoint.open()?, exclude, roles)?;
        if let Some(gradients) = gradients {
            checkpoint.set_gradients(gradients.open()?, arguments.partial_input)?;
        }
        let inputs = open_inputs(arguments.inputs, arguments.partial_input)?;
        with_settings(jobs::Job::of_checkpoint(checkpoint, &inputs), &arguments.settings).map(Self::new)
    }

    /// Runs it. A program that does not fit comes with the changes that would make it fit.
    pub fn run(&self, options: &RunOptions, keep_state: bool) -> Result<Finished> {
        Built::new(&self.job, keep_state)?.run(options, false).map(Finished)
    }

    /// Finds what would fail at every point of a sweep over these keys.
    pub fn check_sweep(&self, keys: &[&str]) -> Result<()> {
        self.job.check_sweep(keys)
    }

    /// The columns of its sweep, after the varied keys.
    pub fn sweep_columns(&self) -> Vec<&'static str> {
        sweep::columns(self.job.is_model()).collect()
    }

    /// A cell for each of [`Self::sweep_columns`].
    pub fn time_point(&self, point: &[(String, Json)], options: &RunOptions) -> Vec<Json> {
        sweep::time_point(with_settings(self.job.clone(), point), self.job.is_model(), options)
    }
}

/// The columns that every sweep has, after the varied keys.
pub fn sweep_columns() -> Vec<&'static str> {
    sweep::columns(false).collect()
}

/// The plots of a sweep's rows, as one page.
pub fn sweep_page(title: &str, rows: &[sweep::Row]) -> String {
    sweep::plots(title, rows).page()
}

pub(super) fn with_settings(mut job: jobs::Job, settings: &[(String, Json)]) -> Result<jobs::Job> {
    for (key, value) in settings {
        match (key.as_str(), value) {
            ("target", Json::Object(_)) => job.set_target(Target::from_json(value)?),
            _ => job.set(key, Value::of_setting(key, value)?)?,
        }
    }
    Ok(job)
}

fn open_inputs(sources: Vec<(Option<String>, Tensors)>, partial: bool) -> Result<Inputs> {
    let mut inputs = Inputs::new(partial);
    for (tensor, source) in sources {
        inputs.add(tensor.as_deref(), source.open()?)?;
    }
    Ok(inputs)
}
