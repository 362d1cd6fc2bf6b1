//! The ways to cut one side of a convolution into equal parts that are worth trying.

use std::cmp::Reverse;
use std::iter::successors;

use vertices::sliding::Windows;

use super::conv_plan::Side;
use crate::program::inputs_read;

/// The extents of the largest part, and how many parts there are.
pub(super) type Part = (Side, u64);

/// The distinct sizes, in whole grains, of a part of an axis, each with the number of parts, up to `most_parts`.
pub(super) fn part_sizes(extent: u64, grain: u64, most_parts: u64) -> impl Iterator<Item = (u64, u64)> {
    let grains = extent.div_ceil(grain);
    let smaller = move |&size: &u64| (size > 1).then(|| grains.div_ceil(grains.div_ceil(size - 1)));
    successors(Some(grains), smaller)
        .map(move |size| ((size * grain).min(extent), grains.div_ceil(size)))
        .take_while(move |&(_, parts)| parts <= most_parts)
}

/// A side of channels that a vertex takes in groups.
#[derive(Clone, Copy)]
pub(super) struct Channels<'a> {
    pub group: u64,
    /// A kernel's axes that do not slide count as more channels.
    pub windows: &'a Windows,
}

impl Channels<'_> {
    /// The channels once they are padded to whole groups, times the kernel's elements.
    pub fn padded(self, side: Side) -> u64 {
        let (channels, sliding) = self.channels_and_sliding(side);
        channels.next_multiple_of(self.group) * sliding
    }

    fn channels_and_sliding(self, side: Side) -> (u64, u64) {
        let extents = side.spatial().into_iter().zip(self.windows);
        extents.fold((side.first(), 1), |(channels, sliding), (extent, window)| match window {
            Some(_) => (channels, sliding * extent),
            None => (channels * extent, sliding),
        })
    }

    /// The fewest of the channels themselves that are worth a part.
    pub fn grain(self, side: Side) -> u64 {
        if self.channels_and_sliding(side).0 == side.first() { self.group } else { 1 }
    }

    /// The parts, fewest first, each of which is smaller once it is padded than the one before.
    pub fn parts(self, whole: Side, most_parts: u64) -> Vec<Part> {
        // As in poplin, a kernel that slides along the rows keeps its whole width.
        let width = if self.windows[2].is_some() { whole.0[3] } else { 1 };
        ever_smaller(all_parts(whole, [self.grain(whole), 1, 1, width], most_parts), |side| self.padded(side))
    }
}

/// The parts of the batch and the field, smallest first, for a kernel of these extents.
pub(super) fn field_parts(whole: Side, kernel: Side, windows: &Windows, most_parts: u64) -> Vec<Part> {
    let mut parts = all_parts(whole, [1; 4], most_parts);
    if windows.iter().all(Option::is_none) {
        parts = ever_smaller(parts, Side::count);
    } else {
        // A larger part can still win by a smaller halo, or by longer rows.
        let measures = |side: Side| {
            let inputs = side.first().saturating_mul(inputs_read(windows, &side.0[1..], &kernel.0[1..]));
            [side.count(), inputs, side.count() / side.0[3]]
        };
        parts.sort_by_cached_key(|&(side, count)| (count, measures(side)));
        let mut kept: Vec<[u64; 3]> = Vec::new();
        parts.retain(|&(side, _)| {
            let own = measures(side);
            let is_beaten =
                kept.iter().rev().any(|other| other.iter().zip(own).all(|(&other, own)| other <= own));
            kept.extend((!is_beaten).then_some(own));
            !is_beaten
        });
    }
    parts.sort_by_key(|(side, _)| side.count());
    parts
}

fn all_parts(whole: Side, grains: [u64; 4], most_parts: u64) -> Vec<Part> {
    let mut parts = vec![(whole, 1)];
    for axis in (0..4).filter(|&axis| whole.0[axis] > grains[axis]) {
        let cut = |(mut side, count): Part| {
            part_sizes(whole.0[axis], grains[axis], most_parts / count).map(move |(size, more)| {
                side.0[axis] = size;
                (side, count * more)
            })
        };
        parts = parts.into_iter().flat_map(cut).collect();
    }
    parts
}

/// Keeps the parts that are smaller than all with fewer tiles. At a tie the outer cuts win, which keep rows whole.
fn ever_smaller(mut parts: Vec<Part>, size: impl Fn(Side) -> u64) -> Vec<Part> {
    parts.sort_by_key(|&(side @ Side([_, depth, height, width]), count)| {
        (count, size(side), Reverse([width, height, depth]))
    });
    parts.dedup_by(|(later, _), (kept, _)| size(*later) >= size(*kept));
    parts
}
