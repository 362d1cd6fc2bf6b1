//! Finds each tile's peak, from the order in which variables and buffers come and go.
//!
//! Each event touches every tile. A function's calls repeat the same events, so the list is cut at each call,
//! and a stretch that comes again is followed only once.

use std::hash::{Hash, Hasher};

use rustc_hash::FxHashMap;

use crate::geometry::Layout;
use crate::interrupt;
use crate::price::TileBytes;

#[derive(PartialEq, Eq, Hash)]
pub(super) enum Event<'a> {
    /// A variable starts to take memory, or stops.
    Variable {
        layout: Same<'a, Layout>,
        element_bytes: u64,
        starts: bool,
    },
    /// A step holds these while it runs.
    Buffers(Same<'a, TileBytes>),
    Call,
}

/// A reference that is equal only to others to the same object.
pub(super) struct Same<'a, T>(pub &'a T);

impl<T> PartialEq for Same<'_, T> {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl<T> Eq for Same<'_, T> {}

impl<T> Hash for Same<'_, T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::ptr::hash(self.0, state);
    }
}

/// Stores are whole words, so no two variables share one.
pub(super) fn stored_bytes(elements: u64, element_bytes: u64) -> u64 {
    (elements * element_bytes).next_multiple_of(4)
}

/// The most that each tile holds, if it starts with `base`.
pub(super) fn peaks(base: &[u64], events: &[Event]) -> Vec<u64> {
    let stretches = || events.split(|event| *event == Event::Call);
    // Each stretch has how often it is still to come, and its effect while it is.
    let mut known = FxHashMap::<&[Event], (usize, Option<Vec<Change>>)>::default();
    stretches().for_each(|stretch| known.entry(stretch).or_default().0 += 1);
    let mut tiles = vec![Change::default(); base.len()];
    for stretch in stretches() {
        let (to_come, kept) = known.entry(stretch).or_default();
        let effect = kept.take().unwrap_or_else(|| effect_of(stretch, base.len()));
        for (tile, change) in tiles.iter_mut().zip(&effect) {
            tile.reach(change.peak);
            tile.net = tile.net.saturating_add(change.net);
        }
        *to_come -= 1;
        *kept = (*to_come > 0).then_some(effect);
    }
    base.iter().zip(tiles).map(|(base, tile)| base.saturating_add_signed(tile.peak)).collect()
}

/// What some events do to one tile's bytes: the most that they add, and what they leave added.
#[derive(Clone, Copy, Default)]
struct Change {
    peak: i64,
    net: i64,
}

impl Change {
    /// The tile holds this much more for a moment.
    fn reach(&mut self, bytes: i64) {
        self.peak = self.peak.max(self.net.saturating_add(bytes));
    }
}

fn effect_of(events: &[Event], tiles: usize) -> Vec<Change> {
    let mut changes = vec![Change::default(); tiles];
    for event in events {
        interrupt::check();
        match *event {
            Event::Variable { layout: Same(layout), element_bytes, starts } => {
                for share in layout.shares() {
                    let (tile, bytes) =
                        (&mut changes[share.tile as usize], stored_bytes(share.len, element_bytes) as i64);
                    tile.net = tile.net.saturating_add(if starts { bytes } else { -bytes });
                    tile.reach(0);
                }
            }
            Event::Buffers(Same(buffers)) => buffers
                .iter()
                .for_each(|(tile, bytes)| changes[tile].reach(bytes.try_into().unwrap_or(i64::MAX))),
            Event::Call => {}
        }
    }
    changes
}
