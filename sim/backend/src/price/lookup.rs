//! The cost of gathering or updating a table's rows, which is that of the worst indices.

use vertices::cost::{Regions, Work};

use super::compute_set::ComputeSet;
use super::exchange::Exchange;
use super::pricer::Pricer;
use crate::geometry::Nest;
use crate::program::{Indexed, Map};
use crate::tensor::Tensor;
use crate::tiling::{TableShare, columns_by_tile, fetch, table_shares};

/// One lookup, with the tiles that hold its table.
struct Lookup<'l> {
    indexed: &'l Indexed,
    shares: Vec<TableShare>,
    /// For each share, how many elements of the gathered or given rows are on its tile, and in its columns.
    beside: Vec<u64>,
}

impl Lookup<'_> {
    fn tiles(&self) -> Vec<u32> {
        self.shares.iter().map(|share| share.tile).collect()
    }

    /// The bytes of a share's columns in a row for every index.
    fn bytes_of_rows(&self, share: &TableShare) -> u64 {
        self.indexed.indices.elements() * share.columns * self.indexed.rows.ty.size() as u64
    }

    /// The shares that have only some of the rows, so that what they pick are only candidates.
    fn partial_shares(&self) -> impl Iterator<Item = &TableShare> {
        self.shares.iter().filter(|share| share.rows() < self.indexed.table.shape()[0] as u64)
    }

    /// How many of the indices end up on a share's tile. The tiles of a column share them as they share the rows.
    fn picked_by(&self, share: &TableShare) -> u64 {
        let all = u128::from(self.indexed.indices.elements()) * u128::from(share.rows());
        all.div_ceil(self.indexed.table.shape()[0] as u128) as u64
    }
}

impl Pricer<'_> {
    /// The lookups are all gathers or all updates.
    pub(super) fn lookups(&mut self, all: &[Indexed]) {
        let lookups: Vec<Lookup> = all.iter().map(|indexed| self.locate_lookup(indexed)).collect();
        let (mut exchange, mut set) = (Exchange::new(self.target), ComputeSet::default());
        for lookup in &lookups {
            let Indexed { table, indices, update, .. } = lookup.indexed;
            self.multicast(&mut exchange, &fetch(indices, self.layouts), &lookup.tiles());
            let slice = Work::MultiSlice { ty: table.ty, offsets: indices.elements() };
            let regions = |share: &TableShare| {
                (share.tile, [Regions { rows: share.rows(), ..Regions::contiguous(share.columns) }])
            };
            self.place(
                &mut set,
                update.as_ref().map_or(&slice, |map| &map.work),
                lookup.shares.iter().map(regions),
            );
            if let Some(update) = update {
                self.send_updates(&mut exchange, lookup, update);
            }
        }
        self.add_exchange(exchange);
        self.add_compute_set(&set);
        if all.iter().all(|indexed| indexed.update.is_none()) {
            self.choose_among_candidates(&lookups);
            self.send_results(&lookups);
        }
    }

    /// Every tile of the table gets its columns of every given row.
    fn send_updates(&mut self, exchange: &mut Exchange, lookup: &Lookup, update: &Map) {
        let Indexed { table, rows, .. } = lookup.indexed;
        let lacking = |(share, beside): (&TableShare, &u64)| {
            (share.tile, lookup.bytes_of_rows(share) - beside * rows.ty.size() as u64)
        };
        let wanted: Vec<(u32, u64)> = lookup.shares.iter().zip(&lookup.beside).map(lacking).collect();
        exchange.deliver_worst_case(rows.var, &self.bytes_by_tile(rows), &wanted, total(&wanted));
        self.buffers.extend(wanted);
        for factor in update.inputs.iter().filter(|input| input.var != table.var && input.var != rows.var) {
            self.send_scalar(exchange, factor, &lookup.tiles());
        }
    }

    /// An exchange cannot depend on the indices. So where a column is split, its tiles each get all the candidates
    /// for some of the indices, and pick again.
    fn choose_among_candidates(&mut self, lookups: &[Lookup]) {
        let (mut exchange, mut set) = (Exchange::new(self.target), ComputeSet::default());
        for lookup in lookups {
            let table = &lookup.indexed.table;
            let candidates: Vec<(u32, u64)> =
                lookup.partial_shares().map(|share| (share.tile, lookup.bytes_of_rows(share))).collect();
            exchange.deliver_worst_case(table.var, &candidates, &candidates, total(&candidates));
            self.buffers.extend(candidates);
            for share in lookup.partial_shares() {
                let work = Work::MultiSlice { ty: table.ty, offsets: lookup.picked_by(share) };
                self.place(&mut set, &work, [(share.tile, [Regions::contiguous(share.columns)])]);
            }
        }
        self.add_exchange(exchange);
        self.add_compute_set(&set);
    }

    /// Sends the gathered rows to their places, unless they were gathered there.
    fn send_results(&mut self, lookups: &[Lookup]) {
        let mut exchange = Exchange::new(self.target);
        for lookup in lookups {
            let Indexed { table, rows, .. } = lookup.indexed;
            let (size, mut wanted, mut senders) =
                (rows.ty.size() as u64, self.bytes_by_tile(rows), Vec::new());
            for (share, &beside) in lookup.shares.iter().zip(&lookup.beside) {
                let picked = lookup.picked_by(share) * share.columns;
                let kept = beside.min(picked) * size;
                if let Ok(found) = wanted.binary_search_by_key(&share.tile, |end| end.0) {
                    wanted[found].1 -= kept;
                }
                senders.push((share.tile, picked * size - kept));
                self.buffers.push((share.tile, lookup.bytes_of_rows(share) - kept));
            }
            exchange.deliver_worst_case(table.var, &senders, &wanted, total(&wanted));
        }
        self.add_exchange(exchange);
    }

    fn bytes_by_tile(&self, view: &Tensor) -> Vec<(u32, u64)> {
        let size = view.ty.size() as u64;
        self.elements_by_tile(view).into_iter().map(|(tile, elements)| (tile, elements * size)).collect()
    }

    fn locate_lookup<'l>(&self, indexed: &'l Indexed) -> Lookup<'l> {
        let Indexed { table, rows, .. } = indexed;
        let shares = table_shares(table, &self.layouts[table.var]);
        let given = columns_by_tile(rows, &self.layouts[rows.var]);
        let beside = |share: &TableShare| {
            let Ok(found) = given.binary_search_by_key(&share.tile, |own| own.0) else { return 0 };
            let own = &given[found].1;
            let most =
                own.iter().map(Nest::elements).sum::<u64>().min(share.columns * rows.shape()[0] as u64);
            let pairs = share.column_runs.iter().flat_map(|run| own.iter().map(move |nest| (run, nest)));
            pairs.map(|(run, nest)| elements_within(nest, run.bounds(0))).sum::<u64>().min(most)
        };
        Lookup { indexed, beside: shares.iter().map(beside).collect(), shares }
    }
}

/// How many elements of a nest have their first walk within these bounds.
fn elements_within(nest: &Nest, (low, high): (i64, i64)) -> u64 {
    let (cuts, mut elements) = ([0, low as u64, high as u64 + 1, i64::MAX as u64], 0);
    nest.clone().cut(0, &cuts, &mut |cell, part| elements += if cell == 1 { part.elements() } else { 0 });
    elements
}

fn total(ends: &[(u32, u64)]) -> u64 {
    ends.iter().fold(0, |total, end| total.saturating_add(end.1))
}
