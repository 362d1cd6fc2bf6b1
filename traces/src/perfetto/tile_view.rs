//! Draws a superstep as one tile sees it.

use std::hash::BuildHasher;
use std::io;
use std::ops::Range;
use std::rc::Rc;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::detail::DetailLevel;
use super::event::{EventSink, Facts, SliceLabel, TrackId};
use super::item::DrawItem;
use super::layout::Tracks;
use super::track::{Track, overlaps};
use crate::profile::{Profile, ProfileStep, Transfer};
use crate::schedule::Lane;
use crate::timeline::supersteps::phases_on;
use crate::timeline::{Phases, Timing};

/// The tracks that follow one tile, or whichever is critical.
pub(super) struct TileView<'a> {
    pub tile: u32,
    /// The track with the tile's steps, waits and folds, side by side.
    pub work: Track<'a>,
    /// Only the critical tile's view has the program's track and the counters. Each counter keeps its last
    /// value, so that an unchanged one is not written again.
    program: Option<Track<'a>>,
    counters: Vec<(TrackId, Option<f64>)>,
    /// The mean live bytes in each op that has had a fold across several IPUs.
    live_in_ops: FxHashMap<Rc<str>, Option<f64>>,
}

impl<'a> TileView<'a> {
    pub fn critical(tracks: &Tracks, window: &Range<u64>) -> Self {
        Self {
            program: Some(Track::new(tracks.program, window)),
            counters: tracks.counters.iter().map(|&track| (track, None)).collect(),
            ..Self::of_tile(0, tracks.phases, window)
        }
    }

    pub fn of_tile(tile: u32, track: TrackId, window: &Range<u64>) -> Self {
        let work = Track::new(track, window);
        Self { tile, work, program: None, counters: Vec::new(), live_in_ops: FxHashMap::default() }
    }

    /// Sets the counters that are given a new value.
    pub fn sample(
        &mut self,
        sink: &mut impl EventSink<'a>,
        cycle: u64,
        values: [Option<f64>; 3],
    ) -> io::Result<()> {
        for ((track, last), value) in self.counters.iter_mut().zip(values) {
            if let Some(value) = value.filter(|&value| last.replace(value) != Some(value)) {
                sink.counter(*track, cycle, value)?;
            }
        }
        Ok(())
    }
}

/// An arrow from a sender's slice to a receiver's.
pub(super) struct FlowArrow<'a> {
    pub id: u64,
    pub step: &'a ProfileStep,
    pub transfer: Transfer,
}

/// Draws one superstep's items on one view, and keeps that tile's time as it goes.
pub(super) struct Pen<'a, 'p, S> {
    pub profile: &'a Profile,
    pub timing: &'a Timing,
    pub window: &'p Range<u64>,
    pub detail: DetailLevel,
    pub sink: &'p mut S,
    pub flows: &'p [FlowArrow<'a>],
    /// The replica, and its lane, whose tracks these are.
    pub replica: u32,
    pub lane: Lane,
    /// Whether both ends of a copy over the links are sure to be drawn.
    pub draws_crossings: bool,
    pub view: &'p mut TileView<'a>,
    /// The time at which the superstep starts.
    pub start: Phases,
    pub now: Phases,
}

impl<'a, S: EventSink<'a>> Pen<'a, '_, S> {
    pub fn draw(&mut self, items: &[DrawItem<'a>]) -> io::Result<()> {
        for item in items {
            match item {
                DrawItem::Begin(label) => self.begin(label),
                DrawItem::End => self.end()?,
                DrawItem::ProfileStep(step) => self.step(*step)?,
                DrawItem::Loop { owner, count, steps, body } => {
                    self.trips(owner, *count, &self.cost(steps), body)?
                }
                DrawItem::Skip(steps) => self.now.add_all(&self.cost(steps), 1),
                DrawItem::Pass(time) => self.now.add_all(time, 1),
                DrawItem::Resume(steps) => {
                    self.now = self.start;
                    self.now.add_all(&self.cost(steps), 1);
                }
            }
        }
        Ok(())
    }

    pub fn wait_for_tiles(&mut self, until: u64) -> io::Result<()> {
        if self.view.work.open_fold().is_some() {
            return Ok(());
        }
        self.view.work.slice(
            self.sink,
            &SliceLabel::WaitingForTiles,
            Facts { cycles: self.now.total()..until, ..Facts::default() },
        )
    }

    fn cost(&self, steps: &[(usize, u64)]) -> Phases {
        phases_on(self.profile, steps, self.view.tile, |step| self.timing.steps[step].load)
    }

    fn begin(&mut self, label: &SliceLabel<'a>) {
        if let Some(program) = &mut self.view.program {
            program.open(label, self.now);
        }
        if matches!(label, SliceLabel::Elsewhere) {
            self.view.work.open(label, self.now);
        } else if label.is_folded() {
            self.view.work.open(&SliceLabel::FoldedWork(label.clone().into()), self.now);
        }
    }

    fn end(&mut self) -> io::Result<()> {
        // A fold has nothing inside it, so an open fold must be the slice that ends here.
        if let Some((fold, start)) = self.view.work.open_fold() {
            let live_bytes = self.live_in_fold(&fold, &start);
            self.sample_means(&start, live_bytes)?;
            self.view.work.close(self.sink, self.now, self.view.program.is_some())?;
        }
        self.view.program.as_mut().map_or(Ok(()), |program| program.close(self.sink, self.now, true))
    }

    /// The mean of this IPU's live bytes, over a fold that ends now.
    fn live_in_fold(&mut self, fold: &SliceLabel, start: &Phases) -> Option<f64> {
        let (SliceLabel::FoldedWork(fold), [_, ..]) = (fold, &self.view.counters[..]) else { return None };
        match &**fold {
            // The time of such a fold is that of whichever IPU is the slowest, so it says nothing of this one.
            SliceLabel::FoldedTrips { owner, .. } | SliceLabel::FoldedRest { owner }
                if self.profile.ipus.len() > 1 =>
            {
                let mean = || live_in_op(self.profile, self.timing, self.lane, owner);
                *self.view.live_in_ops.entry(owner.clone()).or_insert_with(mean)
            }
            _ => self.now.since(start).mean_live_bytes(),
        }
    }

    fn step(&mut self, index: usize) -> io::Result<()> {
        let (step, tile) = (&self.profile.steps[index], self.view.tile);
        let (before, length) = (self.now, step.cycles_on(tile).total());
        self.now.add_step(step, self.timing.steps[index].load, length, 1);
        let mut facts = Facts {
            cycles: before.total()..self.now.total(),
            step: Some(step),
            bytes: step.bytes,
            ..Facts::default()
        };

        let Some(program) = &mut self.view.program else {
            for flow in self.flows.iter().filter(|flow| std::ptr::eq(flow.step, step)) {
                facts.flows_out.extend((flow.transfer.from == tile).then_some(flow.id));
                facts.flows_in.extend((flow.transfer.to == tile).then_some(flow.id));
            }
            return self.view.work.slice(self.sink, &SliceLabel::Work(step), facts);
        };
        program.note(step, length);
        self.sample_means(&before, (step.lane == self.lane).then_some(step.live_bytes as f64))?;
        for (number, crossing) in step.crossings.iter().enumerate().filter(|_| self.draws_crossings) {
            // The two IPUs are drawn at different times, so each works the arrow's id out. Those of exchanges are small.
            let id = FxBuildHasher.hash_one((self.replica, index, number, facts.cycles.start)) | 1 << 62;
            facts.flows_out.extend((self.lane == Lane::Compute(crossing.from)).then_some(id));
            facts.flows_in.extend((self.lane == Lane::Compute(crossing.to)).then_some(id));
        }
        self.view.work.slice(self.sink, &SliceLabel::Phase(step), facts)
    }

    /// Sets the counters for the time from `start` until now.
    fn sample_means(&mut self, start: &Phases, live_bytes: Option<f64>) -> io::Result<()> {
        if !overlaps(&(start.total()..self.now.total()), self.window) {
            return Ok(());
        }
        let spent = self.now.since(start);
        let values = [live_bytes, Some(spent.mean_active_tiles()), Some(spent.bytes_per_cycle())];
        self.view.sample(self.sink, start.total().max(self.window.start), values)
    }

    fn trips(&mut self, owner: &Rc<str>, count: u64, trip: &Phases, body: &[DrawItem<'a>]) -> io::Result<()> {
        let (start, length) = (self.now.total(), trip.total());
        if length == 0 {
            return Ok(());
        }
        let first = (self.window.start.saturating_sub(start) / length).min(count);
        let end = self.window.end.saturating_sub(start).div_ceil(length).min(count);
        let folded = self.detail.folded(&(first..end));

        self.now.add_all(trip, first);
        self.draw_trips(first..folded.start, body)?;
        if !folded.is_empty() {
            self.begin(&SliceLabel::FoldedTrips { owner: owner.clone(), trips: folded.clone() });
            self.now.add_all(trip, folded.end - folded.start);
            self.end()?;
        }
        self.draw_trips(folded.end..end, body)?;
        self.now.add_all(trip, count - end);
        Ok(())
    }

    fn draw_trips(&mut self, mut trips: Range<u64>, body: &[DrawItem<'a>]) -> io::Result<()> {
        trips.try_for_each(|trip| {
            self.begin(&SliceLabel::Trip(trip));
            self.draw(body)?;
            self.end()
        })
    }
}

/// The mean of the live bytes over all that a lane runs in an op. The whole program is the op with no name.
fn live_in_op(profile: &Profile, timing: &Timing, lane: Lane, op: &str) -> Option<f64> {
    let is_inside = |name: &str| {
        op.is_empty() || name.strip_prefix(op).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    };
    let mut spent = Phases::default();
    for (step, timed) in profile.steps.iter().zip(&timing.steps) {
        if step.lane == lane && is_inside(&step.name) {
            spent.add_step(step, timed.load, timed.load.slowest_cycles, timed.count);
        }
    }
    spent.mean_live_bytes()
}
