//! What is drawn, before it is encoded.

use std::io;
use std::ops::Range;
use std::rc::Rc;

use crate::profile::ProfileStep;
use crate::timeline::Phases;

pub(super) type TrackId = u64;

/// What a slice stands for.
#[derive(Clone, Debug)]
pub(super) enum SliceLabel<'a> {
    Op(&'a str),
    Trip(u64),
    /// Trips that are drawn as one slice. `owner` is the name of the op that holds the loop.
    FoldedTrips {
        owner: Rc<str>,
        trips: Range<u64>,
    },
    FoldedRest {
        owner: Rc<str>,
    },
    /// One run of a pipeline's part. A folded one has no steps inside it.
    Part {
        label: &'a str,
        micro_batch: Option<u64>,
        is_folded: bool,
    },
    /// A pipeline's rounds that are drawn as one slice.
    FoldedRounds {
        owner: Rc<str>,
        rounds: Range<u64>,
    },
    /// An op outside any pipeline, which another lane runs.
    Elsewhere,
    /// A folded slice, as it appears on the track of phases or on a tile's track.
    FoldedWork(Box<SliceLabel<'a>>),
    /// A step, on the track of phases.
    Phase(&'a ProfileStep),
    /// A step, on a tile's track.
    Work(&'a ProfileStep),
    WaitingForTiles,
    WaitingForReplicas,
    /// A pipeline's bubble, in which a lane waits for a slower one.
    Idle,
}

impl SliceLabel<'_> {
    pub fn is_folded(&self) -> bool {
        match self {
            Self::FoldedTrips { .. } | Self::FoldedRest { .. } | Self::FoldedRounds { .. } => true,
            Self::FoldedWork(_) | Self::Elsewhere => true,
            Self::Part { is_folded, .. } => *is_folded,
            _ => false,
        }
    }
}

/// What is known of a slice once it has ended.
#[derive(Clone, Debug, Default)]
pub(super) struct Facts<'a> {
    pub cycles: Range<u64>,
    /// Whether the window cuts the slice short.
    pub cut: bool,
    /// The longest of the steps directly inside the slice. `bytes` is what all of those steps move.
    pub step: Option<&'a ProfileStep>,
    pub bytes: u64,
    /// For a fold on the critical tile, how its time divides among the phases.
    pub phases: Option<Phases>,
    pub flows_out: Vec<u64>,
    pub flows_in: Vec<u64>,
}

pub(super) trait EventSink<'a> {
    /// Opens a slice that has others inside it.
    fn begin(&mut self, track: TrackId, label: &SliceLabel<'a>, cycle: u64) -> io::Result<()>;

    /// Ends the innermost open slice if `begun`, or else draws a whole one.
    fn end(
        &mut self,
        track: TrackId,
        label: &SliceLabel<'a>,
        facts: Facts<'a>,
        begun: bool,
    ) -> io::Result<()>;

    fn counter(&mut self, track: TrackId, cycle: u64, value: f64) -> io::Result<()>;
}

/// A sink that only counts, and fails once it has been given more than this many events.
pub(super) struct Budget(pub u64);

impl Budget {
    fn spend(&mut self) -> io::Result<()> {
        self.0 = self.0.checked_sub(1).ok_or(io::ErrorKind::FileTooLarge)?;
        Ok(())
    }
}

impl<'a> EventSink<'a> for Budget {
    fn begin(&mut self, _: TrackId, _: &SliceLabel, _: u64) -> io::Result<()> {
        Ok(())
    }

    fn end(&mut self, _: TrackId, _: &SliceLabel, _: Facts, _: bool) -> io::Result<()> {
        self.spend()
    }

    fn counter(&mut self, _: TrackId, _: u64, _: f64) -> io::Result<()> {
        self.spend()
    }
}
