//! The layouts that suit a matmul's plan.
//!
//! A tile's *block* of a matrix is needed by several tiles: those that differ only along the axis that the
//! matrix lacks. So each block is cut into *pieces*, one on each of those tiles. Here `a` is split in two along
//! m and in two along k, and the multiply in three along n, so three tiles share each block of `a`:
//!
//! ```text
//!              k block 0    k block 1
//!            +------------+------------+
//!            |   tile 0   |   tile 6   |
//! m block 0  |   tile 1   |   tile 7   |
//!            |   tile 2   |   tile 8   |
//!            +------------+------------+
//!            |   tile 3   |   tile 9   |
//! m block 1  |   tile 4   |   tile 10  |
//!            |   tile 5   |   tile 11  |
//!            +------------+------------+
//! ```

use crate::geometry::{Layout, even_cuts};
use crate::program::{Matrix, Split, parts_of};

/// A matrix of a multiply, and the order in which it stores its three axes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StoredMatrix {
    pub matrix: Matrix,
    pub order: [usize; 3],
    /// The extents of the whole multiply, or of one step.
    pub extents: [u64; 4],
    pub split: Split,
    /// How many tiles share each block.
    pub(super) sharers: u64,
    /// Partials are a stack of so many matrices, each on its own run of the sharers.
    pub(super) depth: u64,
    /// The fewest elements that are worth a piece.
    pub(super) least_piece: u64,
}

/// How one axis of a matrix is cut.
struct CutAxis {
    /// Which axis of the multiply it is.
    axis: usize,
    pieces_per_block: u64,
    cuts: Vec<u64>,
    /// For each stretch between two cuts, the number of its block in its slice.
    blocks: Vec<u64>,
}

impl StoredMatrix {
    pub fn shape(&self) -> [usize; 3] {
        self.matrix.axes().map(|axis| self.extents[axis] as usize)
    }

    pub fn preferred_layout(&self) -> Layout {
        let (split, shared_axis) = (&self.split, self.matrix.shared_axis());
        let stored = self.order.map(|own| self.matrix.axes()[own]);
        // The tiles that share a block are used up from the outermost axis inwards.
        let most_pieces = split.block_elements(self.matrix) / self.least_piece;
        let mut sharers = (self.sharers / self.depth).min(most_pieces).max(1);
        let axes: [CutAxis; 3] = std::array::from_fn(|depth| {
            let inner_elements = stored[depth + 1..].iter().map(|&axis| split.block[axis]).product();
            let pieces = evenest_pieces(split.block[stored[depth]], inner_elements, sharers);
            sharers /= pieces;
            self.cut(stored[depth], pieces)
        });
        let [outer, middle, inner] = axes.each_ref().map(|axis| axis.cuts.clone());
        Layout::blocks(&[(0..=self.depth).collect(), outer, middle, inner], |cell| {
            let mut numbers = [0; 4];
            for (&stretch, CutAxis { axis, pieces_per_block, blocks, .. }) in cell[1..].iter().zip(&axes) {
                numbers[*axis] = blocks[stretch];
                numbers[shared_axis] =
                    numbers[shared_axis] * pieces_per_block + stretch as u64 % pieces_per_block;
            }
            numbers[shared_axis] += (cell[0] as u64 * self.sharers).div_ceil(self.depth);
            split.tile(numbers)
        })
    }

    fn cut(&self, axis: usize, pieces_per_block: u64) -> CutAxis {
        let (mut cuts, mut blocks) = (vec![0], Vec::new());
        for slice in parts_of(0..self.extents[axis], self.split.slice[axis]) {
            for (number, block) in (0..).zip(parts_of(slice, self.split.block[axis])) {
                cuts.extend(even_cuts(block, pieces_per_block).skip(1));
                blocks.resize(cuts.len() - 1, number);
            }
        }
        CutAxis { axis, pieces_per_block, cuts, blocks }
    }
}

/// Into how many pieces to cut an axis, leaving the rest of the `sharers` to the `inner` elements.
/// Outer cuts keep rows whole, so they win unless inner ones share the work clearly better.
fn evenest_pieces(extent: u64, inner: u64, sharers: u64) -> u64 {
    let largest = |pieces: u64| extent.div_ceil(pieces) * inner.div_ceil(sharers / pieces);
    let choices = || (1..=extent.min(sharers)).rev();
    let least = choices().map(largest).min().unwrap_or(0);
    choices().find(|&pieces| largest(pieces) <= least + least / 8).unwrap_or(1)
}
