//! Advice on many like steps, each too small to be worth its launch and sync.

use std::collections::BTreeMap;

use backend::price::Cause;
use backend::program::{Action, LoweredProgram};
use traces::profile::Phase;
use traces::text::counted;
use vertices::cost::{Regions, price};

use super::timed_step::{Finding, TimedStep};

const MANY: usize = 4;

/// One step, and the part of its critical cycles that does not grow with its data.
struct Overhead<'s, 'r> {
    first: &'s TimedStep<'r>,
    cycles: u64,
}

pub(super) fn find<'r>(program: &LoweredProgram, stages: &[TimedStep<'r>]) -> Vec<Finding<'r>> {
    let mut kinds: BTreeMap<String, Vec<Overhead>> = BTreeMap::new();
    for phases in stages.chunk_by(|a, b| std::ptr::eq(a.source, b.source)) {
        let first = &phases[0];
        if matches!(first.source.action, Action::Map(_) | Action::Copy(_) | Action::Reduce(_)) {
            let cycles: u64 = phases.iter().map(|stage| fixed_cycles(program, stage)).sum();
            if cycles > 0
                && cycles >= phases.iter().map(|stage| stage.timing.critical_cycles).sum::<u64>() / 3
            {
                kinds.entry(first.kind()).or_default().push(Overhead { first, cycles });
            }
        }
    }

    // Each kind would become one step, and the kinds in one scope make one entry.
    let mut scopes: BTreeMap<&str, (Vec<&Overhead>, u64)> = BTreeMap::new();
    for (kind, steps) in kinds.iter().filter(|(_, steps)| steps.len() >= MANY) {
        let (all, saved) = scopes.entry(kind.split('/').next().unwrap_or_default()).or_default();
        let overheads = steps.iter().map(|step| step.cycles);
        *saved += overheads.clone().sum::<u64>() - overheads.max().unwrap_or(0);
        all.extend(steps);
    }
    let finding = |(scope, (steps, saved)): (&str, (Vec<&Overhead<'_, 'r>>, u64))| {
        let remedy = match steps.iter().any(|step| step.first.source.in_optimizer) {
            true => "`merge_updates` lets the weights share them",
            false => "join their tensors into one, or their expressions into one `map`",
        };
        Some(Finding {
            code: "small_steps",
            subject: scope.to_owned(),
            step: &steps.iter().rev().max_by_key(|step| step.cycles)?.first.step.name,
            cycles: saved.into(),
            message: format!(
                "{} like this each pay for a launch, set-up or sync; {remedy}",
                counted(steps.len() as u64, "small step")
            ),
        })
    };
    scopes.into_iter().filter_map(finding).collect()
}

fn fixed_cycles(program: &LoweredProgram, stage: &TimedStep) -> u64 {
    let each = match stage.cause {
        _ if stage.timing.critical_cycles == 0 => 0,
        Cause::Exchange { latency, .. } => *latency,
        Cause::Vertices { work, .. } => {
            price(program.target, &work[0].0, &[Regions::contiguous(1)]).cycles.total()
        }
        Cause::Plain if stage.step.phase == Phase::Sync => stage.timing.load.slowest_cycles,
        Cause::Plain => 0,
    };
    each.saturating_mul(stage.timing.count).min(stage.timing.critical_cycles)
}
