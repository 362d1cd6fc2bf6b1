//! The cost of a user's own vertices, and of the exchanges that their operands cause.

use rustc_hash::{FxHashMap, FxHashSet};
use vertices::cost::Work;

use super::compute_set::ComputeSet;
use super::exchange::{Delivery, Exchange};
use super::pricer::Pricer;
use super::tile_bytes::combined_by_tile;
use crate::geometry::HOST;
use crate::program::UserWork;
use crate::tensor::Tensor;
use crate::tiling::{Message, TileJob};

impl Pricer<'_> {
    /// `vertices` are in order of tile.
    pub(super) fn user(&mut self, vertices: &[UserWork]) {
        let mut exchange = Exchange::new(self.target);
        for (messages, tiles) in self.operands(vertices, |vertex| &vertex.reads) {
            exchange.deliver(&messages, &tiles, Delivery::Overlapping);
        }
        self.add_exchange(exchange);

        let mut set = ComputeSet::default();
        let costs = |own: &[UserWork]| own.iter().map(|vertex| vertex.cost.clone()).collect::<Vec<_>>();
        let mut all = vertices.chunk_by(|a, b| a.tile == b.tile).peekable();
        while let Some(first) = all.next() {
            let (work, mut tiles) = (costs(first), vec![(first[0].tile, [])]);
            while let Some(same) = all.next_if(|next| costs(next) == work) {
                tiles.push((same[0].tile, []));
            }
            self.place(&mut set, &Work::User(work), tiles);
        }
        self.add_compute_set(&set);

        let mut exchange = Exchange::new(self.target);
        for (messages, tiles) in self.operands(vertices, |vertex| &vertex.writes) {
            for (message, &from) in
                messages.iter().flat_map(|message| tiles.iter().map(move |tile| (message, tile)))
            {
                exchange.deliver(
                    &[Message { from, ..message.clone() }],
                    &[message.from],
                    Delivery::Exclusive,
                );
            }
        }
        self.add_exchange(exchange);
    }

    /// Each distinct part of a variable that tiles' vertices touch, as messages from its holders, with those
    /// tiles. Reserves their buffers for what is not theirs already.
    fn operands(
        &mut self,
        vertices: &[UserWork],
        views_of: fn(&UserWork) -> &Vec<Tensor>,
    ) -> Vec<(Vec<Message>, Vec<u32>)> {
        let mut known: FxHashMap<Vec<&Tensor>, usize> = FxHashMap::default();
        let mut parts: Vec<(Vec<Message>, Vec<u32>)> = Vec::new();
        for own in vertices.chunk_by(|a, b| a.tile == b.tile) {
            let mut seen = FxHashSet::default();
            let mut views: Vec<&Tensor> =
                own.iter().flat_map(views_of).filter(|view| seen.insert(*view)).collect();
            views.sort_by_key(|view| view.var);
            for same in views.chunk_by(|a, b| a.var == b.var) {
                let part = *known.entry(same.to_vec()).or_insert_with(|| {
                    let pieces = same.iter().flat_map(|view| view.pieces(&self.layouts[view.var]));
                    // It is planned for a receiver that holds none of it.
                    parts.push((TileJob::reading(HOST, same[0], pieces).messages, Vec::new()));
                    parts.len() - 1
                });
                parts[part].1.push(own[0].tile);
            }
        }
        for (messages, tiles) in &parts {
            let held = combined_by_tile(
                messages.iter().map(|message| (message.from, message.bytes())).collect(),
                |a, b| a + b,
            );
            let total: u64 = held.iter().map(|own| own.1).sum();
            let own =
                |tile: u32| held.binary_search_by_key(&tile, |own| own.0).map_or(0, |found| held[found].1);
            self.buffers.extend(tiles.iter().map(|&tile| (tile, total - own(tile))));
        }
        parts
    }
}
