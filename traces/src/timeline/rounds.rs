//! Lays a pipeline's rounds out in time, from how long each part takes.

use std::ops::Range;

use crate::profile::ProfileNode;
use crate::schedule::{Lane, Pipeline};

/// Times are in cycles from the pipeline's start.
pub(crate) struct Timetable {
    pub stretches: Vec<Stretch>,
}

/// Rounds that are all alike.
pub(crate) struct Stretch {
    pub rounds: Range<u64>,
    start: u64,
    pub round_cycles: u64,
    /// The parts that run, in order of number.
    pub slots: Vec<Slot>,
}

/// When a part runs, from its round's start.
pub(crate) struct Slot {
    pub part: usize,
    pub cycles: Range<u64>,
    /// Whether its lane is the slowest of its phase, or the first such on a tie.
    pub is_critical: bool,
}

impl Timetable {
    /// `part_cycles` is in order of the parts' numbers.
    pub fn new(pipeline: &Pipeline<ProfileNode>, part_cycles: &[u64]) -> Self {
        let mut stretches: Vec<Stretch> = Vec::new();
        for rounds in pipeline.stretches() {
            let start = stretches.last().map_or(0, |last| last.start_of(rounds.start));
            stretches.push(Stretch::new(pipeline, part_cycles, rounds, start));
        }
        Self { stretches }
    }

    /// The round after the last counts as part of the last stretch.
    pub fn stretch_of(&self, round: u64) -> &Stretch {
        &self.stretches[self.stretches.partition_point(|stretch| stretch.rounds.start <= round) - 1]
    }

    pub fn start_of(&self, round: u64) -> u64 {
        self.stretch_of(round).start_of(round)
    }

    /// The longest that a micro-batch takes, from the start of its first part to the end of its last.
    pub fn latency(&self, pipeline: &Pipeline<ProfileNode>) -> Option<u64> {
        let first_rounds: Vec<_> = pipeline.parts().map(|part| part.first_round).collect();
        let (&first, &last) = (first_rounds.iter().flatten().min()?, first_rounds.iter().flatten().max()?);
        let times = |first_round: u64, micro_batch: u64| {
            let (round, first_rounds) = (first_round + micro_batch, &first_rounds);
            let slots = self.stretch_of(round).slots.iter();
            let own = slots.filter(move |slot| first_rounds[slot.part] == Some(first_round));
            let within = own.flat_map(|slot| [slot.cycles.start, slot.cycles.end]);
            within.map(move |cycle| self.start_of(round).saturating_add(cycle))
        };
        // It is linear in the micro-batch while both ends stay in their stretches, so it peaks where one leaves.
        let edges = self.stretches.iter().flat_map(|stretch| [stretch.rounds.start, stretch.rounds.end - 1]);
        let candidates =
            edges.flat_map(|round| [first, last].map(|offset| round.checked_sub(offset))).flatten();
        candidates
            .filter(|&micro_batch| micro_batch < pipeline.micro_batches())
            .filter_map(|micro_batch| {
                Some(times(last, micro_batch).max()? - times(first, micro_batch).min()?)
            })
            .max()
    }
}

impl Stretch {
    fn new(pipeline: &Pipeline<ProfileNode>, part_cycles: &[u64], rounds: Range<u64>, start: u64) -> Self {
        let (mut slots, mut numbers, mut now) = (Vec::new(), 0.., 0);
        for phase in pipeline.phases() {
            let mut placed: Vec<(Lane, usize, Range<u64>)> = Vec::new();
            for (part, number) in phase.iter().zip(&mut numbers) {
                if pipeline.rounds_of(part).contains(&rounds.start) {
                    let before = placed.iter().rfind(|(lane, ..)| *lane == part.lane);
                    let from = before.map_or(now, |(.., cycles)| cycles.end);
                    placed.push((part.lane, number, from..from.saturating_add(part_cycles[number])));
                }
            }
            let ends = placed.iter().rev().map(|(lane, _, cycles)| (*lane, cycles.end));
            let Some((slowest, end)) = ends.max_by_key(|&(_, end)| end) else { continue };
            let slot = |(lane, part, cycles)| Slot { part, cycles, is_critical: lane == slowest };
            slots.extend(placed.into_iter().map(slot));
            now = end;
        }
        Self { rounds, start, round_cycles: now, slots }
    }

    fn start_of(&self, round: u64) -> u64 {
        self.start.saturating_add(self.round_cycles.saturating_mul(round - self.rounds.start))
    }
}
