//! The tile-level work of one step of a matrix multiply or a convolution.

use std::iter::repeat_n;
use std::ops::Range;

use vertices::cost::ConvBlock;

use crate::program::{Amp, BATCH, K, M, Matrix, N, Spatial, SpatialBlock, Split, parts_of};
use crate::tensor::Tensor;

pub struct AmpWork {
    pub blocks: Vec<OperandBlock>,
    /// They are in order of tile.
    pub products: Vec<TileProduct>,
}

/// A block of an operand, with the tiles that need it.
pub struct OperandBlock {
    pub matrix: Matrix,
    pub view: Tensor,
    pub tiles: Vec<u32>,
}

/// A tile, and the numbers of the two blocks that it multiplies.
#[derive(Clone, Copy)]
pub struct TileProduct {
    pub tile: u32,
    pub a: usize,
    pub b: usize,
    /// The numbers of its blocks along m and k, which also say where its field and its kernel lie.
    pub field: u64,
    pub kernel: u64,
}

impl AmpWork {
    pub fn of(amp: &Amp) -> Self {
        let (extents, split) = (amp.extents(), &amp.split);
        let (repeats, steps) = (split.spatial_parts(), split.tile_steps());
        let blocks_along = |axis: usize| {
            let parts = parts_of(0..extents[axis], split.block[axis]);
            (0..).zip(parts.flat_map(move |part| repeat_n(part, repeats[axis] as usize)))
        };
        let (mut blocks, mut products) = (Vec::new(), Vec::new());
        for (batch_number, batch) in blocks_along(BATCH) {
            for (kernel, k) in blocks_along(K) {
                let mut add = |matrix: Matrix, whole: &Tensor, (field, m): (u64, Range<u64>), n| {
                    let mut view = matrix.within(whole, &[batch.clone(), m, k.clone(), n]);
                    if let Some(spatial) = &split.spatial {
                        view = within_spatial(spatial, matrix, view, field, kernel);
                    }
                    blocks.push(OperandBlock { matrix, view, tiles: Vec::new() });
                    blocks.len() - 1
                };
                let left: Vec<usize> = blocks_along(M).map(|m| add(Matrix::Left, &amp.a, m, 0..0)).collect();
                let right: Vec<usize> =
                    blocks_along(N).map(|(_, n)| add(Matrix::Right, &amp.b, (0, 0..0), n)).collect();
                for (field, &a) in (0..).zip(&left) {
                    for (n_number, &b) in (0..).zip(&right) {
                        let numbers = [batch_number, field, kernel, n_number];
                        let tile =
                            numbers.iter().zip(steps).map(|(number, step)| number * step).sum::<u64>() as u32;
                        blocks[a].tiles.push(tile);
                        blocks[b].tiles.push(tile);
                        products.push(TileProduct { tile, a, b, field, kernel });
                    }
                }
            }
        }
        products.sort_by_key(|product| product.tile);
        Self { blocks, products }
    }

    /// A tile's block as its vertex sees it, with the weights' other axis as the output channels.
    pub fn extents(&self, split: &Split, product: TileProduct) -> ConvBlock {
        let (a, b) = (self.blocks[product.a].view.shape(), self.blocks[product.b].view.shape());
        let side = |first: usize, rest: Option<SpatialBlock>| {
            let [depth, height, width] =
                rest.map_or([1; 3], |rest| rest.map(|range| range.end - range.start));
            [first as u64, depth, height, width]
        };
        let rows = side(a[1], split.spatial.as_ref().map(|spatial| spatial.field.block_at(product.field)));
        let depth = side(a[2], split.spatial.as_ref().map(|spatial| spatial.kernel.block_at(product.kernel)));
        let columns = side(b[2], None);
        let (field, columns) = if split.swapped { (columns, rows) } else { (rows, columns) };
        ConvBlock { groups: a[0] as u64, field, depth, output_channels: columns.iter().product() }
    }
}

/// An operand's part along a convolution's spatial axes, for the blocks of these numbers. The input has its halo.
fn within_spatial(spatial: &Spatial, matrix: Matrix, view: Tensor, field: u64, kernel: u64) -> Tensor {
    let kernel = spatial.kernel.block_at(kernel);
    let ranges = match matrix {
        Matrix::Left => &spatial.input_block(&kernel, &spatial.field.block_at(field))[..],
        _ => &kernel[..],
    };
    (3..).zip(ranges).fold(view, |view, (axis, range)| view.narrow(axis, range.clone()))
}
