//! Times the changes that the advice proposes, so that it promises what they gain and not an estimate.

use traces::profile::Advice;

use super::job::Job;
use crate::advice::{Change, rank};
use crate::graph::{Graph, Mapping};
use crate::program_file::Program;
use crate::run::{Run, RunOptions};
use crate::syntax::Value;

/// Each trial builds and compiles the program again, so there are few, and a large program or model has none.
/// The limits are counts and not seconds, so that the advice is the same on any host.
const MOST_TRIALS: usize = 3;
const MOST_STEPS: usize = 1000;
const MOST_MODEL_WEIGHTS: u64 = 1_000_000;

/// `run` is that of `graph`, which was built from `program`.
pub(super) fn time_proposals(
    run: &mut Run,
    job: &Job,
    program: &Program,
    graph: &Graph,
    options: &RunOptions,
) {
    let model = graph.model.as_ref();
    if graph.steps.len() > MOST_STEPS || model.is_some_and(|model| model.profile.weights > MOST_MODEL_WEIGHTS)
    {
        return;
    }
    let _span = tracing::info_span!("trials").entered();
    let (total, proposals) = (run.total_cycles(), std::mem::take(&mut run.proposals));
    for proposal in proposals.into_iter().filter(|proposal| proposal.stake >= total / 50).take(MOST_TRIALS) {
        let cycles_after = || {
            let changed = changed(job, program, graph, &proposal.change)?.graph().ok()?;
            let cycles = u128::from(changed.cycles_along(run, options)?);
            // A change may give a model more samples to run.
            let samples =
                |graph: &Graph| graph.model.as_ref().map_or(1, |model| model.profile.samples.max(1).into());
            u64::try_from(cycles * samples(graph) / samples(&changed)).ok()
        };
        let gain = cycles_after().map_or(0, |cycles| total.saturating_sub(cycles));
        run.advice.retain(|entry| *entry != proposal.advice);
        run.advice.push(Advice { cycles: gain, ..proposal.advice });
    }
    rank(&mut run.advice, total);
}

fn changed(job: &Job, program: &Program, graph: &Graph, change: &Change) -> Option<Program> {
    match change {
        Change::Spread(tensors) => Some(program.with_mapping(tensors, &Mapping::Linear)),
        Change::Auto(tensor) => Some(program.with_mapping(std::slice::from_ref(tensor), &Mapping::Auto)),
        Change::Settings(settings) => {
            let mut job =
                graph.model.as_ref().map_or_else(|| Ok(job.clone()), |model| job.timed_as(model)).ok()?;
            for (key, value) in settings {
                job.set(key, Value::of_setting(key, value).ok()?).ok()?;
            }
            job.program().ok()
        }
    }
}
