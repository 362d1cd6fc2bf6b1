//! A count of bytes on each of some tiles.

use std::ops::Range;

/// Neighbours with one count share an entry, so most steps take a few words however many tiles they use.
#[derive(Debug, Default)]
pub struct TileBytes(Vec<(Range<u32>, u64)>);

impl TileBytes {
    /// Adds up each tile's entries, which may come in any order.
    pub fn summed(entries: Vec<(u32, u64)>) -> Self {
        Self(neighbours_joined(combined_by_tile(entries, u64::saturating_add)))
    }

    /// Keeps only each tile's first entry.
    pub fn first_of_each(entries: Vec<(u32, u64)>) -> Self {
        Self(neighbours_joined(combined_by_tile(entries, |first, _| first)))
    }

    pub fn iter(&self) -> impl Iterator<Item = (usize, u64)> {
        self.0.iter().flat_map(|(tiles, bytes)| tiles.clone().map(|tile| (tile as usize, *bytes)))
    }

    pub fn on(&self, tile: u32) -> u64 {
        let candidate = self.0.get(self.0.partition_point(|(tiles, _)| tiles.end <= tile));
        candidate.filter(|(tiles, _)| tiles.contains(&tile)).map_or(0, |&(_, bytes)| bytes)
    }

    /// The tile after its last.
    pub fn end(&self) -> u32 {
        self.0.last().map_or(0, |(tiles, _)| tiles.end)
    }

    pub fn add_to(&self, totals: &mut [u64]) {
        self.iter().for_each(|(tile, bytes)| totals[tile] = totals[tile].saturating_add(bytes));
    }

    pub fn host_bytes(&self) -> usize {
        size_of_val(&self.0[..])
    }
}

/// One entry for each tile, in order of tile.
pub(super) fn combined_by_tile<T: Copy>(
    mut entries: Vec<(u32, T)>,
    combine: impl Fn(T, T) -> T,
) -> Vec<(u32, T)> {
    entries.sort_by_key(|&(tile, _)| tile);
    entries.dedup_by(|(tile, value), (kept_tile, kept)| {
        if tile == kept_tile {
            *kept = combine(*kept, *value);
        }
        tile == kept_tile
    });
    entries
}

/// Joins neighbouring tiles that have one value. The entries are in order of tile.
pub(super) fn neighbours_joined<T: PartialEq>(
    entries: impl IntoIterator<Item = (u32, T)>,
) -> Vec<(Range<u32>, T)> {
    let mut joined: Vec<(Range<u32>, T)> = Vec::new();
    for (tile, value) in entries {
        match joined.last_mut() {
            Some((tiles, same)) if tiles.end == tile && *same == value => tiles.end += 1,
            _ => joined.push((tile..tile + 1, value)),
        }
    }
    joined
}
