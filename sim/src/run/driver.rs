//! Takes a graph through the compiler, the engine and the timeline.

use std::sync::Arc;

use backend::compile::{compile, out_of_memory};
use backend::engine::{EngineOptions, Simulated, simulate};
use backend::error::{Error, Result};
use backend::pool::Pool;
use backend::program::source_of;
use parking_lot::Mutex;
use traces::path::Path;
use traces::profile::Profile;
use traces::timeline::{self, Timing};

use super::options::RunOptions;
use super::record::Run;
use crate::graph::Graph;

impl Graph {
    /// Compiles and simulates the program. One that does not fit is refused before any memory is allocated.
    pub fn run(&self, options: &RunOptions) -> Result<Run> {
        let lacks_values = self.model.as_ref().is_some_and(|model| model.missing.is_some());
        let options = &options.clone().timing_only(options.engine.timing_only || lacks_values);
        self.compile_and_simulate(options).map_err(|error| {
            let source = error.step().and_then(|step| source_of(&self.block.nodes, step));
            source.into_iter().fold(error, Error::spanning)
        })
    }

    /// Whether every tile has room for its part.
    pub(crate) fn fits(&self, options: &RunOptions) -> Result<bool> {
        Ok(compile(&self.lowered(), &self.cache, &Pool::new(options.threads))?.profile.fits())
    }

    /// Its cycles if it decides as a run of much the same program did, which takes no values. There are none if
    /// it has other decisions to make, or if that run fitted and this does not.
    pub(crate) fn cycles_along(&self, run: &Run, options: &RunOptions) -> Option<u64> {
        let program = self.lowered();
        let mut executable = compile(&program, &self.cache, &Pool::new(options.threads)).ok()?;
        let decides_alike = executable.sites == run.profile.paths.first()?.site_count();
        if !decides_alike || run.profile.fits() && !executable.profile.fits() {
            return None;
        }
        executable.profile.paths.clone_from(&run.profile.paths);
        Some(timeline::time(&executable.profile).ok()?.total)
    }

    fn compile_and_simulate(&self, options: &RunOptions) -> Result<Run> {
        self.optimizers().try_for_each(|(_, optimizer)| optimizer.check_before_run(self))?;
        let (program, pool) = (self.lowered(), Pool::new(options.threads));
        let mut executable = compile(&program, &self.cache, &pool)?;
        if !options.allow_oversize && !executable.profile.fits() {
            return Err(out_of_memory(executable.profile));
        }
        // A program that decides nothing can be timed, and so stopped, before any value is computed.
        let mut timing = None;
        if executable.sites == 0 {
            executable.profile.paths.push(Path::new(0));
            timing = Some(time(&executable.profile, &options.engine)?);
        }
        let Simulated { paths, warnings, outputs } = simulate(&executable, &options.engine, &pool)?;
        executable.profile.paths = paths;
        executable.profile.warnings.extend(warnings);
        let timing = timing.map_or_else(|| time(&executable.profile, &options.engine), Ok)?;
        let ((advice, proposals), files) =
            (self.advice(&executable, &timing), Mutex::new(self.files.clone()));
        Ok(Run {
            profile: Arc::new(executable.profile),
            timing,
            advice,
            proposals,
            facts: executable.facts,
            outputs,
            files,
        })
    }
}

fn time(profile: &Profile, options: &EngineOptions) -> Result<Timing> {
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
