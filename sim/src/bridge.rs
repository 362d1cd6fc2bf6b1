//! What the Python package needs beyond the public API. The two are released together, so this may change.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value as Json;

use crate::check::Checker;
use crate::file::document::{self, Document};
use crate::file::program::Inputs;
pub use crate::file::tensors::HeldArray;
use crate::file::tensors::{self, Collection, Entry};
pub use crate::interrupt::Interrupt;
use crate::jobs::optimizer::{Model, OptimizerJob, Recipe};
use crate::jobs::{misfit, sweep};
pub use crate::limits::roomy_thread;
use crate::syntax::Value;
use crate::{Array, Error, Program, Result, Run, RunOptions, Target};

/// Tensors by name.
pub enum Tensors {
    /// A file or a model folder.
    File(PathBuf),
    /// What messages call the arrays, and the arrays.
    Held(String, Vec<HeldArray>),
}

/// What is laid over a program.
pub struct Choices {
    /// As `--set` takes them, but `target` may be an object.
    pub settings: Vec<(String, Json)>,
    /// Each for the tensor named, or else for those of its own names.
    pub inputs: Vec<(Option<String>, Tensors)>,
    /// Whether to pass over inputs that match no tensor.
    pub partial_input: bool,
}

/// A program, or optimizer steps, to be run or swept.
pub struct Job(Kind);

enum Kind {
    Program(Program),
    Optimizer(Box<OptimizerJob>),
}

/// A run, with what it was a run of.
pub struct Finished {
    /// Its outputs have no optimizer state.
    pub run: Run,
    /// The optimizer's state, if it was kept.
    pub state: Vec<(String, Array)>,
    program: Program,
}

impl Job {
    /// Errors call the text by `name`, and its relative paths start at `folder`.
    pub fn program(name: &str, text: String, folder: &Path, choices: Choices) -> Result<Self> {
        let mut program = Program::new(Document::parse(name, text)?, folder)?;
        apply(&mut program, &choices.settings)?;
        program.add_inputs(&choices.into_inputs()?);
        Ok(Self(Kind::Program(program)))
    }

    /// Steps over a model's weights. The settings include `kind`.
    pub fn optimizer(
        checkpoint: Tensors,
        gradients: Option<Tensors>,
        exclude: &[String],
        choices: Choices,
    ) -> Result<Self> {
        let gradients = gradients.map(Tensors::open).transpose()?;
        let model = Model::new(checkpoint.open()?, exclude, gradients, choices.partial_input)?;
        let recipe = amended(Recipe::new(Target::default()), &choices.settings)?;
        let (timing_only, inputs) = (!model.has_values(), choices.into_inputs()?);
        Ok(Self(Kind::Optimizer(Box::new(OptimizerJob { model, recipe, inputs, timing_only }))))
    }

    /// What was passed over in a model.
    pub fn notes(&self) -> &[String] {
        match &self.0 {
            Kind::Program(_) => &[],
            Kind::Optimizer(job) => &job.model.notes,
        }
    }

    /// Runs it. A misfit comes with the changes that mend it.
    pub fn run(&self, options: RunOptions, keep_state: bool) -> Result<Finished> {
        match &self.0 {
            Kind::Program(program) => {
                let run =
                    program.run(&options).map_err(|error| misfit::with_state_suggestions(error, program))?;
                Ok(Finished { run, state: Vec::new(), program: program.clone() })
            }
            Kind::Optimizer(job) => {
                let timing_only = options.timing_only || job.timing_only;
                if keep_state && timing_only {
                    return Err(Error::invalid("`keep_state` needs values, and this run only times"));
                }
                let program = if keep_state { job.program_keeping_state() } else { job.program_with(&[]) }?;
                let mut run =
                    program.run(&options.timing_only(timing_only)).map_err(|error| job.advise(error))?;
                Ok(Finished { state: job.take_state(&mut run), run, program })
            }
        }
    }

    /// Finds what would fail at every point of a sweep over these keys.
    pub fn check_sweep(&self, keys: &[&str]) -> Result<()> {
        match &self.0 {
            Kind::Program(program) => keys.iter().try_for_each(|key| program.check_key(key)),
            Kind::Optimizer(job) => job.check_sweep(keys),
        }
    }

    /// A cell for each of [`sweep_columns`].
    pub fn time_point(&self, point: &[(String, Json)], options: &RunOptions) -> Vec<Json> {
        let program = match &self.0 {
            Kind::Program(program) => {
                let mut program = program.clone();
                apply(&mut program, point).map(|()| program)
            }
            Kind::Optimizer(job) => {
                amended(job.recipe.clone(), point).and_then(|recipe| job.program_of(&recipe))
            }
        };
        sweep::time_point(program, options)
    }
}

fn apply(program: &mut Program, settings: &[(String, Json)]) -> Result<()> {
    settings.iter().try_for_each(|(key, value)| match (key.as_str(), value) {
        ("target", Json::Object(_)) => Target::from_json(value).map(|target| program.set_target(target)),
        _ => program.set(key, value.clone()),
    })
}

fn amended(mut recipe: Recipe, settings: &[(String, Json)]) -> Result<Recipe> {
    for (key, value) in settings {
        match (key.as_str(), value) {
            ("target", Json::Object(_)) => recipe.set_target(Target::from_json(value)?),
            _ => recipe.set(key, Value::of_setting(key, value)?)?,
        }
    }
    Ok(recipe)
}

impl Tensors {
    fn open(self) -> Result<Collection> {
        match self {
            Self::File(path) => tensors::open(&path),
            Self::Held(origin, arrays) => tensors::hold(&origin, arrays),
        }
    }
}

impl Choices {
    fn into_inputs(self) -> Result<Inputs> {
        let mut inputs = Inputs::new(self.partial_input);
        for (tensor, source) in self.inputs {
            inputs.add(tensor.as_deref(), source.open()?)?;
        }
        Ok(inputs)
    }
}

impl Finished {
    /// What `ipusim explain` prints.
    pub fn explain(&self, step: &str) -> Result<String> {
        crate::advice::explain(&self.program.graph()?, &self.run, step)
    }

    /// Compares the run with a baseline. Returns what is wrong, or nothing.
    pub fn check(&self, baseline: &Path, check: &Check) -> Result<String> {
        Ok(crate::check::failures(check.checker()?.summary(Ok(self.run.summary()), baseline)))
    }
}

/// The choices of `ipusim check`.
pub struct Check {
    /// Such as `2%`.
    pub tolerance: String,
    /// Whether fewer cycles and bytes pass.
    pub allow_gains: bool,
    /// Whether to write the baselines.
    pub bless: bool,
}

impl Check {
    /// Checks a program file, or a folder of them. Returns what is wrong, or nothing.
    pub fn programs(&self, path: PathBuf) -> Result<String> {
        Ok(crate::check::failures(self.checker()?.paths(&[path])?))
    }

    fn checker(&self) -> Result<Checker> {
        let tolerance = self.tolerance.parse().map_err(Error::invalid)?;
        let policy = traces::check::Policy { tolerance, allow_gains: self.allow_gains };
        Ok(Checker { policy, bless: self.bless, max_cycles: None })
    }
}

/// The error as `--json` gives it, and as `text`, as the terminal shows it.
pub fn describe(error: &Error) -> Json {
    let mut json = error.to_json();
    json["text"] = error.with_breakdown().into();
    json["location"] = error.0.location.clone().into();
    json
}

/// A text file, in any encoding that the command reads.
pub fn read_text(path: &Path) -> Result<String> {
    document::read_text(path)
}

/// The tensors of a file or a model folder, without their values.
pub fn read_shapes(path: &Path) -> Result<Vec<HeldArray>> {
    let shape_of = |entry: &Arc<Entry>| HeldArray {
        name: entry.name.clone(),
        type_name: entry.type_name().to_owned(),
        shape: entry.shape.clone(),
        bytes: None,
    };
    Ok(tensors::open(path)?.entries.iter().map(shape_of).collect())
}

/// Writes a file beside its target, and then renames it.
pub fn write_file(path: &Path, content: &[u8]) -> Result<()> {
    crate::file::atomic::write(path, content)
}

/// Writes a `.npz` or `.safetensors` file.
pub fn save_arrays(path: &Path, arrays: &[(String, Array)]) -> Result<()> {
    tensors::save(path, arrays)
}

/// The columns of a sweep, after the varied keys.
pub fn sweep_columns() -> Vec<&'static str> {
    sweep::columns().collect()
}

/// Rows as a sweep prints them.
pub fn csv(rows: Vec<Vec<Json>>) -> Vec<u8> {
    rows.into_iter().flat_map(crate::file::csv::line).collect()
}
