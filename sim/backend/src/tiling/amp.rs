//! The tile-level work of one step of a matrix multiply.

use std::ops::Range;

use crate::program::{Amp, BATCH, K, M, Matrix, N, parts_of};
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
}

impl AmpWork {
    pub fn of(amp: &Amp) -> Self {
        let (extents, split) = (amp.extents(), &amp.split);
        let blocks_along = |axis: usize| (0..).zip(parts_of(0..extents[axis], split.block[axis]));
        let (mut blocks, mut products) = (Vec::new(), Vec::new());
        for (batch_number, batch) in blocks_along(BATCH) {
            for (k_number, k) in blocks_along(K) {
                let mut add = |matrix: Matrix, whole: &Tensor, m: Range<u64>, n: Range<u64>| {
                    let view = matrix.within(whole, &[batch.clone(), m, k.clone(), n]);
                    blocks.push(OperandBlock { matrix, view, tiles: Vec::new() });
                    blocks.len() - 1
                };
                let left: Vec<usize> =
                    blocks_along(M).map(|(_, m)| add(Matrix::Left, &amp.a, m, 0..0)).collect();
                let right: Vec<usize> =
                    blocks_along(N).map(|(_, n)| add(Matrix::Right, &amp.b, 0..0, n)).collect();
                for (m_number, &a) in (0..).zip(&left) {
                    for (n_number, &b) in (0..).zip(&right) {
                        let tile = split.tile([batch_number, m_number, k_number, n_number]);
                        blocks[a].tiles.push(tile);
                        blocks[b].tiles.push(tile);
                        products.push(TileProduct { tile, a, b });
                    }
                }
            }
        }
        products.sort_by_key(|product| product.tile);
        Self { blocks, products }
    }
}
