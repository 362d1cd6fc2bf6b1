//! The keys from which stochastic rounding draws its bits.
//!
//! A key follows its step's name, which no mapping and no other op changes. Inside a function that is the
//! name under its caller, so a call draws what the same ops would in its place. Executions are counted from the
//! last optimizer step, whose number is saved with the state, so a resumed run draws what one long run would.

use rustc_hash::FxHashMap;
use vertices::kernel::mix;

use super::context::RunContext;
use crate::ids::StepId;

/// One replica's keys.
pub(super) struct RoundingKeys<'a> {
    context: &'a RunContext<'a>,
    replica: u64,
    /// These are kept by the name of a step and the number of its part.
    draws: FxHashMap<(&'a str, usize), Draws>,
}

/// How often one part of a named step has drawn random bits since the optimizers last took a step.
struct Draws {
    /// A hash of the name and the part.
    identity: u64,
    /// A hash of the optimizers' counts of steps.
    epoch: u64,
    count: u64,
}

impl<'a> RoundingKeys<'a> {
    pub fn new(context: &'a RunContext<'a>, replica: u64) -> Self {
        Self { context, replica, draws: FxHashMap::default() }
    }

    /// The key for this execution of a step's part. `slots` are the replica's scalars.
    pub fn next(&mut self, step: StepId, name: &'a str, part: usize, slots: &[u32]) -> u64 {
        let program = self.context.program;
        if !program.float.stochastic {
            return 0;
        }
        let counts = program.step_counters.iter().map(|counter| u64::from(slots[counter.index()]));
        let epoch =
            counts.fold(0, |epoch, count| if epoch == 0 && count == 0 { 0 } else { mix(epoch, count) });
        let identity = || name.bytes().map(u64::from).fold(part as u64, mix);
        let draws =
            self.draws.entry((name, part)).or_insert_with(|| Draws { identity: identity(), epoch, count: 0 });
        draws.count = if std::mem::replace(&mut draws.epoch, epoch) == epoch { draws.count + 1 } else { 1 };
        let replica = if program.steps[step].shared_rounding { 0 } else { self.replica };
        let seed = self.context.options.seed.unwrap_or(program.seed);
        [draws.identity, draws.count, replica].into_iter().fold(seed ^ epoch, mix)
    }
}
