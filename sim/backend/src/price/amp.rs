//! The cost of one step of a matmul or a convolution: an exchange of its blocks, and then a vertex on each tile.

use indexmap::IndexMap;
use vertices::cost::{ConvBlock, Work};

use super::compute_set::ComputeSet;
use super::exchange::{Delivery, Exchange};
use super::pricer::Pricer;
use crate::program::Amp;
use crate::tiling::{AmpWork, OperandBlock, fetch};

impl Pricer<'_> {
    pub(super) fn amp(&mut self, amp: &Amp) {
        let work = AmpWork::of(amp);
        let mut exchange = Exchange::new(self.target);
        for OperandBlock { matrix, view, tiles } in
            work.blocks.iter().filter(|block| amp.fetches(block.matrix))
        {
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

        let windows = amp.split.spatial.map_or([None; 3], |spatial| spatial.windows());
        let mut tiles_by_shape: IndexMap<ConvBlock, Vec<u32>> = IndexMap::new();
        for &product in &work.products {
            tiles_by_shape.entry(work.extents(&amp.split, product)).or_default().push(product.tile);
        }
        let mut set = ComputeSet::default();
        for (block, tiles) in tiles_by_shape {
            let work = Work::convolving(amp.vertex, &windows, &block);
            self.place(&mut set, &work, tiles.into_iter().map(|tile| (tile, [])));
        }
        self.add_compute_set(&set);
    }
}
