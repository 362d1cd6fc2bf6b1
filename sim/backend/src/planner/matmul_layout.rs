//! The layouts that suit the plan of a matmul or a convolution.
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
//!
//! A convolution's input is cut without halos, so a tile also fetches from the tiles of the blocks next to its own.

use std::ops::Range;

use vertices::sliding::ConvAxis;

use crate::geometry::{Layout, even_cuts};
use crate::program::{K, M, Matrix, Spatial, SpatialSplit, Split, parts_of};

/// A matrix of a multiply, and the order in which it stores its axes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct StoredMatrix {
    pub matrix: Matrix,
    pub order: Vec<usize>,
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

/// The blocks along one axis of a matrix.
struct BlockedAxis {
    /// The extent of a whole block, which a last step may not have.
    block: u64,
    /// Each block's range, and what it adds to the number of its tile.
    blocks: Vec<(Range<u64>, u64)>,
}

impl StoredMatrix {
    pub fn shape(&self) -> Vec<usize> {
        let mut shape = self.matrix.axes().map(|axis| self.extents[axis]).to_vec();
        if let Some(spatial @ Spatial { field, kernel, .. }) = self.split.spatial {
            let windows = spatial.windows();
            match self.matrix {
                Matrix::Left => {
                    shape.extend((0..3).map(|axis| windows[axis].map_or(kernel.whole[axis], |_| 1)));
                    shape.extend(
                        (0..3).map(|axis| windows[axis].map_or(field.whole[axis], |window| window.input)),
                    );
                }
                Matrix::Right => shape.extend(kernel.whole),
                Matrix::Product => shape.extend(field.whole),
            }
        }
        shape.into_iter().map(|extent| extent as usize).collect()
    }

    /// The same matrix before any of its axes are expanded.
    #[must_use]
    pub fn unexpanded(mut self) -> Self {
        self.split.spatial.iter_mut().for_each(|spatial| spatial.expanded = [false; 3]);
        self
    }

    pub fn preferred_layout(&self) -> Layout {
        let axes: Vec<BlockedAxis> = self.order.iter().map(|&own| self.blocked(own)).collect();
        let elements = |axes: &[BlockedAxis]| axes.iter().map(|axis| axis.block).product::<u64>();
        // The tiles that share a block are used up from the outermost axis inwards.
        let mut sharers = (self.sharers / self.depth).min(elements(&axes) / self.least_piece).max(1);
        let (mut cuts, mut pieces) = (vec![Vec::from_iter(0..=self.depth)], Vec::new());
        for (depth, axis) in axes.iter().enumerate() {
            let count = evenest_pieces(axis.block, elements(&axes[depth + 1..]), sharers);
            sharers /= count;
            pieces.push(count);
            let ends = axis.blocks.iter().flat_map(|(block, _)| even_cuts(block.clone(), count).skip(1));
            cuts.push([0].into_iter().chain(ends).collect());
        }
        let sharer_step = self.split.tile_steps()[self.matrix.shared_axis()];
        Layout::blocks(&cuts, |cell| {
            let (mut tile, mut sharer) = (0, 0);
            for ((&stretch, axis), &count) in cell[1..].iter().zip(&axes).zip(&pieces) {
                tile += axis.blocks[stretch / count as usize].1;
                sharer = sharer * count + stretch as u64 % count;
            }
            sharer += (cell[0] as u64 * self.sharers).div_ceil(self.depth);
            (tile + sharer * sharer_step) as u32
        })
    }

    /// The blocks along the matrix's own axis of this number.
    fn blocked(&self, own: usize) -> BlockedAxis {
        let (split, steps) = (&self.split, self.split.tile_steps());
        let Some(spatial) = split.spatial.filter(|_| own >= 3) else {
            let axis = self.matrix.axes()[own];
            let step = steps[axis] * split.spatial_parts()[axis];
            let slices = parts_of(0..self.extents[axis], split.slice[axis]);
            let blocks =
                slices.flat_map(|slice| parts_of(slice, split.block[axis]).zip((0..).step_by(step as usize)));
            return BlockedAxis { block: split.block[axis], blocks: blocks.collect() };
        };
        let axis = own % 3;
        let [field, kernel] = [(spatial.field, M), (spatial.kernel, K)].map(|(split, along)| {
            let SpatialSplit { whole, block } = split;
            let tiles = (0..).step_by((steps[along] * split.step(axis)) as usize);
            BlockedAxis {
                block: block[axis],
                blocks: parts_of(0..whole[axis], block[axis]).zip(tiles).collect(),
            }
        });
        match (self.matrix, own < 6, spatial.windows()[axis]) {
            (Matrix::Left, true, Some(_)) => BlockedAxis { block: 1, blocks: vec![(0..1, 0)] },
            (Matrix::Left, false, Some(window)) => without_halos(window, &field, &kernel),
            (Matrix::Left, false, None) | (Matrix::Product, ..) => field,
            _ => kernel,
        }
    }
}

/// An input's blocks along an axis on which the kernel slides. They follow the field's blocks, or the kernel's if
/// that reaches further, and each is shared out among the other's.
fn without_halos(window: ConvAxis, field: &BlockedAxis, kernel: &BlockedAxis) -> BlockedAxis {
    let by_field = window.reach(window.output, 1) >= window.reach(1, window.kernel);
    let (major, minor) = if by_field { (field, kernel) } else { (kernel, field) };
    // A block starts where the middle of its first window lies, so that its halo is on both sides.
    let start = |(block, _): &(Range<u64>, u64)| {
        let (output, element) =
            if by_field { (block.start, window.kernel / 2) } else { (window.output / 2, block.start) };
        window.covered(&(output..output + 1), &(element..element + 1)).start
    };
    let cuts: Vec<u64> =
        [0].into_iter().chain(major.blocks[1..].iter().map(start)).chain([window.input]).collect();
    let mut blocks = Vec::new();
    for (&[first, end], (_, tile)) in cuts.array_windows().zip(&major.blocks) {
        let cuts: Vec<u64> = even_cuts(first..end, minor.blocks.len() as u64).collect();
        let shares = cuts.array_windows().zip(&minor.blocks);
        blocks.extend(shares.map(|(&[first, end], (_, further))| (first..end, tile + further)));
    }
    BlockedAxis { block: blocks.iter().map(|(block, _)| block.end - block.start).fold(1, u64::max), blocks }
}

/// Into how many pieces to cut an axis, leaving the rest of the `sharers` to the `inner` elements.
/// Outer cuts keep rows whole, so they win unless inner ones share the work clearly better.
fn evenest_pieces(extent: u64, inner: u64, sharers: u64) -> u64 {
    let largest = |pieces: u64| extent.div_ceil(pieces) * inner.div_ceil(sharers / pieces);
    let choices = || (1..=extent.min(sharers)).rev();
    let least = choices().map(largest).min().unwrap_or(0);
    choices().find(|&pieces| largest(pieces) <= least + least / 8).unwrap_or(1)
}
