//! The layouts that suit a matmul's plan.
//!
//! A tile's *block* of a matrix is needed by several tiles: those that differ only along the axis that the
//! matrix lacks. So each block is cut into *pieces*, one on each of those tiles. Here `a` is split in two along
//! m and in two along k, and the multiply in three along n, so three tiles share each block of `a`:
//!
//! ```text
//!              k block 0    k block 1
//!            +------------+------------+
//!            |   tile 0   |   tile 3   |
//! m block 0  |   tile 1   |   tile 4   |
//!            |   tile 2   |   tile 5   |
//!            +------------+------------+
//!            |   tile 6   |   tile 9   |
//! m block 1  |   tile 7   |   tile 10  |
//!            |   tile 8   |   tile 11  |
//!            +------------+------------+
//! ```

use crate::geometry::{Layout, even_cuts};
use crate::program::{BATCH, K, M, Matrix, N, Split, parts_of};

/// A matrix of a multiply, and the order in which it stores its three axes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StoredMatrix {
    pub matrix: Matrix,
    pub order: [usize; 3],
    /// The extents of the whole multiply.
    pub extents: [u64; 4],
    pub split: Split,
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
    pub fn preferred_layout(&self) -> Layout {
        let (split, shared_axis) = (&self.split, self.matrix.shared_axis());
        let stored = self.order.map(|own| self.matrix.axes()[own]);
        // The tiles that share a block are used up from the outermost axis inwards.
        let mut sharers = split.tiles()[shared_axis];
        let axes: [CutAxis; 3] = std::array::from_fn(|depth| {
            let inner_elements = stored[depth + 1..].iter().map(|&axis| split.block[axis]).product();
            let pieces = evenest_pieces(split.block[stored[depth]], inner_elements, sharers);
            sharers /= pieces;
            self.cut(stored[depth], pieces)
        });
        Layout::blocks(&axes.each_ref().map(|axis| axis.cuts.clone()), |cell| {
            let mut numbers = [0; 4];
            for (&stretch, CutAxis { axis, pieces_per_block, blocks, .. }) in cell.iter().zip(&axes) {
                numbers[*axis] = blocks[stretch];
                numbers[shared_axis] =
                    numbers[shared_axis] * pieces_per_block + stretch as u64 % pieces_per_block;
            }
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

/// The layout of a slice's partials, `[tiles along k, batch, m, n]`. Each block lies on the tile that makes it.
pub fn partials_layout(extents: [u64; 4], split: &Split) -> Layout {
    let cuts_along = |axis: usize| {
        let ends = parts_of(0..extents[axis], split.block[axis]).map(|block| block.end);
        [0].into_iter().chain(ends).collect()
    };
    let cuts = [(0..=split.tiles()[K]).collect(), cuts_along(BATCH), cuts_along(M), cuts_along(N)];
    Layout::blocks(&cuts, |cell| {
        let [k, batch, m, n] = std::array::from_fn(|axis| cell[axis] as u64);
        split.tile([batch, m, k, n])
    })
}
