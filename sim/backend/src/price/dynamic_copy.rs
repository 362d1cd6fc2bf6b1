//! The cost of a copy with run-time indices, which is that of its worst case.

use vertices::cost::{Regions, Work};

use super::exchange::Exchange;
use super::pricer::Pricer;
use crate::geometry::Nest;
use crate::program::TensorCopy;
use crate::tensor::Tensor;
use crate::tiling::{copy_messages, shares_of};

impl<'a> Pricer<'a> {
    /// Every tile that holds some of an indexed tensor gets the index, and may have to move all that it could hold.
    pub(super) fn dynamic_copy(&mut self, copy: &TensorCopy) {
        let TensorCopy { dst, src, .. } = copy;
        let local = self.stays_on_its_tiles(copy);
        let ends = [src, dst].map(|view| match &local {
            Some(tiles) => tiles.clone(),
            None if view.shifts.is_empty() => self.elements_by_tile(view),
            None => self.layouts[view.var]
                .shares()
                .iter()
                .map(|share| (share.tile, share.len.min(view.elements())))
                .collect(),
        });
        let mut exchange = Exchange::new(self.target);
        for (view, held) in [src, dst].into_iter().zip(&ends) {
            let tiles: Vec<u32> = held.iter().map(|end| end.0).collect();
            view.shifts.iter().for_each(|shift| self.send_scalar(&mut exchange, &shift.index, &tiles));
        }
        let size = dst.ty.size() as u64;
        let bytes = ends
            .each_ref()
            .map(|held| held.iter().map(|&(tile, elements)| (tile, elements * size)).collect::<Vec<_>>());
        let slice = |pricer: &mut Self, exchange: &mut Exchange<'a>, side: usize| {
            let regions = ends[side].iter().map(|&(tile, elements)| (tile, [Regions::contiguous(elements)]));
            pricer.add_exchange(std::mem::replace(exchange, Exchange::new(pricer.target)));
            pricer.add_vertices(&Work::DynamicSlice { ty: dst.ty, slices: 1, update: side == 1 }, regions);
            pricer.buffers.extend(bytes[side].iter().filter(|_| local.is_none()));
        };
        if !src.shifts.is_empty() {
            slice(self, &mut exchange, 0);
        }
        if local.is_none() {
            exchange.deliver_worst_case(src.var, &bytes[0], &bytes[1], dst.bytes());
        }
        if !dst.shifts.is_empty() {
            slice(self, &mut exchange, 1);
        }
        self.add_exchange(exchange);
    }

    /// The elements that each tile copies, if no index takes any off its tile.
    fn stays_on_its_tiles(&self, copy: &TensorCopy) -> Option<Vec<(u32, u64)>> {
        let (dst, src) = (copy.dst.shifted(&[]), copy.src.shifted(&[]));
        let is_local = self.lie_together(&dst, &src)
            && self.keeps_its_tiles(&copy.dst)
            && self.keeps_its_tiles(&copy.src);
        is_local.then(|| self.elements_by_tile(&dst))
    }

    /// Whether each element of a view is on one tile, whatever its indices are.
    fn keeps_its_tiles(&self, view: &Tensor) -> bool {
        let first = view.shifted(&[]);
        let last = view.shifted(&Vec::from_iter(view.shifts.iter().map(|shift| shift.choices - 1)));
        // Most views that move fail at their last index, which spares them the test of every one.
        view.shifts.is_empty()
            || self.layouts[view.var].shares().len() == 1
            || self.lie_together(&first, &last)
                && view.at_every_index().is_some_and(|all| {
                    first.broadcast(all.shape()).is_some_and(|repeated| self.lie_together(&all, &repeated))
                })
    }

    /// Whether two views of one shape have each element on the same tile.
    fn lie_together(&self, one: &Tensor, other: &Tensor) -> bool {
        let copy = TensorCopy::new(one.clone(), other.clone());
        let is_local = |(tile, pieces): &(u32, Vec<Nest>)| {
            copy_messages(&copy, self.layouts, pieces).iter().all(|message| message.from == *tile)
        };
        shares_of(one, self.layouts).iter().all(is_local)
    }
}
