//! Times a segment once for each set of steps that can lead into it, and counts how often each case occurs.

use rustc_hash::FxHashMap;

use super::op::TimingOp;
use super::phases::Phases;
use super::saturating::add_times;
use super::segments::{Segment, SegmentId, scaled};
use super::supersteps::{CountsId, Superstep, Supersteps};
use crate::profile::Profile;

/// The segment that holds a barrier and nothing else.
pub(crate) const BARRIER: SegmentId = 0;

pub(crate) struct SegmentCache<'a> {
    pub supersteps: Supersteps<'a>,
    segments: Vec<Segment>,
    runs: Vec<SegmentRun>,
    /// Maps open steps and a segment to an index into `runs`. For a segment without a barrier, it maps them
    /// to the id of the new open steps instead.
    known: FxHashMap<(CountsId, SegmentId), usize>,
}

/// A segment with a barrier, timed after one particular set of open steps. *Open* steps are those that have
/// run since the last barrier, and so belong to a superstep that has not ended.
pub(crate) struct SegmentRun {
    segment: SegmentId,
    /// The superstep that the segment's first barrier ends: the open steps and the segment's head.
    pub ended: Superstep,
    /// The time from the last barrier before the segment to the last barrier in it.
    pub phases: Phases,
    /// The steps that the segment leaves open, which are its tail.
    pub open: CountsId,
    /// How often this case has occurred on the critical path.
    pub count: u64,
}

impl<'a> SegmentCache<'a> {
    pub fn new(profile: &'a Profile) -> Self {
        let barrier = Segment { head: Some(Vec::new()), ..Segment::default() };
        Self {
            supersteps: Supersteps::new(profile),
            segments: vec![barrier],
            runs: Vec::new(),
            known: FxHashMap::default(),
        }
    }

    pub fn add(&mut self, segment: Segment) -> SegmentId {
        self.segments.push(segment);
        self.segments.len() - 1
    }

    pub fn has_barrier(&self, segment: SegmentId) -> bool {
        self.segments[segment].head.is_some()
    }

    /// Returns the steps of `block` if it has neither barriers nor decisions.
    pub fn local_steps(&self, block: &[TimingOp]) -> Option<&[(usize, u64)]> {
        match *block {
            [] => Some(&[]),
            [TimingOp::Segment(segment)] if !self.has_barrier(segment) => Some(&self.segments[segment].tail),
            _ => None,
        }
    }

    /// Adds `times` runs of a segment without a barrier to the open steps.
    pub fn extend(&mut self, open: CountsId, segment: SegmentId, times: u64) -> CountsId {
        let mut join = || {
            let steps = self
                .supersteps
                .steps(open)
                .iter()
                .copied()
                .chain(scaled(&self.segments[segment].tail, times));
            self.supersteps.intern(steps.collect())
        };
        if times == 1 { *self.known.entry((open, segment)).or_insert_with(join) } else { join() }
    }

    /// Looks up, or else times, a segment with a barrier that follows the steps `open`.
    #[inline]
    pub fn run(&mut self, open: CountsId, segment: SegmentId) -> &mut SegmentRun {
        let index = match self.known.get(&(open, segment)) {
            Some(&index) => index,
            None => self.add_run(open, segment),
        };
        &mut self.runs[index]
    }

    fn add_run(&mut self, open: CountsId, segment: SegmentId) -> usize {
        let Segment { head, middle, tail } = &self.segments[segment];
        let ended = self.supersteps.steps(open).iter().chain(head.iter().flatten()).copied().collect();
        let ended = self.supersteps.intern(ended);
        let ended = self.supersteps.resolve(ended);
        let mut phases = ended.phases;
        for &(steps, times) in middle {
            phases.add_all(&self.supersteps.resolve(steps).phases, times);
        }
        self.known.insert((open, segment), self.runs.len());
        self.runs.push(SegmentRun {
            segment,
            ended,
            phases,
            open: self.supersteps.intern(tail.clone()),
            count: 0,
        });
        self.runs.len() - 1
    }

    /// Every superstep that has been timed, with how often it ran.
    pub fn superstep_counts(&self) -> impl Iterator<Item = (Superstep, u64)> {
        let mut counts = vec![0; self.supersteps.id_count()];
        let mut times_run = vec![0; self.segments.len()];
        for run in &self.runs {
            add_times(&mut counts[run.ended.steps], 1, run.count);
            add_times(&mut times_run[run.segment], 1, run.count);
        }
        for (segment, times_run) in self.segments.iter().zip(times_run) {
            segment.middle.iter().for_each(|&(steps, times)| add_times(&mut counts[steps], times, times_run));
        }
        self.supersteps.resolved().map(move |superstep| (superstep, counts[superstep.steps]))
    }
}
