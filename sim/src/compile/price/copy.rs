//! The cost of copies: on a tile, between tiles, and to and from the host, remote memory and other replicas.

use std::sync::Arc;

use traces::profile::{Barrier, Phase};
use vertices::cost::{Regions, Work};
use vertices::formula::{Binary, Formula, Op};

use super::Pricer;
use super::map::runs;
use super::tally::Sharing;
use crate::geometry::{HOST, Nest};
use crate::graph::{Copy, Exchange, ExchangeKind, Tensor};
use crate::plan::{Job, copy_messages, lines_up, shares_of};

impl Pricer<'_> {
    pub(super) fn copies(&mut self, copies: &[Copy]) {
        let memory_of =
            |copy: &Copy| self.layouts[copy.dst.var].off_chip().or(self.layouts[copy.src.var].off_chip());
        let (off_chip, on_chip): (Vec<&Copy>, Vec<&Copy>) =
            copies.iter().partition(|copy| memory_of(copy).is_some());
        if let Some(memory) = off_chip.first().and_then(|copy| memory_of(copy)) {
            self.stream(&off_chip, memory);
        }
        match on_chip[..] {
            [copy] if !(copy.dst.shifts.is_empty() && copy.src.shifts.is_empty()) => self.dynamic_copy(copy),
            _ => self.fixed_copies(&on_chip),
        }
    }

    fn fixed_copies(&mut self, copies: &[&Copy]) {
        // What each tile copies for itself: always, and only if there is no exchange to ride in.
        let (mut spreading, mut local) = (Vec::new(), Vec::new());
        let Some(first) = copies.first() else { return };
        for copy in copies {
            if copy.dst.covers_variable() && lines_up(&copy.src, &copy.dst, self.layouts) {
                let shares = self.layouts[copy.dst.var].shares();
                spreading.extend(shares.iter().map(|share| (share.tile, Regions::contiguous(share.len))));
                continue;
            }
            for (tile, pieces) in shares_of(&copy.dst, self.layouts) {
                let messages = copy_messages(copy, self.layouts, &pieces);
                let regions = messages.iter().map(|message| (tile, runs(&message.nest, &[1, 0])));
                if !copy.src.repeats() {
                    local.extend(regions.filter(|_| messages[0].from == tile));
                    self.tally.deliver(&messages, &[tile], Sharing::Riding);
                    continue;
                }
                let parts = messages.iter().map(|message| (message.from, message.nest.select([0])));
                let job = Job::reading(tile, &copy.src, parts);
                self.tally.deliver(&job.messages, &[tile], Sharing::Overlapping);
                let wanted = pieces.iter().map(Nest::elements).sum::<u64>() * copy.dst.ty.size() as u64;
                if job.inbox_bytes < wanted {
                    if wanted <= self.target.exchange_word_bytes() { &mut local } else { &mut spreading }
                        .extend(regions);
                }
            }
        }
        if !self.end_exchange() {
            spreading.append(&mut local);
        }
        self.run_on(&Work::Copy(first.dst.ty), crate::plan::by_tile(spreading));
        self.end_compute();
    }

    /// A copy to or from off the chip holds up every tile.
    fn stream(&mut self, copies: &[&Copy], memory: u32) {
        let mut bytes = 0u64;
        for copy in copies {
            let inbound = self.layouts[copy.src.var].off_chip().is_some();
            bytes = bytes.saturating_add(if inbound { distinct_bytes(&copy.src) } else { copy.dst.bytes() });
            let on_chip = if inbound { &copy.dst } else { &copy.src };
            for (tile, _) in self.elements_by_tile(&on_chip.shifted(&[])) {
                self.overheads.exchange_code[tile as usize] +=
                    self.target.exchange_code_bytes((!inbound).into(), inbound.into());
            }
        }
        self.sync();
        let cost = if memory == HOST { self.target.host_copy(bytes) } else { self.target.remote_copy(bytes) };
        self.whole_chip(Phase::Host, Barrier::None, cost, bytes);
    }

    /// How many of a view's elements each tile holds.
    pub(super) fn elements_by_tile(&self, view: &Tensor) -> Vec<(u32, u64)> {
        if view.covers_variable() {
            return self.layouts[view.var].shares().iter().map(|share| (share.tile, share.len)).collect();
        }
        let count = |(tile, pieces): (u32, Vec<Nest>)| (tile, pieces.iter().map(Nest::elements).sum());
        shares_of(view, self.layouts).into_iter().map(count).collect()
    }

    pub(super) fn collective(&mut self, exchange: &Exchange) {
        let Exchange { kind, dst, src, .. } = exchange;
        let (whole, replicas) =
            (if *kind == ExchangeKind::AllGather { dst } else { src }, self.graph.replicas);
        let passes = match kind {
            ExchangeKind::AllReduce => 2,
            ExchangeKind::ReduceScatter | ExchangeKind::AllGather => 1,
            ExchangeKind::OwnShard => {
                let first = src.flatten().narrow(0, 0..dst.elements().min(src.elements()));
                return self.fixed_copies(&[&Copy {
                    dst: dst.flatten().narrow(0, 0..first.elements()),
                    src: first,
                }]);
            }
        };
        let others = |amount: u64| amount - amount / u64::from(replicas);
        self.whole_chip(Phase::Sync, Barrier::Replicas, self.target.link_sync(), 0);
        let ring = self.target.ring_pass(replicas, whole.bytes()) * passes;
        self.whole_chip(Phase::Link, Barrier::None, ring, others(whole.bytes()) * passes);
        if *kind == ExchangeKind::AllGather {
            return;
        }
        // Round the ring, each replica adds all the parts but one, as each arrives in a buffer.
        let held = self.elements_by_tile(whole);
        let part_bytes = |elements: u64| elements.div_ceil(replicas.into()) * whole.ty.size() as u64;
        self.buffers.extend(held.iter().map(|&(tile, elements)| (tile, part_bytes(elements))));
        let mut sum = Formula::default();
        let (own, arrived) = (sum.input(whole.ty, false), sum.input(whole.ty, false));
        sum.push(Op::Binary(Binary::Add, own, arrived), whole.ty);
        let added = held.into_iter().map(|(tile, elements)| (tile, [Regions::contiguous(others(elements))]));
        self.run_on(&Work::Map { formula: Arc::new(sum), in_place: true }, added);
        self.end_compute();
    }
}

/// A view's bytes, with what a broadcast repeats counted once.
fn distinct_bytes(view: &Tensor) -> u64 {
    let (extents, strides) = view.top().merged();
    let repeats: i64 = extents.iter().zip(&strides).filter(|axis| *axis.1 == 0).map(|axis| axis.0).product();
    view.bytes() / repeats as u64
}
