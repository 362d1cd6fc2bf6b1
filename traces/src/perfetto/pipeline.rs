//! Draws a pipeline as one lane sees it: its own parts, and between them the waits that are the bubbles.

use std::io;
use std::ops::Range;

use super::event::{EventSink, SliceLabel};
use super::track::overlaps;
use super::walker::{TimedPipeline, Walker};
use crate::path::NO_DECISIONS;
use crate::profile::{Barrier, ProfileNode};
use crate::schedule::{Lane, Part, Pipeline};
use crate::timeline::Phases;
use crate::timeline::clock::{Clock, ReplicaMode};
use crate::timeline::op::TimingOp;
use crate::timeline::rounds::Stretch;

/// One run of a pipeline, as it is being drawn.
struct Run<'a, 'r> {
    pipeline: &'a Pipeline<ProfileNode>,
    timed: &'r TimedPipeline,
    start: Phases,
    /// By number, the parts that are drawn on this lane's tracks.
    parts: Vec<Option<DrawnPart<'a>>>,
}

struct DrawnPart<'a> {
    part: &'a Part<ProfileNode>,
    /// Whether no IPU computes beside it, so that every IPU draws it.
    is_on_every_ipu: bool,
    has_been_opened: bool,
}

impl Run<'_, '_> {
    fn at(&self, cycle: u64) -> Phases {
        let mut time = self.start;
        time.wait(cycle);
        time
    }
}

impl<'a, S: EventSink<'a>> Walker<'a, '_, S> {
    pub(super) fn pipeline(
        &mut self,
        node: &'a ProfileNode,
        pipeline: &'a Pipeline<ProfileNode>,
    ) -> io::Result<()> {
        let block = self.lowered.block([std::slice::from_ref(node), &[]]);
        let has_collective = matches!(block[..], [TimingOp::Rendezvous { .. }]);
        self.barrier(if has_collective { Barrier::Replicas } else { Barrier::Chip })?;

        let timed = self.lowered.timed(pipeline);
        let mut run =
            Run { pipeline, timed: &timed, start: self.clock.elapsed, parts: self.drawn_parts(pipeline) };
        let critical = std::mem::replace(&mut self.clock, Clock::new(&NO_DECISIONS, ReplicaMode::Lockstep));
        self.is_in_part = true;
        timed.timetable.stretches.iter().try_for_each(|stretch| self.stretch(&mut run, stretch))?;
        (self.clock, self.is_in_part) = (critical, false);

        self.clock.run(&mut self.lowered.blocks.cache, &block, 1);
        self.clock.first_ended = None;
        self.canvas.wait(&SliceLabel::Idle, self.clock.elapsed)
    }

    /// Slices on a track must nest, so a part on the links is left out where the IPU has its own in that phase.
    fn drawn_parts(&self, pipeline: &'a Pipeline<ProfileNode>) -> Vec<Option<DrawnPart<'a>>> {
        let mut parts = Vec::new();
        for phase in pipeline.phases() {
            let has_own = phase.iter().any(|part| part.lane == self.canvas.lane);
            let is_on_every_ipu = !phase.iter().any(|part| matches!(part.lane, Lane::Compute(_)));
            parts.extend(phase.iter().map(|part| {
                let is_drawn = if has_own { part.lane == self.canvas.lane } else { self.follows(part.lane) };
                is_drawn.then_some(DrawnPart { part, is_on_every_ipu, has_been_opened: false })
            }));
        }
        parts
    }

    fn stretch(&mut self, run: &mut Run<'a, '_>, stretch: &Stretch) -> io::Result<()> {
        let (Range { start: first, end }, length) = (stretch.rounds.clone(), stretch.round_cycles);
        if length == 0 {
            return Ok(());
        }
        let start = run.at(run.timed.timetable.start_of(first)).total();
        let round = |rounds_in: u64| first + rounds_in.min(end - first);
        let window = &self.canvas.window;
        let visible = round(window.start.saturating_sub(start) / length)
            ..round(window.end.saturating_sub(start).div_ceil(length));
        let folded = self.canvas.detail.folded_rounds(&visible);

        (visible.start..folded.start).try_for_each(|round| self.round(run, stretch, round))?;
        if !folded.is_empty() {
            let (mut phases, count) = (Phases::default(), folded.end - folded.start);
            for slot in stretch.slots.iter().filter(|slot| run.parts[slot.part].is_some()) {
                phases.add_all(&run.timed.parts[slot.part], count);
            }
            phases.wait(length * count - phases.total());
            self.canvas.wait(&SliceLabel::Idle, run.at(run.timed.timetable.start_of(folded.start)))?;
            self.canvas.draw_fold(
                SliceLabel::FoldedRounds { owner: self.owner(), rounds: folded.clone() },
                phases,
            )?;
        }
        (folded.end..visible.end).try_for_each(|round| self.round(run, stretch, round))
    }

    fn round(&mut self, run: &mut Run<'a, '_>, stretch: &Stretch, round: u64) -> io::Result<()> {
        for slot in &stretch.slots {
            let start = run.at(run.timed.timetable.start_of(round) + slot.cycles.start);
            let phases = run.timed.parts[slot.part];
            let is_in_view = overlaps(&(start.total()..start.total() + phases.total()), &self.canvas.window);
            let Some(drawn) = run.parts[slot.part].as_mut().filter(|_| is_in_view) else { continue };
            let Part { label, lane, first_round, nodes } = drawn.part;
            let is_first = !std::mem::replace(&mut drawn.has_been_opened, true);
            // A copy's arrows need its steps, which are few.
            let is_wanted = self.canvas.replica == 0 && (is_first || *lane == Lane::Links);
            let is_folded = self.is_out_of_steps() || !(is_wanted || self.canvas.detail.opens_every_part());
            let micro_batch =
                first_round.filter(|_| !run.pipeline.is_side_by_side()).map(|first| round - first);
            let label = SliceLabel::Part { label, micro_batch, is_folded };

            self.canvas.wait(&SliceLabel::Idle, start)?;
            if is_folded {
                self.canvas.draw_fold(label, phases)?;
                continue;
            }
            let outside = self.canvas.draws_crossings;
            (self.clock.elapsed, self.canvas.draws_crossings) = (start, outside && drawn.is_on_every_ipu);
            self.slice(label, [nodes, &[]])?;
            self.barrier(Barrier::Chip)?;
            self.canvas.draws_crossings = outside;
        }
        Ok(())
    }
}
