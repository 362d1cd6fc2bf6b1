//! The cost of pooling: the exchange of blocks with their halos, any regrouping of channels, and the vertices.

use vertices::cost::{PoolVertex, Regions, Work};

use super::exchange::{Delivery, Exchange};
use super::pricer::Pricer;
use crate::program::Pooling;
use crate::tensor::Tensor;
use crate::tiling::PoolingBlock;

impl Pricer<'_> {
    pub(super) fn pooling(&mut self, pooling: &Pooling) {
        let (mut exchange, mut regrouped, mut blocks) = (Exchange::new(self.target), Vec::new(), Vec::new());
        for tile in self.layouts[pooling.out.var].shares().iter().map(|share| share.tile) {
            let (block, mut transposed) = (PoolingBlock::on(pooling, tile), Vec::new());
            for (part, job) in block.operands(pooling, self.layouts) {
                exchange.deliver(&job.messages, &[tile], Delivery::Overlapping);
                self.buffers.push((tile, part.bytes()));
                if needs_regrouping(&part) {
                    self.buffers.push((tile, job.inbox_bytes));
                    transposed.push(Regions::contiguous(part.elements()));
                }
            }
            regrouped.extend((!transposed.is_empty()).then_some((tile, transposed)));
            let extents = block.field.each_ref().map(|range| range.len() as u64);
            blocks.push((tile, [PoolVertex::regions(block.planes() as u64, extents)]));
        }
        self.add_exchange(exchange);
        self.add_vertices(&Work::Transpose(pooling.out.ty), regrouped);
        self.add_vertices(&Work::Pool(PoolVertex::new(&pooling.window, pooling.out.ty)), blocks);
    }
}

/// The vertex's vectors run across the channels, so those must lie side by side.
fn needs_regrouping(part: &Tensor) -> bool {
    let mut moving = part.storage_order().into_iter().filter(|&axis| part.shape()[axis] > 1);
    let planes = part.shape()[0] * part.shape()[1];
    part.elements() > 0 && planes > 1 && moving.next_back().is_some_and(|innermost| innermost > 1)
}
