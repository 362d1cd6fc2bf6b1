//! Writes a run as a Perfetto trace.
//!
//! The `walker` goes through the program a superstep at a time, and the `canvas` draws each superstep on
//! every `track`, once for each IPU. The first passes only count events, at less and less `detail`, until the trace is small
//! enough. The last pass goes to the `writer`, which streams it out.

mod canvas;
mod detail;
mod event;
mod item;
mod layout;
mod options;
mod packets;
mod pipeline;
mod proto;
#[cfg(test)]
mod tests;
mod tile_view;
mod track;
mod walker;
mod writer;

use std::io::{self, Write};
use std::ops::Range;

use self::canvas::Canvas;
use self::detail::DetailLevel;
use self::event::{Budget, EventSink};
use self::layout::TrackLayout;
use self::options::invalid;
pub use self::options::{Options, Tiles};
pub use self::packets::is_trace;
use self::walker::{BlockCache, Walker};
use self::writer::Writer;
use crate::profile::Profile;
use crate::text::grouped;
use crate::timeline::Timing;

/// Loops are folded until a trace of the default tiles has at most this many slices and counter samples. To
/// *fold* trips is to draw them as one slice.
pub const USUAL_EVENTS: u64 = 150_000;

/// No trace has more events than this. Perfetto's UI takes about half a minute to open that many.
pub const MOST_EVENTS: u64 = 1_000_000;

/// Returns what was folded or left out, as lines for the user.
/// Options that do not suit the run are an [`io::ErrorKind::InvalidInput`] error, and nothing is written.
pub fn write(
    profile: &Profile,
    timing: &Timing,
    options: &Options,
    out: impl Write,
) -> io::Result<Vec<String>> {
    let mut scene = Scene::new(profile, timing, options)?;
    let asked_for_more = options.window.is_some() || options.tiles != Tiles::Default;
    let detail = scene.choose_detail(if asked_for_more { MOST_EVENTS } else { USUAL_EVENTS }, MOST_EVENTS);

    let mut writer = Writer::new(profile, options, out);
    writer.describe(scene.layout.descriptors(profile, options))?;
    scene.draw(detail, &mut writer)?;
    let mut notes = writer.finish()?;
    if !notes.is_empty() {
        notes.push(match options.window {
            None => "--trace-window FROM:TO unfolds any span of cycles".into(),
            Some(_) => format!(
                "the window holds over {} slices: narrow it, or draw fewer tiles",
                grouped(MOST_EVENTS)
            ),
        });
    }
    notes.extend(scene.layout.note());
    Ok(notes)
}

struct Scene<'a> {
    profile: &'a Profile,
    timing: &'a Timing,
    layout: TrackLayout,
    window: Range<u64>,
    lowered: BlockCache<'a>,
}

impl<'a> Scene<'a> {
    fn new(profile: &'a Profile, timing: &'a Timing, options: &Options) -> io::Result<Self> {
        let window = options.window.clone().unwrap_or(0..u64::MAX);
        if window.is_empty() {
            return Err(invalid(format!(
                "the trace window {}:{} is empty: FROM must be below TO",
                window.start, window.end
            )));
        }
        if window.start > 0 && window.start >= timing.total {
            let (start, total) = (window.start, timing.total);
            return Err(invalid(format!(
                "the trace window starts at cycle {start}, but the run ends at cycle {total}"
            )));
        }
        let last_tick =
            writer::ticks(window.end.min(timing.total), options.real_time.then_some(profile.chip.clock_hz));
        if last_tick > i64::MAX as u64 {
            return Err(invalid(
                "the run is longer than Perfetto can show: choose an earlier trace window".into(),
            ));
        }
        let layout = TrackLayout::new(profile, timing, &options.tiles)?;
        Ok(Self { profile, timing, layout, window, lowered: BlockCache::new(profile) })
    }

    /// Folds loops to get within `usual` events, and whatever else it takes to get within `most`.
    fn choose_detail(&mut self, usual: u64, most: u64) -> DetailLevel {
        let mut choices = DetailLevel::fewer_trips()
            .map(|detail| (detail, usual))
            .chain(DetailLevel::fewer_steps(self.profile.steps.len() as u64).map(|detail| (detail, most)));
        let fits = choices.find(|&(detail, events)| self.draw(detail, &mut Budget(events)).is_ok());
        fits.map_or(DetailLevel::NONE, |(detail, _)| detail)
    }

    fn draw(&mut self, detail: DetailLevel, sink: &mut impl EventSink<'a>) -> io::Result<()> {
        let mut flows = 0;
        for tracks in self.layout.all_tracks() {
            let replica = tracks.replica;
            let canvas =
                Canvas::new(self.profile, self.timing, tracks, self.window.clone(), detail, sink, &mut flows);
            Walker::new(self.profile, self.timing, replica as usize, &mut self.lowered, canvas).run()?;
        }
        Ok(())
    }
}
