//! What a user can ask of a trace.

use std::io;
use std::ops::Range;

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub tiles: Tiles,
    /// Draw only these cycles, unfolded.
    pub window: Option<Range<u64>>,
    /// Whether times are scaled by the chip's clock. Otherwise a nanosecond stands for a cycle.
    pub real_time: bool,
    /// If not empty, it names the tracks, and keeps them apart from those of a trace with another label.
    pub label: String,
}

/// The tiles that get a track.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Tiles {
    /// The few tiles that matter most, such as the busiest and the fullest.
    #[default]
    Default,
    All,
    List(Vec<u32>),
}

/// Makes the error for options that do not suit the run.
pub(super) fn invalid(message: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, message)
}
