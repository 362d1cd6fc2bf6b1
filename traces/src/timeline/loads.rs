//! How steps' cycles fall on the tiles. Steps that share a list of spans share the work.

use rustc_hash::FxHashMap;

use super::add_times;
use crate::profile::{Profile, Span};

/// One execution of a step, over the tiles that take part.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Load {
    pub active_tiles: u32,
    /// The lowest on a tie.
    pub slowest_tile: u32,
    pub slowest_cycles: u64,
    /// The sum over the tiles.
    pub tile_cycles: u128,
}

impl Load {
    pub fn new(spans: &[Span]) -> Self {
        let mut load = Self::default();
        for span in spans {
            let (tiles, cycles) = (span.tiles.len() as u32, span.cycles.total());
            load.active_tiles += tiles;
            load.tile_cycles += u128::from(tiles) * u128::from(cycles);
            if tiles > 0 && cycles > load.slowest_cycles {
                (load.slowest_tile, load.slowest_cycles) = (span.tiles.start, cycles);
            }
        }
        load
    }
}

/// Distinct lists of spans, each with how often it runs, in rising order.
type Mix = Vec<(usize, u64)>;

pub(crate) struct Loads<'a> {
    list_of_step: Vec<usize>,
    lists: Vec<(&'a [Span], Load)>,
    last_tiles: FxHashMap<Mix, u32>,
    /// At each tile, how much later it is than the tile before. All `None` between uses.
    rises: Vec<Option<i128>>,
}

impl<'a> Loads<'a> {
    pub fn new(profile: &'a Profile) -> Self {
        let mut lists = Vec::new();
        let mut known = FxHashMap::default();
        let list_of_step = profile.steps.iter().map(|step| {
            *known.entry((step.spans.as_ptr(), step.spans.len())).or_insert_with(|| {
                lists.push((&*step.spans, Load::new(&step.spans)));
                lists.len() - 1
            })
        });
        let list_of_step = list_of_step.collect();
        let rises = vec![None; profile.chip.tiles as usize + 1];
        Self { list_of_step, lists, last_tiles: FxHashMap::default(), rises }
    }

    pub fn of(&self, step: usize) -> Load {
        self.lists[self.list_of_step[step]].1
    }

    fn mix(&self, steps: impl Iterator<Item = (usize, u64)>) -> Mix {
        let mut mix: Mix = steps.map(|(step, times)| (self.list_of_step[step], times)).collect();
        mix.retain(|&(list, times)| times > 0 && self.lists[list].1.slowest_cycles > 0);
        merge_counts(&mut mix);
        mix
    }

    /// The last tile to finish these steps, each run so many times: the lowest on a tie.
    pub fn last_tile(&mut self, steps: impl Iterator<Item = (usize, u64)>) -> u32 {
        let mut mix = self.mix(steps);
        // A step that is the same on every tile, as a sync is, decides nothing.
        let tiles = self.rises.len() as u128 - 1;
        mix.retain(|&(list, _)| {
            self.lists[list].1.tile_cycles != tiles * u128::from(self.lists[list].1.slowest_cycles)
        });
        match mix[..] {
            [] => 0,
            [(list, _)] => self.lists[list].1.slowest_tile,
            _ => self.last_tiles.get(&mix).copied().unwrap_or_else(|| {
                let tile = self.sweep(&mix);
                self.last_tiles.insert(mix, tile);
                tile
            }),
        }
    }

    /// Looks only at the tiles where a span starts or ends.
    fn sweep(&mut self, mix: &Mix) -> u32 {
        let mut edges = Vec::new();
        for &(list, times) in mix {
            for span in self.lists[list].0 {
                let cycles = i128::from(span.cycles.total().saturating_mul(times));
                for (tile, rise) in [(span.tiles.start, cycles), (span.tiles.end, -cycles)] {
                    *self.rises[tile as usize].get_or_insert_with(|| {
                        edges.push(tile);
                        0
                    }) += rise;
                }
            }
        }
        edges.sort_unstable();
        let (mut arrival, mut latest, mut last_tile) = (0, 0, 0);
        for tile in edges {
            arrival += self.rises[tile as usize].take().unwrap_or(0);
            if arrival > latest {
                (latest, last_tile) = (arrival, tile);
            }
        }
        last_tile
    }

    /// What each tile spends on these steps, each run so many times.
    pub fn per_tile(&self, steps: impl Iterator<Item = (usize, u64)>) -> Vec<u64> {
        let mut rises = vec![0; self.rises.len()];
        for (list, times) in self.mix(steps) {
            for span in self.lists[list].0 {
                let cycles = i128::from(span.cycles.total().saturating_mul(times));
                rises[span.tiles.start as usize] += cycles;
                rises[span.tiles.end as usize] -= cycles;
            }
        }
        rises.pop();
        let sums = rises.into_iter().scan(0, |sum, rise| {
            *sum += rise;
            Some(u64::try_from(*sum).unwrap_or(u64::MAX))
        });
        sums.collect()
    }
}

/// Sorts by key, and adds up the counts of equal keys.
pub(super) fn merge_counts(counts: &mut Vec<(usize, u64)>) {
    counts.sort_unstable();
    counts.dedup_by(|next, kept| {
        let equal = next.0 == kept.0;
        if equal {
            add_times(&mut kept.1, next.1, 1);
        }
        equal
    });
}
