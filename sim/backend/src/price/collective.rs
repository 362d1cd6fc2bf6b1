//! The cost of collectives: rings over the links between replicas.

use std::sync::Arc;

use traces::profile::{Barrier, Phase};
use vertices::cost::{Regions, Work};
use vertices::formula::{Binary, Formula, Op};

use super::pricer::Pricer;
use crate::program::{CollectiveKind, CollectiveStep, TensorCopy};

impl Pricer<'_> {
    pub(super) fn collective(&mut self, collective: &CollectiveStep, replicas: u32, ipus: u32) {
        let CollectiveStep { kind, dst, src, .. } = collective;
        let whole = if *kind == CollectiveKind::AllGather { dst } else { src };
        let passes = match kind {
            CollectiveKind::AllReduce => 2,
            CollectiveKind::ReduceScatter | CollectiveKind::AllGather => 1,
            CollectiveKind::OwnShard => {
                let first = src.flatten().narrow(0, 0..dst.elements().min(src.elements()));
                return self
                    .fixed_copies(&[&TensorCopy::new(dst.flatten().narrow(0, 0..first.elements()), first)]);
            }
        };
        let others = |amount: u64| amount - amount / u64::from(replicas);
        self.add_chip_wide(Phase::Sync, Barrier::Replicas, self.target.link_sync(), 0);
        let ring = self.target.ring_pass(replicas, ipus, whole.bytes()) * passes;
        self.add_chip_wide(Phase::Link, Barrier::None, ring, others(whole.bytes()) * passes);
        if *kind == CollectiveKind::AllGather {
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
        self.add_vertices(&Work::Map { formula: Arc::new(sum), in_place: true }, added);
    }
}
