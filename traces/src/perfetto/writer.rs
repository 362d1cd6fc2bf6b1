//! Names and annotates slices, and encodes them as Perfetto's track events.

use std::io::{self, Write};
use std::ops::Range;
use std::rc::Rc;

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::event::{EventSink, Facts, SliceLabel, TrackId};
use super::options::Options;
use super::packets::{Packets, StringTable};
use super::proto::{
    COUNTER, DebugAnnotation, SLICE_BEGIN, SLICE_END, TracePacket, TrackDescriptor, TrackEvent,
};
use crate::profile::{Phase, Profile};
use crate::text::{grouped, printable, share};
use crate::timeline::Phases;

const MOST_NOTES: usize = 5;

pub(super) struct Writer<W> {
    packets: Packets<W>,
    real_time_hz: Option<u64>,
    /// A note on the first fold of each kind in each op.
    folds: IndexMap<(Rc<str>, &'static str), String, FxBuildHasher>,
}

/// Converts a cycle to a timestamp. Moments are rounded, and never lengths, so that slices still nest in real
/// time.
pub(super) fn ticks(cycle: u64, real_time_hz: Option<u64>) -> u64 {
    let Some(hz) = real_time_hz.map(u128::from) else { return cycle };
    ((u128::from(cycle) * 1_000_000_000 + hz / 2) / hz).try_into().unwrap_or(u64::MAX)
}

impl<W: Write> Writer<W> {
    pub fn new(profile: &Profile, options: &Options, out: W) -> Self {
        Self {
            packets: Packets::new(&options.label, out),
            real_time_hz: options.real_time.then_some(profile.chip.clock_hz),
            folds: IndexMap::default(),
        }
    }

    pub fn describe(&mut self, mut tracks: impl Iterator<Item = TrackDescriptor>) -> io::Result<()> {
        tracks.try_for_each(|track| {
            self.packets.push(TracePacket { track_descriptor: Some(track), ..TracePacket::default() })
        })
    }

    /// Returns what was folded.
    pub fn finish(self) -> io::Result<Vec<String>> {
        self.packets.finish()?;
        let more = self.folds.len().saturating_sub(MOST_NOTES);
        let notes = self.folds.into_values().take(MOST_NOTES);
        Ok(notes
            .chain((more > 0).then(|| format!("folded {} more such spans", grouped(more as u64))))
            .collect())
    }

    fn push(&mut self, track: TrackId, cycle: u64, kind: i32, event: TrackEvent) -> io::Result<()> {
        self.packets.push(TracePacket {
            timestamp: Some(ticks(cycle, self.real_time_hz)),
            track_event: Some(TrackEvent { kind: Some(kind), track_uuid: Some(track), ..event }),
            ..TracePacket::default()
        })
    }

    fn named(&mut self, label: &SliceLabel, phases: Option<&Phases>) -> TrackEvent {
        let mut event = TrackEvent::default();
        let mut known_as = |name: &str| event.name_iid = Some(self.packets.intern(StringTable::Name, name));
        let category = match label {
            SliceLabel::Part { label, micro_batch, .. } => {
                let number =
                    micro_batch.map_or(String::new(), |number| format!(", micro-batch {}", grouped(number)));
                event.name = Some(format!("{label}{number}"));
                "part"
            }
            SliceLabel::Op(name) => {
                known_as(name);
                "op"
            }
            SliceLabel::Phase(step) | SliceLabel::Work(step) => {
                known_as(step.phase.name());
                step.phase.name()
            }
            SliceLabel::WaitingForTiles => {
                // Perfetto colours by a hash of the name, and plain "waiting" looks just like "exchange".
                known_as("waiting for other tiles");
                "waiting"
            }
            SliceLabel::Idle | SliceLabel::Elsewhere => {
                known_as("idle");
                "waiting"
            }
            SliceLabel::WaitingForReplicas => {
                known_as("waiting for other IPUs");
                "waiting"
            }
            SliceLabel::FoldedRest { .. } => {
                known_as("the rest (folded)");
                "folded"
            }
            SliceLabel::FoldedWork(_) => {
                known_as(&phases.map_or("folded".into(), name_shares));
                "folded"
            }
            SliceLabel::FoldedTrips { trips, .. } => {
                event.name = Some(format!("{} (folded)", name_range("trip", trips)));
                "folded"
            }
            SliceLabel::FoldedRounds { rounds, .. } => {
                event.name = Some(format!("{} (folded)", name_range("round", rounds)));
                "folded"
            }
            SliceLabel::Trip(trip) => {
                event.name = Some(format!("trip {}", grouped(*trip)));
                "trip"
            }
        };
        event.category_iids = vec![self.packets.intern(StringTable::Category, category)];
        event
    }

    fn annotations(&mut self, label: &SliceLabel, facts: &Facts) -> Vec<DebugAnnotation> {
        let mut numbers = vec![("cycles", facts.cycles.end - facts.cycles.start)];
        let mut texts = Vec::new();
        if let Some(step) = facts.step {
            texts.extend([("step", &*step.name), ("vertex", &step.vertex), ("tensors", &step.tensors)]);
            numbers.push(("bytes", facts.bytes));
        }
        match label {
            SliceLabel::FoldedTrips { trips, .. } => numbers.push(("trips", trips.end - trips.start)),
            SliceLabel::FoldedRounds { rounds, .. } => numbers.push(("rounds", rounds.end - rounds.start)),
            SliceLabel::Part { label, micro_batch, .. } => {
                texts.push(("part", label));
                numbers.extend(micro_batch.map(|number| ("micro_batch", number)));
            }
            SliceLabel::Phase(step) => numbers.push(("flops", step.flops)),
            _ => {}
        }
        if let Some(phases) = facts.phases {
            numbers.extend(Phase::ALL.map(|phase| (phase.name(), phases[phase])));
        }
        if facts.cut {
            texts.push(("note", "cut by the window"));
        }

        let numbers = numbers
            .into_iter()
            .filter(|&(key, number)| number > 0 || matches!(key, "cycles" | "micro_batch"));
        let numbers = numbers.map(|(key, number)| (key, Some(number), None));
        let texts =
            texts.into_iter().filter(|(_, text)| !text.is_empty()).map(|(key, text)| (key, None, Some(text)));
        let annotations = numbers.chain(texts).map(|(key, uint_value, text)| DebugAnnotation {
            name_iid: Some(self.packets.intern(StringTable::Key, key)),
            uint_value,
            string_value_iid: text.map(|text| self.packets.intern(StringTable::Value, text)),
        });
        annotations.collect()
    }

    fn note_fold(&mut self, label: &SliceLabel, cycles: &Range<u64>) {
        let SliceLabel::FoldedWork(label) = label else { return };
        let (owner, kind, range) = match &**label {
            SliceLabel::FoldedTrips { owner, trips } => (owner, "trip", Some(trips)),
            SliceLabel::FoldedRounds { owner, rounds } => (owner, "round", Some(rounds)),
            SliceLabel::FoldedRest { owner } => (owner, "the rest", None),
            _ => {
                let note = || "folded the steps of some of a pipeline's parts".into();
                self.folds.entry((Rc::default(), "part")).or_insert_with(note);
                return;
            }
        };
        self.folds.entry((owner.clone(), kind)).or_insert_with(|| {
            let what = range.map_or(kind.into(), |range| name_range(kind, range));
            let owner =
                if owner.is_empty() { "the program".into() } else { format!("`{}`", printable(owner)) };
            format!("folded {what} of {owner} (cycles {}:{})", cycles.start, cycles.end)
        });
    }
}

/// Names a fold by its phases' shares, as in `folded: 76.0% compute, 24.0% sync`.
fn name_shares(phases: &Phases) -> String {
    let present = Phase::ALL.into_iter().filter(|&phase| phases[phase] > 0);
    let shares = present.map(|phase| format!("{} {}", share(phases[phase], phases.total()), phase.name()));
    format!("folded: {}", Vec::from_iter(shares).join(", "))
}

fn name_range(noun: &str, range: &Range<u64>) -> String {
    match range.end - range.start {
        1 => format!("{noun} {}", grouped(range.start)),
        _ => format!("{noun}s {} to {}", grouped(range.start), grouped(range.end - 1)),
    }
}

impl<'a, W: Write> EventSink<'a> for Writer<W> {
    fn begin(&mut self, track: TrackId, label: &SliceLabel, cycle: u64) -> io::Result<()> {
        let event = self.named(label, None);
        self.push(track, cycle, SLICE_BEGIN, event)
    }

    fn end(&mut self, track: TrackId, label: &SliceLabel, facts: Facts, begun: bool) -> io::Result<()> {
        self.note_fold(label, &facts.cycles);
        let mut debug_annotations = self.annotations(label, &facts);
        if !begun {
            let debug_annotations = std::mem::take(&mut debug_annotations);
            let event = TrackEvent {
                debug_annotations,
                flow_ids: facts.flows_out,
                ..self.named(label, facts.phases.as_ref())
            };
            self.push(track, facts.cycles.start, SLICE_BEGIN, event)?;
        }
        // A flow ends with its receiver's slice, which is after the sender's starts, whatever the order of tracks.
        let event =
            TrackEvent { debug_annotations, terminating_flow_ids: facts.flows_in, ..TrackEvent::default() };
        self.push(track, facts.cycles.end, SLICE_END, event)
    }

    fn counter(&mut self, track: TrackId, cycle: u64, value: f64) -> io::Result<()> {
        self.push(
            track,
            cycle,
            COUNTER,
            TrackEvent { double_counter_value: Some(value), ..TrackEvent::default() },
        )
    }
}
