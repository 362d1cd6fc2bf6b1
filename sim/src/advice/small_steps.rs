//! Advice on many like steps, each too small to be worth its launch and sync.

use std::collections::BTreeMap;

use backend::price::Cause;
use backend::program::{Action, LoweredProgram, Origin};
use traces::profile::Phase;
use traces::text::counted;
use vertices::cost::{Regions, price};

use super::authorship::Authorship;
use super::finding::{Finding, Trial};
use super::settings::for_optimizers;
use super::timed_step::TimedStep;

const MANY: usize = 4;

/// One step, and the part of its critical cycles that does not grow with its data.
struct Overhead<'s, 'r> {
    first: &'s TimedStep<'r>,
    cycles: u64,
    queued: Queued,
}

/// The part that does grow, in an update whose sync keeps other weights' tiles from running beside it.
#[derive(Clone, Copy, Default)]
struct Queued {
    cycles: u64,
    slowest_tile: u32,
    /// What is left of those cycles if the idle tiles have other work.
    spread: u64,
}

pub(super) fn find<'r>(
    program: &LoweredProgram,
    authorship: &Authorship,
    stages: &[TimedStep<'r>],
) -> Vec<Finding<'r>> {
    let mut kinds: BTreeMap<(bool, String), Vec<Overhead>> = BTreeMap::new();
    for phases in stages.chunk_by(|a, b| std::ptr::eq(a.source, b.source)) {
        let first = &phases[0];
        let can_be_joined = match first.source.in_optimizer {
            true => !authorship.unmerged_optimizers.is_empty(),
            false => authorship.writes_ops && matches!(first.source.origin, Origin::Map | Origin::Simple),
        };
        if can_be_joined
            && matches!(first.source.action, Action::Map(_) | Action::Copy(_) | Action::Reduce(_))
        {
            let cycles: u64 = phases.iter().map(|stage| fixed_cycles(program, stage)).sum();
            let queued = queued(program, phases).unwrap_or_default();
            if cycles > 0
                && cycles.saturating_add(queued.cycles - queued.spread)
                    >= phases.iter().map(|stage| stage.timing.critical_cycles).sum::<u64>() / 3
            {
                kinds.entry((first.source.in_optimizer, first.kind())).or_default().push(Overhead {
                    first,
                    cycles,
                    queued,
                });
            }
        }
    }

    // Each kind would become one step, and the kinds in one scope make one entry. So do all the optimizers'.
    let mut scopes: BTreeMap<Option<&str>, (Vec<&Overhead>, u64)> = BTreeMap::new();
    for ((in_optimizer, kind), steps) in kinds.iter().filter(|(_, steps)| steps.len() >= MANY) {
        let (all, saved) = scopes.entry(kind.split('/').next().filter(|_| !in_optimizer)).or_default();
        let overheads = steps.iter().map(|step| step.cycles);
        *saved += overheads.clone().sum::<u64>() - overheads.max().unwrap_or(0);
        *saved = saved.saturating_add(saved_side_by_side(steps));
        all.extend(steps);
    }
    let finding = |(scope, (steps, saved)): (Option<&str>, (Vec<&Overhead<'_, 'r>>, u64))| {
        let (remedy, trial) = match scope {
            None => {
                let (change, flags) =
                    for_optimizers(&authorship.unmerged_optimizers, "merge_updates", &true.into());
                (format!("`{flags}` lets the weights share them"), Some(Trial { change, stake: saved }))
            }
            Some(_) => ("join their tensors into one, or their expressions into one `map`".to_owned(), None),
        };
        Some(Finding {
            code: "small_steps",
            subject: scope.unwrap_or_default().to_owned(),
            trial,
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

fn queued(program: &LoweredProgram, phases: &[TimedStep]) -> Option<Queued> {
    let is_update = phases[0].source.in_optimizer && matches!(phases[0].source.action, Action::Map(_));
    if !is_update || !phases.iter().any(|stage| stage.step.phase == Phase::Sync) {
        return None;
    }
    let stage = phases.iter().rfind(|stage| matches!(stage.cause, Cause::Vertices { .. }))?;
    let (load, cycles) = (stage.timing.load, stage.timing.critical_cycles - fixed_cycles(program, stage));
    let busy =
        load.tile_cycles as f64 / (load.slowest_cycles.max(1) as f64 * f64::from(program.compute_tiles));
    Some(Queued {
        cycles,
        slowest_tile: load.slowest_tile,
        spread: ((cycles as f64 * busy) as u64).min(cycles),
    })
}

/// Merged, the steps take no less than an even share of their work, nor than the work of any one tile.
fn saved_side_by_side(steps: &[Overhead]) -> u64 {
    let mut by_tile: BTreeMap<u32, u64> = BTreeMap::new();
    for Overhead { queued, .. } in steps {
        *by_tile.entry(queued.slowest_tile).or_default() += queued.cycles;
    }
    let even = steps.iter().map(|step| step.queued.spread).sum();
    by_tile.values().sum::<u64>() - by_tile.values().copied().fold(even, u64::max)
}

fn fixed_cycles(program: &LoweredProgram, stage: &TimedStep) -> u64 {
    let each = match stage.cause {
        _ if stage.timing.critical_cycles == 0 => 0,
        Cause::Exchange { latency, .. } => *latency,
        Cause::Vertices { work, .. } => {
            price(program.target, &work[0].0, &[Regions::contiguous(1)]).cycles.total()
        }
        Cause::Plain if stage.step.phase == Phase::Sync => stage.timing.load.slowest_cycles,
        Cause::Plain | Cause::Links { .. } | Cause::SharedGateway { .. } => 0,
    };
    each.saturating_mul(stage.timing.critical_count).min(stage.timing.critical_cycles)
}
