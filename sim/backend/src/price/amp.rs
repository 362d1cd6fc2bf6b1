//! The cost of one step of a matmul: an exchange of its blocks, and then a vertex on each tile.

use indexmap::IndexMap;
use vertices::cost::Work;

use super::compute_set::ComputeSet;
use super::exchange::{Delivery, Exchange};
use super::pricer::Pricer;
use crate::program::Amp;
use crate::tiling::{AmpWork, OperandBlock, TileProduct, fetch};

impl Pricer<'_> {
    pub(super) fn amp(&mut self, amp: &Amp) {
        let (AmpWork { blocks, products }, swapped) = (AmpWork::of(amp), amp.split.swapped);
        let mut exchange = Exchange::new(self.target);
        for OperandBlock { matrix, view, tiles } in blocks.iter().filter(|block| amp.fetches(block.matrix)) {
            let (messages, streams) = (fetch(view, self.layouts), *matrix == amp.split.streamed());
            if streams && amp.kept.is_some() {
                exchange.deliver(&messages, tiles, Delivery::Exclusive);
            } else {
                self.multicast(&mut exchange, &messages, tiles);
            }
            if streams {
                exchange.share_lanes(&messages, tiles);
            }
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
        let mut set = ComputeSet::default();
        for (shape, tiles) in tiles_by_shape {
            let work = Work::ConvPartial { vertex: amp.vertex, extents: shape.map(|extent| extent as u64) };
            self.place(&mut set, &work, tiles.into_iter().map(|tile| (tile, [])));
        }
        self.add_compute_set(&set);
    }
}
