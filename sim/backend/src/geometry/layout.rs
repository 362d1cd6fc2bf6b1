//! Which tile holds each element of a variable, and where in that tile's share.

use std::hash::{BuildHasher, Hash, Hasher};
use std::ops::Range;

use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

use super::nest::Nest;

/// Memories off the chip stand in for a tile.
pub const HOST: u32 = u32::MAX;
pub const REMOTE: u32 = u32::MAX - 1;

/// The variable as a row-major array, cut along each axis into cells that each lie on one tile.
#[derive(Debug, PartialEq, Eq)]
pub struct Layout {
    /// A hash of the rest, made once, since layouts are long and are parts of the keys of caches.
    digest: u64,
    /// For each axis, its boundaries from 0 to its extent.
    cuts: Vec<Vec<u64>>,
    cells: Vec<Cell>,
    shares: Vec<Share>,
}

impl Hash for Layout {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.digest);
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Cell {
    tile: u32,
    /// Where the cell starts in its tile's share.
    offset: u64,
}

/// All that one tile holds of a variable. On the host, the shares lie end to end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Share {
    pub tile: u32,
    pub start: u64,
    pub len: u64,
}

impl Share {
    pub fn bytes(&self, element_size: usize) -> Range<usize> {
        self.start as usize * element_size..(self.start + self.len) as usize * element_size
    }
}

/// The boundaries of `parts` nearly equal parts of a range.
pub fn even_cuts(range: Range<u64>, parts: u64) -> impl Iterator<Item = u64> {
    let len = u128::from(range.end - range.start);
    (0..=parts).map(move |part| range.start + (len * u128::from(part) / u128::from(parts)) as u64)
}

impl Layout {
    pub fn on_tile(len: u64, tile: u32) -> Self {
        Self::runs([(tile, len)])
    }

    /// Consecutive runs of elements, each given by its tile and length.
    pub fn runs(runs: impl IntoIterator<Item = (u32, u64)>) -> Self {
        let (mut cuts, mut tiles) = (vec![0], Vec::new());
        let mut end = 0;
        for (tile, len) in runs.into_iter().filter(|&(_, len)| len > 0) {
            end += len;
            if tiles.last() == Some(&tile) {
                cuts.pop();
            } else {
                tiles.push(tile);
            }
            cuts.push(end);
        }
        Self::from_cells(vec![cuts], &tiles)
    }

    /// A grid of blocks. `tile_of` is given a block's number along each axis. Blocks may be empty.
    pub fn blocks(cuts: &[Vec<u64>], tile_of: impl Fn(&[usize]) -> u32) -> Self {
        let filled: Vec<Vec<usize>> = cuts
            .iter()
            .map(|axis| (0..axis.len() - 1).filter(|&i| axis[i] < axis[i + 1]).collect())
            .collect();
        let mut block = vec![0; cuts.len()];
        let tiles: Vec<u32> = (0..filled.iter().map(Vec::len).product())
            .map(|mut cell: usize| {
                for (number, axis) in block.iter_mut().zip(&filled).rev() {
                    *number = axis[cell % axis.len()];
                    cell /= axis.len();
                }
                tile_of(&block)
            })
            .collect();
        if tiles.is_empty() {
            return Self::runs([]);
        }
        // An uncut axis merges into the one before it, so that equal mappings compare equal.
        let mut merged: Vec<Vec<u64>> = vec![vec![0, 1]];
        for mut axis in cuts.iter().cloned() {
            axis.dedup();
            let last = merged.len() - 1;
            match axis[..] {
                [_, extent] => merged[last].iter_mut().for_each(|cut| *cut *= extent),
                _ if merged[last] == [0, 1] => merged[last] = axis,
                _ => merged.push(axis),
            }
        }
        Self::from_cells(merged, &tiles)
    }

    /// The layout of `count` such variables end to end, each of which is mapped as this one is.
    pub fn stacked(&self, count: u64) -> Self {
        let tiles = Vec::from_iter(self.cells.iter().map(|cell| cell.tile));
        Self::from_cells([&[vec![0, count]], &self.cuts[..]].concat(), &tiles)
    }

    /// The same cells, each so many tiles further round a chip of `tiles`.
    pub fn rotated(&self, by: u32, tiles: u32) -> Self {
        let moved = Vec::from_iter(self.cells.iter().map(|cell| (cell.tile + by) % tiles));
        Self::from_cells(self.cuts.clone(), &moved)
    }

    fn from_cells(cuts: Vec<Vec<u64>>, tiles: &[u32]) -> Self {
        let digest = FxBuildHasher.hash_one((&cuts, tiles));
        let mut layout = Self { digest, cuts, cells: Vec::with_capacity(tiles.len()), shares: Vec::new() };
        let descents = tiles.windows(2).filter(|pair| pair[0] >= pair[1]).count();
        let distinct = descents == 0 || (descents == 1 && tiles[tiles.len() - 1] < tiles[0]);
        let mut share_of: FxHashMap<u32, usize> = FxHashMap::default();
        for (cell, &tile) in tiles.iter().enumerate() {
            let len: u64 = layout.cell_ranges(cell).map(|range| range.end - range.start).product();
            let fresh = layout.shares.len();
            let share = if distinct { fresh } else { *share_of.entry(tile).or_insert(fresh) };
            if share == fresh {
                layout.shares.push(Share { tile, start: 0, len: 0 });
            }
            layout.cells.push(Cell { tile, offset: layout.shares[share].len });
            layout.shares[share].len += len;
        }
        let mut start = 0;
        for share in &mut layout.shares {
            share.start = start;
            start += share.len;
        }
        layout.shares.shrink_to_fit();
        layout.shares.sort_by_key(|share| share.tile);
        layout
    }

    /// A cell's range along each axis, from the last.
    fn cell_ranges(&self, mut cell: usize) -> impl Iterator<Item = Range<u64>> {
        self.cuts.iter().rev().map(move |axis| {
            let count = axis.len() - 1;
            let number = cell % count;
            cell /= count;
            axis[number]..axis[number + 1]
        })
    }

    pub fn elements(&self) -> u64 {
        self.cuts.iter().map(|axis| axis[axis.len() - 1]).product()
    }

    /// Roughly the host memory that it takes.
    pub fn host_bytes(&self) -> usize {
        size_of_val(&self.cells[..]) + size_of_val(&self.shares[..])
    }

    /// The shares are in order of tile.
    pub fn shares(&self) -> &[Share] {
        &self.shares
    }

    pub fn share_on(&self, tile: u32) -> Option<&Share> {
        let guess = self.shares.get(tile.wrapping_sub(self.shares.first()?.tile) as usize);
        guess.filter(|share| share.tile == tile).or_else(|| {
            self.shares.binary_search_by_key(&tile, |share| share.tile).ok().map(|found| &self.shares[found])
        })
    }

    /// `HOST` or `REMOTE`, for a variable that is off the chip.
    pub fn off_chip(&self) -> Option<u32> {
        self.shares.first().map(|share| share.tile).filter(|&tile| tile >= REMOTE)
    }

    /// Whether the shares, end to end, are the elements in row-major order.
    pub fn is_in_order(&self) -> bool {
        self.cuts.len() == 1 && self.cells.len() == self.shares.len()
    }

    /// Turns a walk over the variable's elements into walks within tiles' shares.
    pub fn locate(&self, nest: Nest, walk: usize, emit: &mut dyn FnMut(u32, Nest)) {
        if let [cuts] = &self.cuts[..] {
            return nest.cut(walk, cuts, &mut |cell, mut part| {
                part.walk_mut(walk)[0] += self.cells[cell].offset as i64 - cuts[cell] as i64;
                emit(self.cells[cell].tile, part);
            });
        }
        let extents: SmallVec<[i64; 4]> = self.cuts.iter().map(|axis| axis[axis.len() - 1] as i64).collect();
        nest.unravel(walk, &extents, &mut |part| self.descend(part, walk, 0, 0, emit));
    }

    /// The nest's last walks are its coordinates. Cuts them one axis at a time.
    fn descend(
        &self,
        mut nest: Nest,
        walk: usize,
        axis: usize,
        cell: usize,
        emit: &mut dyn FnMut(u32, Nest),
    ) {
        if let Some(cuts) = self.cuts.get(axis) {
            let coordinate = nest.walks() - self.cuts.len() + axis;
            return nest.cut(coordinate, cuts, &mut |number, part| {
                self.descend(part, walk, axis + 1, cell * (cuts.len() - 1) + number, emit);
            });
        }
        let mut strides: SmallVec<[i64; 4]> = SmallVec::from_elem(0, self.cuts.len());
        let (mut stride, mut offset) = (1, self.cells[cell].offset as i64);
        for (own, range) in strides.iter_mut().rev().zip(self.cell_ranges(cell)) {
            *own = stride;
            offset -= range.start as i64 * stride;
            stride *= (range.end - range.start) as i64;
        }
        nest.fold(walk, offset, &strides);
        emit(self.cells[cell].tile, nest);
    }
}
