//! Works out how long a run takes and where its time goes, without replaying every step on every tile.
//!
//! Tiles run on their own from one barrier to the next. That interval is a *superstep*, and it lasts as long
//! as its *critical tile*, the last to reach the barrier. Its length depends only on how often each step runs
//! in it, and not on their order, so each distinct superstep is timed once and then only counted.
//!
//! # An example
//!
//! ```text
//!                    tile 0   tile 1
//! repeat 1000 {
//!     a                   5        1
//!     sync                2        2     A barrier comes just before this step.
//!     b                   1        7
//! }
//! ```
//!
//! The run is `a | sync b a | sync b a | ... | sync b`, with a bar for each barrier. Supersteps straddle the
//! loop's trips, but only three are distinct:
//!
//! | superstep | times | tile 0 | tile 1 | length |
//! |---|--:|--:|--:|--:|
//! | `a` | 1 | **5** | 1 | 5 |
//! | `sync b a` | 999 | 8 | **10** | 10 |
//! | `sync b` | 1 | 3 | **9** | 9 |
//!
//! So the run takes 5 + 999 × 10 + 9 = 10,004 cycles. Adding up each step's slowest tile would give 14,000.
//!
//! # The parts
//!
//! 1. `blocks` cuts the program at its decisions, which are its branches and `while` loops. The result
//!    is a tree of the operations in `op`.
//! 2. `segments` holds the branch-free code between decisions in closed form. The example is one segment,
//!    whose head, middle and tail are the table's three rows.
//! 3. `clock` follows the decisions that the run recorded, from segment to segment.
//! 4. `cache` joins the tail of one segment to the head of the next, and counts how often each pair occurs.
//! 5. `supersteps` times each distinct superstep, and asks `loads` for its critical tile.
//!
//! A pipeline makes no decisions, so it is part of a segment. `rounds` finds the slowest lane of each phase.
//!
//! Replicas that decide differently wait for each other at the next collective, which is their *rendezvous*.
//! Each is therefore timed twice: first alone, to find the last to arrive, and then with the waits.
//!
//! Arithmetic saturates, and a saturated result is a [`TooManyCycles`]. So code that never runs cannot
//! overflow.

pub(crate) mod blocks;
pub(crate) mod cache;
pub(crate) mod clock;
mod loads;
pub(crate) mod op;
mod phases;
pub(crate) mod rounds;
mod saturating;
pub(crate) mod segments;
pub(crate) mod supersteps;
#[cfg(test)]
mod tests;

use self::blocks::BlockBuilder;
use self::clock::{Clock, ReplicaMode};
pub use self::loads::StepLoad;
pub use self::phases::Phases;
pub(crate) use self::saturating::add_times;
use self::supersteps::Tally;
use crate::path::NO_DECISIONS;
use crate::profile::{EvidenceCycles, Phase, Profile, ProfileStep};
use crate::schedule::Lane;
use crate::series::Series;

/// Times the run that `profile` records.
pub fn time(profile: &Profile) -> Result<Timing, TooManyCycles> {
    let mut blocks = BlockBuilder::new(profile);
    let program = blocks.lower(&profile.program);
    let paths = if profile.paths.is_empty() { std::slice::from_ref(&NO_DECISIONS) } else { &profile.paths };

    let mut rendezvous = RendezvousLog::default();
    if let [path] = paths {
        Clock::new(path, ReplicaMode::Lockstep).run_to_end(&mut blocks.cache, &program);
    } else {
        let arrivals = paths.iter().map(|path| {
            Clock::new(path, ReplicaMode::Record(Series::default()))
                .run_to_end(&mut blocks.cache, &program)
                .into_gaps()
        });
        rendezvous = RendezvousLog::new(&arrivals.collect::<Vec<_>>());
        for (replica, path) in paths.iter().enumerate() {
            Clock::new(path, rendezvous.replay(replica)).run_to_end(&mut blocks.cache, &program);
        }
    }
    Timing::new(profile, &blocks, rendezvous)
}

/// A run has too many cycles, or runs a step too often, to count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the run takes more cycles or steps than 64 bits can count")]
pub struct TooManyCycles;

/// Where a run's time went. If replicas decide differently, the figures follow whichever replica is the last
/// to reach each rendezvous.
#[derive(Clone, Debug)]
pub struct Timing {
    pub total: u64,
    /// These are indexed like [`Profile::steps`].
    pub steps: Vec<StepTiming>,
    pub phases: Phases,
    pub evidence: EvidenceCycles,
    /// The scopes that ran and have scopes inside them, in the program's order.
    pub scopes: Vec<ScopeTiming>,
    /// These are indexed like [`Profile::ipus`].
    pub ipus: Vec<IpuTiming>,
    /// The longest that a micro-batch takes through a pipeline, if there is one.
    pub latency: Option<u64>,
    pub(crate) rendezvous: RendezvousLog,
}

#[derive(Clone, Debug)]
pub struct IpuTiming {
    /// The cycles in which its compute tiles wait neither for other IPUs nor for transfers off the chip.
    pub busy_cycles: u64,
    /// The cycles that each tile spends in compute steps.
    pub computing: Vec<u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StepTiming {
    pub count: u64,
    /// The executions that the run waited for. In a pipeline, others run beside a slower lane.
    pub critical_count: u64,
    /// The cycles that the critical tile spent in those.
    pub critical_cycles: u64,
    /// The same for all executions, each on the critical tile of its own lane.
    pub lane_cycles: u64,
    /// How one execution of the step falls on the tiles.
    pub load: StepLoad,
}

#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct ScopeTiming {
    pub name: String,
    pub count: u64,
    pub cycles: u64,
}

impl Timing {
    /// Adds up the supersteps that the clocks have counted.
    fn new(
        profile: &Profile,
        blocks: &BlockBuilder,
        rendezvous: RendezvousLog,
    ) -> Result<Self, TooManyCycles> {
        let supersteps = &blocks.cache.supersteps;
        let mut steps: Vec<_> = (0..profile.steps.len())
            .map(|step| StepTiming { load: supersteps.loads.of(step), ..Default::default() })
            .collect();
        let mut entries = vec![0; blocks.scopes.len()];
        let (mut phases, mut evidence) = (Phases::default(), EvidenceCycles::default());
        let mut busy_cycles = vec![0; profile.ipus.len()];

        let critical = blocks.cache.superstep_counts().map(|(superstep, repeats)| (superstep, repeats, true));
        let mut uncounted: Vec<_> = critical.collect();
        while let Some((superstep, repeats, is_critical)) = uncounted.pop() {
            for &(item, times) in supersteps.steps(superstep.steps) {
                let times = times.saturating_mul(repeats);
                if let Some(tally) = Tally::at(item, profile) {
                    match tally {
                        Tally::Scope(scope) => add_times(&mut entries[scope], 1, times),
                        Tally::Beside(beside) => uncounted.push((supersteps.timed(beside), times, false)),
                    }
                    continue;
                }
                let step = &profile.steps[item];
                let cycles = step.cycles_on(superstep.critical_tile);
                add_times(&mut steps[item].count, 1, times);
                add_times(&mut steps[item].lane_cycles, cycles.total(), times);
                if let (Lane::Compute(ipu), false) =
                    (step.lane, matches!(step.phase, Phase::Host | Phase::Link))
                {
                    add_times(&mut busy_cycles[ipu as usize], cycles.total(), times);
                }
                if !is_critical {
                    continue;
                }
                add_times(&mut steps[item].critical_count, 1, times);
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
            return Err(TooManyCycles);
        }
        let ipu = |(ipu, busy_cycles)| {
            let computes = |step: &ProfileStep| step.phase == Phase::Compute && step.lane.ipu() == Some(ipu);
            let own = (0..steps.len()).filter(|&step| computes(&profile.steps[step]));
            let computing = supersteps.loads.per_tile(own.map(|step| (step, steps[step].count)));
            IpuTiming { busy_cycles, computing }
        };
        let ipus = (0..).zip(busy_cycles).map(ipu).collect();
        let scopes = blocks.scopes.iter().zip(entries).filter(|&(_, count)| count > 0);
        let scopes = scopes
            .map(|((name, inside), count)| {
                let cycles = inside.iter().map(|&step| steps[step].critical_cycles).sum();
                ScopeTiming { name: name.clone(), count, cycles }
            })
            .collect();
        Ok(Self { total, steps, phases, evidence, scopes, ipus, latency: blocks.latency, rendezvous })
    }
}

/// The rendezvous of replicas that decide differently. There is one at the first collective after any
/// decision, and one at the end of the run.
#[derive(Clone, Debug, Default)]
pub(crate) struct RendezvousLog {
    /// The cycles from each rendezvous to the next, which the slowest replica sets.
    gaps: Series,
    /// The replica that is the last to reach each rendezvous, or the lowest on a tie.
    latest: Series,
}

impl RendezvousLog {
    /// Takes each replica's own cycles between rendezvous, and keeps the longest of each interval.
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

    /// The mode in which the clock of `replica` waits as this log says.
    pub fn replay(&self, replica: usize) -> ReplicaMode<'_> {
        ReplicaMode::Replay { replica: replica as u64, gaps: self.gaps.iter(), latest: self.latest.iter() }
    }
}
