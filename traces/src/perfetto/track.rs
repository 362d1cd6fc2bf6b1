//! Keeps one track's stack of open slices, and clips them to the window.

use std::io;
use std::ops::Range;

use super::event::{EventSink, Facts, SliceLabel, TrackId};
use crate::profile::ProfileStep;
use crate::timeline::Phases;

pub(super) struct Track<'a> {
    id: TrackId,
    window: Range<u64>,
    open: Vec<OpenSlice<'a>>,
    /// How many of the open slices the sink has been given. A slice is held back until it is known to reach
    /// into the window.
    begun: usize,
}

struct OpenSlice<'a> {
    label: SliceLabel<'a>,
    start: Phases,
    longest_step: Option<(&'a ProfileStep, u64)>,
    bytes: u64,
}

impl<'a> Track<'a> {
    pub fn new(id: TrackId, window: &Range<u64>) -> Self {
        Self { id, window: window.clone(), open: Vec::new(), begun: 0 }
    }

    /// Returns the innermost open slice and when it started, if it is a fold.
    pub fn open_fold(&self) -> Option<(SliceLabel<'a>, Phases)> {
        self.open
            .last()
            .filter(|frame| frame.label.is_folded())
            .map(|frame| (frame.label.clone(), frame.start))
    }

    pub fn open(&mut self, label: &SliceLabel<'a>, start: Phases) {
        self.open.push(OpenSlice { label: label.clone(), start, longest_step: None, bytes: 0 });
    }

    /// Counts a step towards the innermost open slice.
    pub fn note(&mut self, step: &'a ProfileStep, cycles: u64) {
        let Some(frame) = self.open.last_mut() else { return };
        frame.bytes = frame.bytes.saturating_add(step.bytes);
        let rank = |step: &ProfileStep, cycles| (!step.vertex.is_empty(), !step.tensors.is_empty(), cycles);
        if frame.longest_step.is_none_or(|(longest, most)| rank(step, cycles) > rank(longest, most)) {
            frame.longest_step = Some((step, cycles));
        }
    }

    /// Ends the innermost open slice. `critical` says that `end` follows the critical tile.
    pub fn close(&mut self, sink: &mut impl EventSink<'a>, end: Phases, critical: bool) -> io::Result<()> {
        let Some(OpenSlice { label, start, longest_step, bytes }) = self.open.pop() else { return Ok(()) };
        let phases = (critical && label.is_folded() && !matches!(label, SliceLabel::Elsewhere))
            .then(|| end.since(&start));
        let step = longest_step.map(|(step, _)| step).filter(|_| matches!(label, SliceLabel::Op(_)));
        let facts = Facts { cycles: start.total()..end.total(), step, bytes, phases, ..Facts::default() };
        if self.begun > self.open.len() {
            self.begun -= 1;
            return sink.end(self.id, &label, self.cut(facts), true);
        }
        self.slice(sink, &label, facts)
    }

    /// Draws a slice with nothing inside it. Only an op is worth drawing when it takes no time.
    pub fn slice(
        &mut self,
        sink: &mut impl EventSink<'a>,
        label: &SliceLabel<'a>,
        facts: Facts<'a>,
    ) -> io::Result<()> {
        let is_instant = facts.cycles.is_empty() && matches!(label, SliceLabel::Op(_) | SliceLabel::Trip(_));
        if !(overlaps(&facts.cycles, &self.window) || is_instant && self.window.contains(&facts.cycles.start))
        {
            return Ok(());
        }
        for frame in &self.open[self.begun..] {
            sink.begin(self.id, &frame.label, frame.start.total().max(self.window.start))?;
        }
        self.begun = self.open.len();
        sink.end(self.id, label, self.cut(facts), false)
    }

    fn cut(&self, facts: Facts<'a>) -> Facts<'a> {
        let clamp = |cycle: u64| cycle.clamp(self.window.start, self.window.end);
        let cycles = clamp(facts.cycles.start)..clamp(facts.cycles.end);
        let cut = cycles != facts.cycles;
        Facts { cycles, cut, phases: facts.phases.filter(|_| !cut), ..facts }
    }
}

pub(super) fn overlaps(a: &Range<u64>, b: &Range<u64>) -> bool {
    a.start.max(b.start) < a.end.min(b.end)
}
