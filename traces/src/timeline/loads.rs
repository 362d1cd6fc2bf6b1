//! Works out how steps' cycles fall on the tiles. Equal steps share one list of spans, so each list is looked
//! at once, however many steps use it.

use rustc_hash::FxHashMap;

use super::saturating::add_times;
use crate::profile::{Profile, Span};

/// How one execution of a step falls on the tiles that take part.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StepLoad {
    pub active_tiles: u32,
    /// On a tie, this is the lowest tile.
    pub slowest_tile: u32,
    pub slowest_cycles: u64,
    /// The sum of the cycles of all tiles.
    pub tile_cycles: u128,
}

impl StepLoad {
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

/// Indices of distinct lists of spans, in rising order, each with how often it runs.
type SpanListCounts = Vec<(usize, u64)>;

pub(crate) struct TileLoads<'a> {
    list_of_step: Vec<usize>,
    lists: Vec<(&'a [Span], StepLoad)>,
    /// The results of `sweep` so far.
    last_tiles: FxHashMap<SpanListCounts, u32>,
    /// Scratch space for `sweep`: how much later each tile finishes than the tile before it. Every entry is
    /// `None` between calls, so that a call need not visit every tile.
    finish_time_deltas: Vec<Option<i128>>,
}

impl<'a> TileLoads<'a> {
    pub fn new(profile: &'a Profile) -> Self {
        let mut lists = Vec::new();
        let mut known = FxHashMap::default();
        let list_of_step = profile.steps.iter().map(|step| {
            *known.entry((step.spans.as_ptr(), step.spans.len())).or_insert_with(|| {
                lists.push((&*step.spans, StepLoad::new(&step.spans)));
                lists.len() - 1
            })
        });
        let list_of_step = list_of_step.collect();
        let finish_time_deltas = vec![None; profile.chip.tiles as usize + 1];
        Self { list_of_step, lists, last_tiles: FxHashMap::default(), finish_time_deltas }
    }

    pub fn of(&self, step: usize) -> StepLoad {
        self.lists[self.list_of_step[step]].1
    }

    fn count_lists(&self, steps: impl Iterator<Item = (usize, u64)>) -> SpanListCounts {
        let mut lists: SpanListCounts = steps.map(|(step, times)| (self.list_of_step[step], times)).collect();
        lists.retain(|&(list, times)| times > 0 && self.lists[list].1.slowest_cycles > 0);
        merge_counts(&mut lists);
        lists
    }

    /// The last tile to finish these steps, each run so many times: the lowest on a tie.
    pub fn last_tile(&mut self, steps: impl Iterator<Item = (usize, u64)>) -> u32 {
        let mut lists = self.count_lists(steps);
        // A step that is the same on every tile, as a sync is, decides nothing.
        let tiles = self.finish_time_deltas.len() as u128 - 1;
        lists.retain(|&(list, _)| {
            self.lists[list].1.tile_cycles != tiles * u128::from(self.lists[list].1.slowest_cycles)
        });
        match lists[..] {
            [] => 0,
            [(list, _)] => self.lists[list].1.slowest_tile,
            _ => self.last_tiles.get(&lists).copied().unwrap_or_else(|| {
                let tile = self.sweep(&lists);
                self.last_tiles.insert(lists, tile);
                tile
            }),
        }
    }

    /// Finds the last tile to finish. The finishing time changes only where a span starts or ends, so only
    /// those tiles are visited.
    fn sweep(&mut self, lists: &SpanListCounts) -> u32 {
        let mut edges = Vec::new();
        for &(list, times) in lists {
            for span in self.lists[list].0 {
                let cycles = i128::from(span.cycles.total().saturating_mul(times));
                for (tile, delta) in [(span.tiles.start, cycles), (span.tiles.end, -cycles)] {
                    *self.finish_time_deltas[tile as usize].get_or_insert_with(|| {
                        edges.push(tile);
                        0
                    }) += delta;
                }
            }
        }
        edges.sort_unstable();
        let (mut arrival, mut latest, mut last_tile) = (0, 0, 0);
        for tile in edges {
            arrival += self.finish_time_deltas[tile as usize].take().unwrap_or(0);
            if arrival > latest {
                (latest, last_tile) = (arrival, tile);
            }
        }
        last_tile
    }

    /// The cycles that each tile spends on these steps, each run so many times.
    pub fn per_tile(&self, steps: impl Iterator<Item = (usize, u64)>) -> Vec<u64> {
        let mut finish_time_deltas = vec![0; self.finish_time_deltas.len()];
        for (list, times) in self.count_lists(steps) {
            for span in self.lists[list].0 {
                let cycles = i128::from(span.cycles.total().saturating_mul(times));
                finish_time_deltas[span.tiles.start as usize] += cycles;
                finish_time_deltas[span.tiles.end as usize] -= cycles;
            }
        }
        finish_time_deltas.pop();
        let sums = finish_time_deltas.into_iter().scan(0, |sum, delta| {
            *sum += delta;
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
