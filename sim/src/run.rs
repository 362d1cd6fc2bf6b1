//! Running a graph: its options, and what comes back.

use std::num::NonZeroUsize;
use std::sync::Arc;

use parking_lot::Mutex;
use traces::profile::{Advice, Profile};
use traces::text::grouped;
use traces::timeline::{self, Timing};

use crate::compile::{StepFacts, compile};
use crate::storage::Files;
use crate::{Array, Error, ErrorKind, Graph, Result, advice, engine};

/// Is told how many trips of an outermost loop are done, and how many it has if that is known.
pub(crate) type Progress = Arc<dyn Fn(u64, Option<u64>) + Send + Sync>;

/// How to run a graph. Only the seed changes any result.
#[derive(Clone, Default)]
pub struct RunOptions {
    pub(crate) threads: Option<NonZeroUsize>,
    pub(crate) timing_only: bool,
    pub(crate) allow_oversize: bool,
    pub(crate) max_cycles: Option<u64>,
    pub(crate) seed: Option<u64>,
    pub(crate) portable: bool,
    pub(crate) progress: Option<Progress>,
}

impl RunOptions {
    /// How many host threads to use. 0, the default, is all of them.
    #[must_use]
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: NonZeroUsize::new(threads), ..self }
    }

    /// Computes only the values that steer control flow: the same cycles, and no outputs.
    #[must_use]
    pub fn timing_only(self, timing_only: bool) -> Self {
        Self { timing_only, ..self }
    }

    /// Runs a program that does not fit as if it did.
    #[must_use]
    pub fn allow_oversize(self, allow_oversize: bool) -> Self {
        Self { allow_oversize, ..self }
    }

    /// Fails once the run is known to take more cycles than this.
    #[must_use]
    pub fn max_cycles(self, max_cycles: u64) -> Self {
        Self { max_cycles: Some(max_cycles), ..self }
    }

    /// The seed of stochastic rounding, in place of a program file's. It is 0 by default.
    #[must_use]
    pub fn seed(self, seed: u64) -> Self {
        Self { seed: Some(seed), ..self }
    }

    /// Uses the portable kernels even where the host has faster ones. The values are the same.
    #[must_use]
    pub fn portable(self, portable: bool) -> Self {
        Self { portable, ..self }
    }

    /// Reports how many trips of an outermost loop are done, and how many it has if that is known.
    #[must_use]
    pub fn on_progress(self, progress: impl Fn(u64, Option<u64>) + Send + Sync + 'static) -> Self {
        Self { progress: Some(Arc::new(progress)), ..self }
    }

    pub(crate) fn past_the_limit(&self) -> Error {
        let limit = grouped(self.max_cycles.unwrap_or(u64::MAX));
        Error::new(ErrorKind::MaxCycles, format!("the run takes more than {limit} cycles"))
            .with_help("raise `--max-cycles`, or check that its loops end")
    }
}

impl std::fmt::Debug for RunOptions {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("RunOptions")
            .field("timing_only", &self.timing_only)
            .field("seed", &self.seed)
            .finish_non_exhaustive()
    }
}

/// A finished run: its outputs, and the record of its time and memory.
#[derive(Debug)]
pub struct Run {
    pub(crate) profile: Arc<Profile>,
    pub(crate) timing: Timing,
    pub(crate) advice: Vec<Advice>,
    /// One for each of the profile's steps.
    pub(crate) facts: Vec<StepFacts>,
    pub(crate) outputs: Vec<(String, Array)>,
    /// What it read, and what has been saved from it.
    pub(crate) files: Mutex<Files>,
}

impl Run {
    /// The cycles from the first step to the last. Loading and reading out values are not counted.
    pub fn total_cycles(&self) -> u64 {
        self.timing.total
    }

    /// The most bytes that any tile needs at once.
    pub fn max_tile_bytes(&self) -> u64 {
        self.profile.memory.per_tile_bytes.iter().copied().max().unwrap_or(0)
    }

    /// An output's final values on replica 0. A timing-only run has none.
    pub fn output(&self, name: &str) -> Option<&Array> {
        self.outputs().find(|output| output.0 == name).map(|output| output.1)
    }

    /// All outputs, in the order in which they were named.
    pub fn outputs(&self) -> impl Iterator<Item = (&str, &Array)> {
        self.outputs.iter().map(|(name, array)| (name.as_str(), array))
    }
}

impl Graph {
    /// Compiles and simulates the program. One that does not fit is refused before any memory is allocated.
    pub fn run(&self, options: &RunOptions) -> Result<Run> {
        self.optimizers.values().try_for_each(|optimizer| optimizer.check_before_run(self))?;
        let mut executable = compile(self)?;
        if !options.allow_oversize && !executable.profile.fits() {
            return Err(misfit(executable.profile));
        }
        // A program that decides nothing can be timed, and so stopped, before any value is computed.
        let mut timing = None;
        if executable.sites == 0 {
            executable.profile.paths.push(traces::path::Path::new(0));
            timing = Some(time(&executable.profile, options)?);
        }
        let outcome = engine::run(&executable, options)?;
        executable.profile.paths = outcome.paths;
        executable.profile.warnings.extend(outcome.warnings);
        let timing = timing.map_or_else(|| time(&executable.profile, options), Ok)?;
        let advice = advice::advise(&executable, &timing);
        Ok(Run {
            profile: Arc::new(executable.profile),
            timing,
            advice,
            facts: executable.facts,
            outputs: outcome.outputs,
            files: Mutex::new(self.files.clone()),
        })
    }
}

fn time(profile: &Profile, options: &RunOptions) -> Result<Timing> {
    let _span = tracing::info_span!("time").entered();
    match (timeline::time(profile), options.max_cycles) {
        (Ok(timing), limit) if limit.is_none_or(|limit| timing.total <= limit) => Ok(timing),
        (_, Some(_)) => Err(options.past_the_limit()),
        _ => {
            Err(Error::limit("the run takes more cycles than 64 bits can count")
                .with_help("shorten its loops"))
        }
    }
}

fn misfit(profile: Profile) -> Error {
    const NAMED: usize = 3;
    let memory = &profile.memory;
    let (tile, limit) = (memory.fullest_tile, grouped(profile.chip.tile_bytes));
    let need = grouped(memory.per_tile_bytes[tile as usize]);
    let mut message = format!("the program does not fit: tile {tile} needs {need} bytes, and has {limit}");
    let largest: Vec<_> = memory
        .by_tensor
        .iter()
        .take(NAMED)
        .map(|(name, bytes)| format!("`{name}` ({} bytes)", grouped(*bytes)))
        .collect();
    if !largest.is_empty() {
        message += &format!("; the largest tensors on it are {}", largest.join(", "));
    }
    if let Some((kind, bytes)) = memory.by_kind.first().filter(|(kind, _)| kind != "data") {
        let (bytes, kind) = (grouped(*bytes), kind.replace('_', " "));
        message += &format!("; its largest part is {kind} ({bytes} bytes)");
        message.extend((!memory.peak_step.is_empty()).then(|| format!(" at `{}`", memory.peak_step)));
    }
    let mut error = Error::new(ErrorKind::DoesNotFit, message)
        .with_help("spread its tensors over more tiles, use a narrower type or remote memory, or pass `--allow-oversize`");
    error.0.misfit = Some(Arc::new(profile));
    error
}
