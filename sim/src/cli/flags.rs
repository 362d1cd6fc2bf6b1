//! The flags that several commands share: what to run, and how.

use std::num::NonZeroUsize;
use std::path::Path;

use backend::error::Result;
use clap::Args;

use super::console::Progress;
use crate::file::tensors;
use crate::jobs::{Built, Finished, Job};
use crate::program_file::{Inputs, Program};
use crate::run::RunOptions;
use crate::syntax::Value;
use crate::target::Target;

/// Choices that are laid over a program file.
#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "Program")]
pub(super) struct ProgramFlags {
    /// gc200 (the default), bow, c600, gc2, or a target file
    #[arg(long, value_name = "NAME|FILE")]
    pub target: Option<String>,

    /// Override a parameter (n=4096), a target field (target.tiles=64) or a float field
    #[arg(long, value_name = "KEY=VALUE", value_parser = setting)]
    pub set: Vec<(String, Value)>,

    /// Initial values: of one tensor from .npy, or by name from .npz or .safetensors
    #[arg(long, value_name = "[NAME=]FILE")]
    pub input: Vec<String>,

    /// Pass over inputs whose names match no tensor
    #[arg(long)]
    pub partial_input: bool,
}

impl ProgramFlags {
    pub fn load(&self, path: &Path) -> Result<Job> {
        self.apply(Job::of_program(Program::load(path)?, self.inputs()?))
    }

    /// Sets the target and the settings.
    pub fn apply(&self, mut job: Job) -> Result<Job> {
        if let Some(target) = &self.target {
            job.set_target(Target::load(target)?);
        }
        self.set.iter().try_for_each(|(key, value)| job.set(key, value.clone()))?;
        Ok(job)
    }

    pub fn inputs(&self) -> Result<Inputs> {
        let mut inputs = Inputs::new(self.partial_input);
        for input in &self.input {
            let (tensor, path) = split_input(input).unzip();
            inputs.add(tensor, tensors::open(Path::new(path.unwrap_or(input)))?)?;
        }
        Ok(inputs)
    }
}

/// Both a name and a path may hold `=`, so the split is where a file is found.
fn split_input(input: &str) -> Option<(&str, &str)> {
    if Path::new(input).exists() {
        return None;
    }
    let mut splits = input.match_indices('=').map(|(at, _)| (&input[..at], &input[at + 1..]));
    splits.find(|(_, path)| Path::new(path).exists()).or_else(|| input.split_once('='))
}

pub(super) fn setting(text: &str) -> Result<(String, Value), &'static str> {
    let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE, such as n=4096")?;
    Ok((key.trim().to_owned(), Value::from_argument(value)))
}

/// A whole number, which may be written as `1e9` or `1_000`.
pub(super) fn count(text: &str) -> Result<u64, String> {
    Value::from_argument(text).whole().map_err(|error| error.message().to_owned())
}

/// How the simulator runs a graph.
#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "Simulation")]
pub(super) struct RunFlags {
    /// Compute only the values that steer control flow: the same cycles, but no outputs
    #[arg(long)]
    pub timing_only: bool,

    /// Time a program that does not fit as if it did
    #[arg(long)]
    pub allow_oversize: bool,

    /// Host threads [default: all]
    #[arg(long, value_name = "N")]
    pub threads: Option<NonZeroUsize>,

    /// Stop, with exit code 3, past this many cycles
    #[arg(long, value_name = "N", value_parser = count)]
    pub max_cycles: Option<u64>,

    /// The seed of stochastic rounding and the random ops [default: 0]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,

    /// Compute values without the host's SIMD instructions: slower, and the same bits
    #[arg(long)]
    pub portable: bool,

    /// Compute values in each tile's own memory, with every message of the exchange: slower, and the same bits
    #[arg(long)]
    pub tile_by_tile: bool,
}

impl RunFlags {
    pub fn options(&self) -> RunOptions {
        let mut options = RunOptions::default()
            .timing_only(self.timing_only)
            .allow_oversize(self.allow_oversize)
            .portable(self.portable)
            .tile_by_tile(self.tile_by_tile);
        options.engine.seed = self.seed;
        if let Some(threads) = self.threads {
            options = options.threads(threads.get());
        }
        if let Some(cycles) = self.max_cycles {
            options = options.max_cycles(cycles);
        }
        options
    }

    /// Builds a job's graph, with a sign of life on a terminal.
    pub fn build(&self, job: &Job, keep_state: bool) -> Result<Built> {
        let progress = Progress::on_terminal("planning", "");
        let built = Built::new(job, keep_state);
        progress.iter().for_each(Progress::clear);
        built
    }

    /// Runs a job, with its progress on a terminal.
    pub fn run(&self, built: Built, is_reported: bool) -> Result<Finished> {
        let Some(progress) = Progress::on_terminal("simulating", "trips") else {
            return built.run(&self.options(), is_reported);
        };
        let bar = progress.clone();
        let run =
            built.run(&self.options().on_progress(move |done, total| bar.update(done, total)), is_reported);
        progress.clear();
        run
    }
}
