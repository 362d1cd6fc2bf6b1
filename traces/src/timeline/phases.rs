//! Adds up an interval of one tile's time, by phase.

use std::ops::Index;

use super::loads::StepLoad;
use super::saturating::add_times;
use crate::profile::{Phase, ProfileStep};
use crate::schedule::Lane;

/// Cycles by phase, and how much the chip did in them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Phases {
    cycles: [u64; Phase::ALL.len()],
    bytes: u64,
    /// The sum, over the cycles outside syncs, of the tiles that take part in the current step.
    active_cycles: u64,
    /// The cycles in steps of the compute tiles, and the sum over those of the bytes that are live.
    live_cycles: u64,
    live_byte_cycles: u128,
}

impl Phases {
    pub fn total(&self) -> u64 {
        self.cycles.iter().fold(0, |sum, &cycles| sum.saturating_add(cycles))
    }

    pub(crate) fn mean_active_tiles(&self) -> f64 {
        self.active_cycles as f64 / self.total() as f64
    }

    pub(crate) fn bytes_per_cycle(&self) -> f64 {
        self.bytes as f64 / self.total() as f64
    }

    /// A wait has no step to say what is live, so it is left out.
    pub(crate) fn mean_live_bytes(&self) -> Option<f64> {
        (self.live_cycles > 0).then(|| (self.live_byte_cycles / u128::from(self.live_cycles)) as f64)
    }

    pub(crate) fn wait(&mut self, cycles: u64) {
        add_times(&mut self.cycles[Phase::Sync as usize], cycles, 1);
    }

    /// Adds `times` runs of a step, each of which takes this tile `cycles`.
    pub(crate) fn add_step(&mut self, step: &ProfileStep, load: StepLoad, cycles: u64, times: u64) {
        add_times(&mut self.cycles[step.phase as usize], cycles, times);
        add_times(&mut self.bytes, step.bytes, times);
        if matches!(step.lane, Lane::Compute(_)) {
            add_times(&mut self.live_cycles, cycles, times);
            self.add_live(u128::from(step.live_bytes) * u128::from(cycles), times);
        }
        if step.phase != Phase::Sync {
            add_times(&mut self.active_cycles, cycles.saturating_mul(load.active_tiles.into()), times);
        }
    }

    #[inline]
    pub(crate) fn add_all(&mut self, other: &Self, times: u64) {
        self.combine(other, |sum, amount| add_times(sum, amount, times));
        self.add_live(other.live_byte_cycles, times);
    }

    #[inline]
    fn add_live(&mut self, byte_cycles: u128, times: u64) {
        self.live_byte_cycles =
            self.live_byte_cycles.saturating_add(byte_cycles.saturating_mul(times.into()));
    }

    pub(crate) fn since(mut self, earlier: &Self) -> Self {
        self.combine(earlier, |sum, amount| *sum = sum.saturating_sub(amount));
        self.live_byte_cycles = self.live_byte_cycles.saturating_sub(earlier.live_byte_cycles);
        self
    }

    #[inline]
    fn combine(&mut self, other: &Self, update: impl Fn(&mut u64, u64)) {
        self.cycles.iter_mut().zip(other.cycles).for_each(|(sum, cycles)| update(sum, cycles));
        update(&mut self.bytes, other.bytes);
        update(&mut self.active_cycles, other.active_cycles);
        update(&mut self.live_cycles, other.live_cycles);
    }
}

impl Index<Phase> for Phases {
    type Output = u64;

    fn index(&self, phase: Phase) -> &u64 {
        &self.cycles[phase as usize]
    }
}
