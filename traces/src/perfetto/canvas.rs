//! Draws one lane's supersteps on its tracks.

use std::io;
use std::ops::Range;

use super::detail::DetailLevel;
use super::event::{EventSink, Facts, SliceLabel};
use super::item::DrawItem;
use super::layout::Tracks;
use super::tile_view::{FlowArrow, Pen, TileView};
use super::track::overlaps;
use crate::profile::{Phase, Profile, ProfileStep};
use crate::schedule::Lane;
use crate::timeline::supersteps::{NO_STEPS, Superstep};
use crate::timeline::{Phases, Timing};

const FLOWS_PER_EXCHANGE: usize = 8;

pub(super) struct Canvas<'a, 'w, S> {
    pub window: Range<u64>,
    pub detail: DetailLevel,
    pub replica: u32,
    pub lane: Lane,
    /// Whether every IPU draws the steps that are now being drawn, if they are copies over the links.
    pub draws_crossings: bool,
    profile: &'a Profile,
    timing: &'a Timing,
    sink: &'w mut S,
    flow_count: &'w mut u64,
    /// The time of the last barrier.
    start: Phases,
    /// The critical tile's view comes first, and then those of the chosen tiles in rising order.
    views: Vec<TileView<'a>>,
}

impl<'a, 'w, S: EventSink<'a>> Canvas<'a, 'w, S> {
    pub fn new(
        profile: &'a Profile,
        timing: &'a Timing,
        tracks: Tracks,
        window: Range<u64>,
        detail: DetailLevel,
        sink: &'w mut S,
        flow_count: &'w mut u64,
    ) -> Self {
        let mut views = vec![TileView::critical(&tracks, &window)];
        views.extend(tracks.tiles.iter().map(|&(tile, track)| TileView::of_tile(tile, track, &window)));
        let Tracks { replica, lane, .. } = tracks;
        let draws_crossings = detail.steps == u64::MAX;
        Self {
            window,
            detail,
            replica,
            lane,
            draws_crossings,
            profile,
            timing,
            sink,
            flow_count,
            start: Phases::default(),
            views,
        }
    }

    /// Draws a superstep, and moves on to `next`: its end, or later if more have been skipped.
    pub fn draw(&mut self, items: &[DrawItem<'a>], superstep: &Superstep, next: Phases) -> io::Result<()> {
        self.views[0].tile = superstep.critical_tile;
        let flows = self.flows(items);
        let end = self.start.total() + superstep.phases.total();
        // On a tile's own track, only a fold stays open across a barrier. Without folds, those tracks can
        // therefore skip a superstep that ends before the window.
        let only_program = end < self.window.start && self.detail == DetailLevel::ALL;
        for view in self.views.iter_mut().take(if only_program { 1 } else { usize::MAX }) {
            let mut pen = Pen {
                profile: self.profile,
                timing: self.timing,
                window: &self.window,
                detail: self.detail,
                sink: &mut *self.sink,
                flows: &flows,
                replica: self.replica,
                lane: self.lane,
                draws_crossings: self.draws_crossings,
                start: self.start,
                now: self.start,
                view,
            };
            pen.draw(items)?;
            pen.wait_for_tiles(end)?;
        }
        self.start = next;
        Ok(())
    }

    /// Draws a slice with nothing inside it, which starts at the last barrier and ends at another.
    pub fn draw_fold(&mut self, label: SliceLabel<'a>, phases: Phases) -> io::Result<()> {
        let mut end = self.start;
        end.add_all(&phases, 1);
        let items = [DrawItem::Begin(label), DrawItem::Pass(phases), DrawItem::End];
        self.draw(&items, &Superstep { steps: NO_STEPS, critical_tile: 0, phases }, end)
    }

    pub fn wait(&mut self, label: &SliceLabel<'a>, until: Phases) -> io::Result<()> {
        let cycles = self.start.total()..until.total();
        self.start = until;
        if !overlaps(&cycles, &self.window) {
            return Ok(());
        }
        self.views[0].sample(self.sink, cycles.start.max(self.window.start), [None, Some(0.0), Some(0.0)])?;
        let facts = Facts { cycles, ..Facts::default() };
        self.views.iter_mut().try_for_each(|view| view.work.slice(self.sink, label, facts.clone()))
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.views[0].sample(self.sink, self.start.total().min(self.window.end), [None, Some(0.0), Some(0.0)])
    }

    /// Picks the largest transfers whose sender and receiver both have a slice in the window.
    fn flows(&mut self, items: &[DrawItem]) -> Vec<FlowArrow<'a>> {
        let mut flows = Vec::new();
        let mut earlier: Vec<&ProfileStep> = Vec::new();
        for item in items {
            let step = match item {
                DrawItem::Begin(_) | DrawItem::End => continue,
                DrawItem::ProfileStep(step) => &self.profile.steps[*step],
                // An exchange comes straight after its barrier.
                _ => break,
            };
            let span = |tile: u32| {
                self.views[1..].binary_search_by_key(&tile, |view| view.tile).ok()?;
                let before: u64 = earlier.iter().map(|step| step.cycles_on(tile).total()).sum();
                let start = self.start.total() + before;
                Some(start..start + step.cycles_on(tile).total()).filter(|span| overlaps(span, &self.window))
            };
            let in_view = step.transfers.iter().filter(|transfer| {
                transfer.from != transfer.to
                    && span(transfer.from)
                        .zip(span(transfer.to))
                        .is_some_and(|(from, to)| from.start < to.end)
            });
            for &transfer in in_view.take(FLOWS_PER_EXCHANGE) {
                *self.flow_count += 1;
                flows.push(FlowArrow { id: *self.flow_count, step, transfer });
            }
            if step.phase == Phase::Exchange {
                break;
            }
            earlier.push(step);
        }
        flows
    }
}
