//! The cost of one pass of a matmul: an exchange of its blocks, and then an AMP vertex on each tile.

use indexmap::IndexMap;
use vertices::cost::Work;

use super::compute_set::ComputeSet;
use super::exchange::Exchange;
use super::pricer::Pricer;
use crate::program::{Amp, Matrix};
use crate::tiling::{AmpWork, OperandBlock, TileProduct, fetch};

impl Pricer<'_> {
    pub(super) fn amp(&mut self, amp: &Amp) {
        let (AmpWork { blocks, products }, swapped) = (AmpWork::of(amp), amp.split.swapped);
        let mut exchange = Exchange::new(self.target);
        for OperandBlock { matrix, view, tiles } in &blocks {
            // As in PopLibs, even a tile's own block goes through the exchange, unless it has the whole operand.
            let has_all = |tile: u32| matches!(self.layouts[view.var].shares(), [only] if only.tile == tile);
            let receivers: Vec<u32> = tiles.iter().copied().filter(|&tile| !has_all(tile)).collect();
            let streams = *matrix == if swapped { Matrix::Right } else { Matrix::Left };
            exchange.deliver_block(&fetch(view, self.layouts), &receivers, streams);
            self.buffers.extend(receivers.iter().map(|&tile| (tile, view.bytes())));
        }
        self.add_exchange(exchange);

        let mut tiles_by_shape: IndexMap<[usize; 4], Vec<u32>> = IndexMap::new();
        for &TileProduct { tile, a, b } in &products {
            let (a, b) = (blocks[a].view.shape(), blocks[b].view.shape());
            let (batch, m, k, n) = (a[0], a[1], a[2], b[2]);
            tiles_by_shape
                .entry(if swapped { [batch, n, k, m] } else { [batch, m, k, n] })
                .or_default()
                .push(tile);
        }
        let (input, partials, mut set) = (amp.a.ty, amp.partials.ty, ComputeSet::default());
        for (shape, tiles) in tiles_by_shape {
            let [groups, m, k, n] = shape.map(|extent| extent as u64);
            let work = Work::Amp { input, partials, groups, m, k, n, accumulate: amp.accumulates() };
            self.place(&mut set, &work, tiles.into_iter().map(|tile| (tile, [])));
        }
        self.add_compute_set(&set);
    }
}
