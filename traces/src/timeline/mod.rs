//! Replays a profile on the tiles' clocks.
//!
//! The steps between two barriers are an *epoch*. Its length and its critical tile depend only on how often
//! each step is in it, so each distinct epoch is resolved once (`epochs`). Code without decisions collapses
//! into a few epochs with counts (`pieces`), and the `clock` only follows the path from piece to piece.
//!
//! Arithmetic saturates, and a saturated result is an [`Overflow`]. So code that never runs cannot overflow.

pub(crate) mod blocks;
pub(crate) mod clock;
pub(crate) mod epochs;
mod loads;
mod phases;
pub(crate) mod pieces;
pub(crate) mod table;
#[cfg(test)]
mod tests;

use self::blocks::Blocks;
use self::clock::{Clock, Meetings};
pub use self::loads::Load;
pub use self::phases::Phases;
use crate::path::NO_DECISIONS;
use crate::profile::{Evidence, Phase, Profile};
use crate::series::Series;

/// Times the run that `profile` records.
pub fn time(profile: &Profile) -> Result<Timing, Overflow> {
    let mut blocks = Blocks::new(profile);
    let program = blocks.lower(&profile.program);
    let paths = if profile.paths.is_empty() { std::slice::from_ref(&NO_DECISIONS) } else { &profile.paths };

    let mut meetings = MeetingLog::default();
    if let [path] = paths {
        Clock::new(path, Meetings::Alone).run_to_end(&mut blocks.table, &program);
    } else {
        let arrivals = paths.iter().map(|path| {
            Clock::new(path, Meetings::Record(Series::default()))
                .run_to_end(&mut blocks.table, &program)
                .into_arrivals()
        });
        meetings = MeetingLog::new(&arrivals.collect::<Vec<_>>());
        for (replica, path) in paths.iter().enumerate() {
            Clock::new(path, meetings.follow(replica)).run_to_end(&mut blocks.table, &program);
        }
    }
    Timing::new(profile, &blocks, meetings)
}

/// A run has too many cycles, or runs a step too often, to count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the run takes more cycles or steps than 64 bits can count")]
pub struct Overflow;

/// Where a run's time went. With replicas that go different ways, all of it is about the replica that
/// arrives last at each collective.
#[derive(Clone, Debug)]
pub struct Timing {
    pub total: u64,
    /// Indexed like [`Profile::steps`].
    pub steps: Vec<StepTiming>,
    pub phases: Phases,
    pub evidence: Evidence,
    /// The scopes that ran and have scopes inside them, in the program's order.
    pub scopes: Vec<ScopeTiming>,
    /// The cycles that each tile spends in compute steps.
    pub busy: Vec<u64>,
    pub(crate) meetings: MeetingLog,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StepTiming {
    pub count: u64,
    /// Over all executions, what the critical tile spent in it.
    pub critical_cycles: u64,
    /// One execution.
    pub load: Load,
}

#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct ScopeTiming {
    pub name: String,
    pub count: u64,
    pub cycles: u64,
}

pub(crate) fn add_times(sum: &mut u64, amount: u64, times: u64) {
    *sum = sum.saturating_add(amount.saturating_mul(times));
}

impl Timing {
    fn new(profile: &Profile, blocks: &Blocks, meetings: MeetingLog) -> Result<Self, Overflow> {
        let epochs = &blocks.table.epochs;
        let mut steps: Vec<_> = (0..profile.steps.len())
            .map(|step| StepTiming { load: epochs.loads.of(step), ..Default::default() })
            .collect();
        let mut entries = vec![0; blocks.scopes.len()];
        let (mut phases, mut evidence) = (Phases::default(), Evidence::default());

        for (epoch, repeats) in blocks.table.epoch_counts() {
            for &(item, times) in epochs.bag(epoch.bag) {
                let times = times.saturating_mul(repeats);
                let Some(step) = profile.steps.get(item) else {
                    add_times(&mut entries[item - steps.len()], 1, times);
                    continue;
                };
                let cycles = step.cycles_on(epoch.critical_tile);
                add_times(&mut steps[item].count, 1, times);
                add_times(&mut steps[item].critical_cycles, cycles.total(), times);
                phases.add_step(step, steps[item].load, cycles.total(), times);
                add_times(&mut evidence.measured, cycles.measured, times);
                add_times(&mut evidence.vendor, cycles.vendor, times);
                add_times(&mut evidence.inferred, cycles.inferred, times);
            }
        }

        let total = phases.total();
        let counts = steps.iter().map(|step| step.count).chain(entries.iter().copied());
        if counts.chain([total]).any(|count| count == u64::MAX) {
            return Err(Overflow);
        }
        let computing = (0..steps.len()).filter(|&step| profile.steps[step].phase == Phase::Compute);
        let busy = epochs.loads.per_tile(computing.map(|step| (step, steps[step].count)));
        let scopes = blocks.scopes.iter().zip(entries).filter(|&(_, count)| count > 0);
        let scopes = scopes
            .map(|((name, inside), count)| {
                let cycles = inside.iter().map(|&step| steps[step].critical_cycles).sum();
                ScopeTiming { name: name.clone(), count, cycles }
            })
            .collect();
        Ok(Self { total, steps, phases, evidence, scopes, busy, meetings })
    }
}

/// How replicas that go different ways meet: at the first collective after any decision, and at the end.
#[derive(Clone, Debug, Default)]
pub(crate) struct MeetingLog {
    /// The cycles from each meeting to the next.
    gaps: Series,
    /// The replica that arrives last, or the lowest on a tie.
    latest: Series,
}

impl MeetingLog {
    fn new(arrivals: &[Series]) -> Self {
        let mut log = Self::default();
        let mut arrivals: Vec<_> = arrivals.iter().map(Series::iter).collect();
        loop {
            let gaps =
                arrivals.iter_mut().enumerate().filter_map(|(replica, gaps)| Some((replica, gaps.next()?)));
            let Some((replica, gap)) = gaps.min_by_key(|&(_, gap)| std::cmp::Reverse(gap)) else {
                return log;
            };
            log.gaps.push(gap);
            log.latest.push(replica as u64);
        }
    }

    pub fn follow(&self, replica: usize) -> Meetings<'_> {
        Meetings::Follow { replica: replica as u64, gaps: self.gaps.iter(), latest: self.latest.iter() }
    }
}
