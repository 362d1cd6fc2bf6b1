//! Moving elements between strided places.

use crate::geometry::Nest;

/// Copies the elements that a nest's first walk gives in `from` to where its second puts them in `to`.
pub(super) fn transfer(nest: &Nest, size: usize, from: &[u8], to: &mut [u8]) {
    nest.for_each_pair(|count, source, target| copy_row(size, count, from, source, to, target));
}

/// Each place is a first element and a step.
#[inline]
pub(super) fn copy_row(
    size: usize,
    count: usize,
    from: &[u8],
    source: (i64, i64),
    to: &mut [u8],
    target: (i64, i64),
) {
    if (source.1, target.1) == (1, 1) {
        let len = count * size;
        return to[target.0 as usize * size..][..len]
            .copy_from_slice(&from[source.0 as usize * size..][..len]);
    }
    match size {
        1 => copy_elements::<1>(count, from, source, to, target),
        2 => copy_elements::<2>(count, from, source, to, target),
        _ => copy_elements::<4>(count, from, source, to, target),
    }
}

fn copy_elements<const SIZE: usize>(
    count: usize,
    from: &[u8],
    source: (i64, i64),
    to: &mut [u8],
    target: (i64, i64),
) {
    let (from, to) = (from.as_chunks::<SIZE>().0, to.as_chunks_mut::<SIZE>().0);
    if (source.1, target.1) == (0, 1) {
        return to[target.0 as usize..][..count].fill(from[source.0 as usize]);
    }
    for element in 0..count as i64 {
        to[(target.0 + element * target.1) as usize] = from[(source.0 + element * source.1) as usize];
    }
}

/// Where some rows of elements lie: the first element, and the steps from row to row and along one.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Grid {
    pub first: i64,
    pub down: i64,
    pub step: i64,
}

impl Grid {
    pub fn dense(len: usize) -> Self {
        Self { first: 0, down: len as i64, step: 1 }
    }

    /// Whether so many rows of this length lie end to end.
    pub fn is_dense(self, (rows, len): (usize, usize)) -> bool {
        self.step == 1 && (rows == 1 || self.down == len as i64)
    }
}

#[inline]
pub(super) fn copy_grid(
    size: usize,
    (rows, len): (usize, usize),
    from: &[u8],
    source: Grid,
    to: &mut [u8],
    target: Grid,
) {
    for row in 0..rows as i64 {
        let [source, target] = [source, target].map(|grid| (grid.first + row * grid.down, grid.step));
        copy_row(size, len, from, source, to, target);
    }
}

/// Fills `to`, whose rows have `len` elements, with the first columns of a matrix whose rows are `stride` apart.
pub(super) fn transpose(size: usize, from: &[u8], stride: usize, to: &mut [u8], len: usize) {
    // The cache lines of so many rows are used up before the next are read.
    const SIDE: usize = 16;
    for left in (0..len).step_by(SIDE) {
        let source = Grid { first: (left * stride) as i64, down: 1, step: stride as i64 };
        let shape = (to.len() / size / len, SIDE.min(len - left));
        copy_grid(size, shape, from, source, to, Grid { first: left as i64, ..Grid::dense(len) });
    }
}
