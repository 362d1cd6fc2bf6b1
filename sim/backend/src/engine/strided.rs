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

    fn place(self, row: usize, column: usize) -> i64 {
        self.first + row as i64 * self.down + column as i64 * self.step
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
    let is_transposed = (source.down, target.step) == (1, 1) && source.step > 1;
    let squares = if is_transposed { (rows / SIDE * SIDE, len / SIDE * SIDE) } else { (0, 0) };
    match size {
        _ if squares.0 == 0 => {}
        1 => transpose_squares::<1>(squares, from, source, to, target),
        2 => transpose_squares::<2>(squares, from, source, to, target),
        _ => transpose_squares::<4>(squares, from, source, to, target),
    }
    for row in 0..rows {
        let done = if row < squares.0 { squares.1 } else { 0 };
        let [source, target] = [source, target].map(|grid| (grid.place(row, done), grid.step));
        if done < len {
            copy_row(size, len - done, from, source, to, target);
        }
    }
}

/// A transposition goes by squares of this side, so that it reads and writes whole cache lines.
pub(super) const SIDE: usize = 16;

/// The source's columns and the target's rows are contiguous, and the shape is whole squares.
fn transpose_squares<const SIZE: usize>(
    (rows, len): (usize, usize),
    from: &[u8],
    source: Grid,
    to: &mut [u8],
    target: Grid,
) {
    let (from, to) = (from.as_chunks::<SIZE>().0, to.as_chunks_mut::<SIZE>().0);
    let mut columns = [[[0; SIZE]; SIDE]; SIDE];
    for top in (0..rows).step_by(SIDE) {
        for left in (0..len).step_by(SIDE) {
            for (number, column) in columns.iter_mut().enumerate() {
                column.copy_from_slice(&from[source.place(top, left + number) as usize..][..SIDE]);
            }
            for row in 0..SIDE {
                let places = &mut to[target.place(top + row, left) as usize..][..SIDE];
                places.iter_mut().zip(&columns).for_each(|(place, column)| *place = column[row]);
            }
        }
    }
}

/// Fills `to`, whose rows have `len` elements, with the first columns of a matrix whose rows are `stride` apart.
pub(super) fn transpose(size: usize, from: &[u8], stride: usize, to: &mut [u8], len: usize) {
    let source = Grid { first: 0, down: 1, step: stride as i64 };
    copy_grid(size, (to.len() / size / len, len), from, source, to, Grid::dense(len));
}

#[cfg(test)]
mod tests {
    use super::transpose;

    #[test]
    fn a_transposition_has_its_whole_squares_and_both_edges() {
        let (rows, columns) = (37, 50);
        for size in [1, 2, 4] {
            let from = Vec::from_iter((0..rows * columns * size).map(|at| (at % 251) as u8));
            let mut to = vec![0; from.len()];
            transpose(size, &from, columns, &mut to, rows);
            for (at, element) in to.chunks(size).enumerate() {
                assert_eq!(element, &from[(at % rows * columns + at / rows) * size..][..size]);
            }
        }
    }
}
