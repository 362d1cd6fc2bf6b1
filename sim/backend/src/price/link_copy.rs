//! The cost of copies between the IPUs of a replica, which hold up all of them.

use std::collections::BTreeMap;

use isa::Crossing;
use traces::profile::{Barrier, Phase, Transfer};

use super::pricer::Pricer;
use super::step_price::Cause;
use super::tile_bytes::TileBytes;
use crate::program::LinkCopy;

impl Pricer<'_> {
    pub(super) fn link_copies(&mut self, copies: &[LinkCopy], ipus: u32) {
        let mut between = BTreeMap::<(u32, u32), u64>::new();
        let mut code = BTreeMap::<u32, Vec<(u32, u64)>>::new();
        // What each tile sends, and apart from that what it receives, by its IPU.
        let mut moved = BTreeMap::<(u32, bool), Vec<(u32, u64)>>::new();
        for LinkCopy { copy, from, to } in copies {
            let sum = between.entry((*from, *to)).or_default();
            *sum = sum.saturating_add(copy.dst.bytes());
            for (ipu, view, sends) in [(*from, &copy.src, true), (*to, &copy.dst, false)] {
                for (tile, elements) in self.elements_by_tile(view) {
                    let bytes = elements * view.ty.size() as u64;
                    let messages =
                        bytes.div_ceil(self.target.exchange_word_bytes() * self.target.max_message_words());
                    let (sent, received) = if sends { (messages, 0) } else { (0, messages) };
                    code.entry(ipu)
                        .or_default()
                        .push((tile, self.target.exchange_code_bytes(sent, received)));
                    moved.entry((ipu, sends)).or_default().push((tile, bytes));
                }
            }
        }
        let busiest =
            moved.into_values().filter_map(|ends| TileBytes::summed(ends).iter().map(|end| end.1).max());
        let tile_bytes = busiest.max().unwrap_or(0);
        let crossings: Vec<_> =
            between.into_iter().map(|((from, to), bytes)| Crossing { from, to, bytes }).collect();
        let load = self.target.link_load(ipus, &crossings);

        self.link_exchange_code =
            code.into_iter().map(|(ipu, tiles)| (ipu, TileBytes::summed(tiles))).collect();
        self.add_chip_wide(Phase::Sync, Barrier::Chip, self.target.link_sync(), 0);
        let transfers =
            crossings.into_iter().map(|Crossing { from, to, bytes }| Transfer { from, to, bytes });
        let cost = self.target.link_exchange(load, tile_bytes);
        self.add_crossings(cost, transfers.collect(), Cause::Links { load, tile_bytes });
    }
}
