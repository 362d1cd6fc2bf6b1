//! The cost of copies on the chip.
//!
//! Elements that change tile go through an exchange, which writes runs of them straight to their places. If there
//! is an exchange anyway, it also takes those that stay on their tiles. Vertices do the rest, and put in order what
//! the exchange would have to scatter one element at a time.

use vertices::cost::{Regions, Work};

use super::compute_set::ComputeSet;
use super::exchange::{Delivery, Exchange};
use super::pricer::{Pricer, runs};
use crate::geometry::Nest;
use crate::program::TensorCopy;
use crate::tiling::{Message, RECEIVER, SENDER, TileJob, by_tile, copy_messages, lines_up, shares_of};

/// The regions that copy vertices would work on, each with its tile.
#[derive(Default)]
struct TileCopies {
    always: Vec<(u32, Regions)>,
    /// These are made by the exchange, if there is one.
    unless_exchanged: Vec<(u32, Regions)>,
    transposed: Vec<(u32, Regions)>,
}

impl Pricer<'_> {
    pub(super) fn copies(&mut self, copies: &[TensorCopy]) {
        let memory_of = |copy: &TensorCopy| {
            self.layouts[copy.dst.var].off_chip().or(self.layouts[copy.src.var].off_chip())
        };
        let (off_chip, on_chip): (Vec<_>, Vec<_>) = copies.iter().partition(|copy| memory_of(copy).is_some());
        if let Some(memory) = off_chip.first().and_then(|copy| memory_of(copy)) {
            self.stream(&off_chip, memory);
        }
        match on_chip[..] {
            [copy] if copy.has_run_time_indices() => self.dynamic_copy(copy),
            _ => self.fixed_copies(&on_chip),
        }
    }

    pub(super) fn fixed_copies(&mut self, copies: &[&TensorCopy]) {
        let Some(first) = copies.first() else { return };
        let (mut exchange, mut on_tiles) = (Exchange::new(self.target), TileCopies::default());
        for copy in copies {
            if copy.dst.covers_variable() && lines_up(&copy.src, &copy.dst, self.layouts) {
                let shares = self.layouts[copy.dst.var].shares();
                on_tiles
                    .always
                    .extend(shares.iter().map(|share| (share.tile, Regions::contiguous(share.len))));
            } else if copy.src.repeats() {
                self.broadcast(copy, &mut exchange, &mut on_tiles);
            } else {
                self.rearrange(copy, &mut exchange, &mut on_tiles);
            }
        }
        if !self.add_exchange(exchange) {
            for (tile, regions) in on_tiles.unless_exchanged {
                let vertices = if first.regroups && regions.are_single_elements() {
                    &mut on_tiles.transposed
                } else {
                    &mut on_tiles.always
                };
                vertices.push((tile, regions));
            }
        }
        let mut set = ComputeSet::default();
        self.place(&mut set, &Work::Copy(first.dst.ty), by_tile(on_tiles.always));
        self.place(&mut set, &Work::Transpose(first.dst.ty), by_tile(on_tiles.transposed));
        self.add_compute_set(&set);
    }

    /// A copy in which each element of the source has one place to go.
    fn rearrange(&mut self, copy: &TensorCopy, exchange: &mut Exchange, on_tiles: &mut TileCopies) {
        for (tile, pieces) in shares_of(&copy.dst, self.layouts) {
            let mut messages = copy_messages(copy, self.layouts, &pieces);
            let (mut scattered, mut buffered) = (0, 0);
            messages.retain(|message| {
                if !message.nest.scatters(SENDER, RECEIVER) {
                    return true;
                }
                scattered += message.nest.elements();
                buffered += if message.from == tile { 0 } else { message.bytes() };
                message.from != tile
            });
            exchange.deliver(&messages, &[tile], Delivery::WithLoopback);
            if messages.iter().all(|message| message.from == tile) {
                on_tiles.unless_exchanged.extend(regions_of(&messages, tile));
            }
            let vertices = if copy.regroups { &mut on_tiles.transposed } else { &mut on_tiles.always };
            vertices.extend((scattered > 0).then_some((tile, Regions::repeated(1, scattered))));
            self.buffers.extend((buffered > 0).then_some((tile, buffered)));
        }
    }

    /// A tile receives each element once, and then repeats it as often as it is wanted.
    fn broadcast(&self, copy: &TensorCopy, exchange: &mut Exchange, on_tiles: &mut TileCopies) {
        for (tile, pieces) in shares_of(&copy.dst, self.layouts) {
            let messages = copy_messages(copy, self.layouts, &pieces);
            let sources = messages.iter().map(|message| (message.from, message.nest.select([SENDER])));
            let job = TileJob::reading(tile, &copy.src, sources);
            exchange.deliver(&job.messages, &[tile], Delivery::Overlapping);

            let wanted_bytes = pieces.iter().map(Nest::elements).sum::<u64>() * copy.dst.ty.size() as u64;
            if job.inbox_bytes >= wanted_bytes {
                continue;
            } else if wanted_bytes <= self.target.exchange_word_bytes() {
                on_tiles.unless_exchanged.extend(regions_of(&messages, tile));
            } else if copy.regroups && messages.iter().any(|message| message.nest.scatters(SENDER, RECEIVER))
            {
                on_tiles.transposed.extend(regions_of(&messages, tile));
            } else {
                on_tiles.always.extend(regions_of(&messages, tile));
            }
        }
    }
}

/// What a copy vertex on this tile would work on, if it did the work of these messages.
fn regions_of(messages: &[Message], tile: u32) -> impl Iterator<Item = (u32, Regions)> {
    messages.iter().map(move |message| (tile, runs(&message.nest, &[RECEIVER, SENDER])))
}
