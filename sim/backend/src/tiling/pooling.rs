//! The tile-level work of pooling: a block of the result, and the blocks with halos that it is made from.

use std::ops::Range;

use vertices::window::Block;

use super::job::TileJob;
use crate::program::{Layouts, Pooling};
use crate::tensor::Tensor;

/// What one tile writes.
pub struct PoolingBlock {
    tile: u32,
    pub batch: Range<usize>,
    pub channels: Range<usize>,
    pub field: Block,
}

impl PoolingBlock {
    pub fn on(pooling: &Pooling, tile: u32) -> Self {
        let [batch, channels, field @ ..] = std::array::from_fn::<_, 5, _>(|axis| {
            let later: usize = pooling.cuts[axis + 1..].iter().map(|cuts| cuts.len() - 1).product();
            let cuts = &pooling.cuts[axis];
            let number = tile as usize / later % (cuts.len() - 1);
            cuts[number] as usize..cuts[number + 1] as usize
        });
        Self { tile, batch, channels, field }
    }

    /// The channels of all its batch.
    pub fn planes(&self) -> usize {
        self.batch.len() * self.channels.len()
    }

    /// The part of each operand that the tile needs, and the job that brings it. A region's walks are the
    /// row-major index in that part, and the operand.
    pub fn operands(&self, pooling: &Pooling, layouts: &Layouts) -> Vec<(Tensor, TileJob)> {
        let part = |(operand, field): (&Tensor, Block)| {
            let ranges = [self.batch.clone(), self.channels.clone()].into_iter().chain(field).enumerate();
            let part = ranges.fold(operand.clone(), |part, (axis, range)| {
                part.narrow(axis, range.start as u64..range.end as u64)
            });
            let job = TileJob::reading(self.tile, &part, part.pieces(&layouts[part.var]));
            (part, job)
        };
        pooling.operands.iter().zip(pooling.window.operands(&self.field)).map(part).collect()
    }
}
