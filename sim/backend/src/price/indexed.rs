//! The cost of steps with run-time indices, which is that of their worst case.

use vertices::cost::{Regions, Work};

use super::exchange::Exchange;
use super::pricer::Pricer;
use crate::geometry::{Nest, pack_walk};
use crate::program::{Indexed, TensorCopy};
use crate::tensor::{INDEX, Tensor};
use crate::tiling::{by_tile, copy_messages, fetch, shares_of};

/// What one tile holds of a table.
struct TableShare {
    tile: u32,
    /// How many different columns it has elements of.
    columns: u64,
    elements: u64,
    /// How many elements of the gathered or given rows are on this tile, and in those columns.
    beside: u64,
}

impl<'a> Pricer<'a> {
    pub(super) fn indexed(&mut self, indexed: &Indexed) {
        let Indexed { table, rows, indices, update, .. } = indexed;
        let holdings = self.holdings(table, rows);
        let tiles: Vec<u32> = holdings.iter().map(|held| held.tile).collect();
        let (count, size) = (indices.elements(), table.ty.size() as u64);
        let regions = |held: &TableShare| {
            (
                held.tile,
                [Regions { rows: held.elements.div_ceil(held.columns), ..Regions::contiguous(held.columns) }],
            )
        };
        let mut row_bytes: Vec<(u32, u64)> =
            self.elements_by_tile(rows).into_iter().map(|(tile, n)| (tile, n * size)).collect();
        let mut exchange = Exchange::new(self.target);
        self.multicast(&mut exchange, &fetch(indices, self.layouts), &tiles);
        if let Some(update) = update {
            let wanted: Vec<(u32, u64)> = holdings
                .iter()
                .map(|held| (held.tile, (count * held.columns - held.beside) * size))
                .collect();
            let total = wanted.iter().fold(0u64, |total, end| total.saturating_add(end.1));
            exchange.deliver_worst_case(rows.var, &row_bytes, &wanted, total);
            self.buffers.extend(wanted);
            let is_factor = |input: &&Tensor| input.var != table.var && input.var != rows.var;
            update
                .inputs
                .iter()
                .filter(is_factor)
                .for_each(|factor| self.send_scalar(&mut exchange, factor, &tiles));
            self.add_exchange(exchange);
            return self.add_vertices(&update.work, holdings.iter().map(regions));
        }
        self.add_exchange(exchange);
        self.add_vertices(
            &Work::DynamicSlice { ty: table.ty, slices: count, update: false },
            holdings.iter().map(regions),
        );

        let mut exchange = Exchange::new(self.target);
        let mut senders = Vec::new();
        for held in &holdings {
            let kept = if held.elements == held.columns * table.shape()[0] as u64 { held.beside } else { 0 };
            if let Ok(found) = row_bytes.binary_search_by_key(&held.tile, |end| end.0) {
                row_bytes[found].1 -= kept * size;
            }
            senders.push((held.tile, (count * held.columns - kept) * size));
            self.buffers.push((held.tile, (count * held.columns - kept).min(held.elements) * size));
        }
        exchange.deliver_worst_case(table.var, &senders, &row_bytes, row_bytes.iter().map(|end| end.1).sum());
        self.add_exchange(exchange);
    }

    fn holdings(&self, table: &Tensor, rows: &Tensor) -> Vec<TableShare> {
        let given = self.columns_by_tile(rows);
        let holding = |(tile, mut nests): (u32, Vec<Nest>)| {
            let elements = nests.iter().map(Nest::elements).sum();
            let (parts, packed) = pack_walk(&mut nests, 0);
            let columns = packed.min(table.shape()[1] as u64);
            let mut beside = 0;
            let own = given.binary_search_by_key(&tile, |own| own.0).map_or(&[][..], |found| &given[found].1);
            for part in &parts {
                let (low, high) = part.bounds(0);
                for nest in own {
                    let cuts = [0, low as u64, high as u64 + 1, i64::MAX as u64];
                    nest.clone().cut(0, &cuts, &mut |cell, part| {
                        beside += if cell == 1 { part.elements() } else { 0 }
                    });
                }
            }
            let most = own.iter().map(Nest::elements).sum::<u64>().min(columns * rows.shape()[0] as u64);
            TableShare { tile, columns, elements, beside: beside.min(most) }
        };
        self.columns_by_tile(table).into_iter().map(holding).collect()
    }

    /// The parts of a matrix on each tile, with the column as their one walk.
    fn columns_by_tile(&self, matrix: &Tensor) -> Vec<(u32, Vec<Nest>)> {
        let extents = [matrix.shape()[0] as i64, matrix.shape()[1] as i64];
        // Unravelling adds the row and then the column to a piece's two walks.
        const COLUMN: usize = 3;
        let mut parts = Vec::new();
        for (tile, nest) in matrix.pieces(&self.layouts[matrix.var]) {
            nest.unravel(INDEX, &extents, &mut |part| parts.push((tile, part.select([COLUMN]))));
        }
        by_tile(parts)
    }

    /// Every tile that holds some of an indexed tensor gets the index, and may have to move all that it could hold.
    pub(super) fn dynamic_copy(&mut self, copy: &TensorCopy) {
        let TensorCopy { dst, src } = copy;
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
        let at = |view: &Tensor, last: bool| {
            view.shifted(
                &view.shifts.iter().map(|shift| if last { shift.choices - 1 } else { 0 }).collect::<Vec<_>>(),
            )
        };
        let held = self.elements_by_tile(&at(&copy.dst, false));
        let reaches_all =
            |view: &Tensor| view.shifts.is_empty() || self.layouts[view.var].shares().len() == held.len();
        let is_local = |(dst_last, src_last): (bool, bool)| {
            let sample = TensorCopy { dst: at(&copy.dst, dst_last), src: at(&copy.src, src_last) };
            let own = |(tile, pieces): &(u32, Vec<Nest>)| {
                copy_messages(&sample, self.layouts, pieces).iter().all(|m| m.from == *tile)
            };
            shares_of(&sample.dst, self.layouts).iter().all(own)
        };
        let corners = [(false, false), (false, true), (true, false), (true, true)];
        (reaches_all(&copy.dst) && reaches_all(&copy.src) && corners.into_iter().all(is_local))
            .then_some(held)
    }
}
