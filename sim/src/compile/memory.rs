//! Each tile's memory over the program: what is always there, and what shares space by liveness.

use std::collections::BTreeMap;

use traces::profile::Memory;

use super::price::{Overheads, Priced};
use super::{Item, Kind, Liveness, visit};
use crate::Graph;
use crate::graph::{Role, VarId};
use crate::plan::Layouts;

/// The memory's profile, and the fullest tile's bytes at each position.
pub(super) fn account(
    graph: &Graph,
    layouts: &Layouts,
    items: &[Item],
    liveness: &Liveness,
    priced: &[Option<Priced>],
    overheads: &Overheads,
) -> (Memory, Vec<u64>) {
    let ledger = Ledger::new(graph, layouts, items, liveness, priced);
    let fixed =
        |tile: usize| overheads.kinds(tile).into_iter().chain([("reserved", graph.target.reserved_bytes())]);
    let base: Vec<u64> =
        (0..graph.target.tiles() as usize).map(|tile| fixed(tile).map(|kind| kind.1).sum()).collect();
    let per_tile_bytes = ledger.peaks(&base);
    let fullest = (0..base.len()).rev().max_by_key(|&tile| per_tile_bytes[tile]).unwrap_or(0);
    let live_bytes = ledger.history(fullest as u32, base[fullest]);

    let at_peak = |&position: &usize| live_bytes[position] == per_tile_bytes[fullest];
    let peak = (0..live_bytes.len()).find(at_peak).unwrap_or(0);
    let peak =
        (peak..live_bytes.len()).take_while(at_peak).find(|&at| ledger.steps[at].is_some()).unwrap_or(peak);
    let mut by_kind: BTreeMap<&str, u64> = fixed(fullest).collect();
    let mut by_tensor: BTreeMap<&str, u64> = BTreeMap::new();
    by_kind.insert("exchange_buffers", ledger.buffer(peak, fullest as u32));
    for &(var, ..) in ledger.spans.iter().filter(|&&(_, first, last)| (first..=last).contains(&peak)) {
        let (variable, bytes) = (&graph.variables[var], ledger.bytes_on(var, fullest as u32));
        *by_kind.entry(if variable.role == Role::Declared { "data" } else { "temporaries" }).or_default() +=
            bytes;
        *by_tensor.entry(&variable.name).or_default() += bytes;
    }
    let nearest = ledger.steps[peak..].iter().chain(ledger.steps[..peak].iter().rev()).flatten().next();
    let memory = Memory {
        per_tile_bytes,
        fullest_tile: fullest as u32,
        peak_step: nearest.map_or(String::new(), |(name, _)| (*name).to_owned()),
        by_kind: largest_first(by_kind),
        by_tensor: largest_first(by_tensor),
        suggestions: Vec::new(),
    };
    (memory, live_bytes)
}

fn largest_first(sizes: BTreeMap<&str, u64>) -> Vec<(String, u64)> {
    let mut sizes: Vec<_> =
        sizes.into_iter().filter(|size| size.1 > 0).map(|(name, bytes)| (name.to_owned(), bytes)).collect();
    sizes.sort_by_key(|size| std::cmp::Reverse(size.1));
    sizes
}

struct Ledger<'a> {
    graph: &'a Graph,
    layouts: &'a Layouts,
    /// A variable, and the first and last position at which it takes memory.
    spans: Vec<(VarId, usize, usize)>,
    /// The name and price of the step at each position that has one.
    steps: Vec<Option<(&'a str, &'a Priced)>>,
}

impl<'a> Ledger<'a> {
    fn new(
        graph: &'a Graph,
        layouts: &'a Layouts,
        items: &'a [Item],
        liveness: &Liveness,
        priced: &'a [Option<Priced>],
    ) -> Self {
        let mut spans = Vec::new();
        for (var, variable) in graph.variables.iter().enumerate() {
            let live = &liveness.spans[var];
            let lasting = liveness.initial[var] || live.is_empty() || graph.output_vars.contains(&var);
            match variable.role {
                _ if layouts[var].off_chip().is_some() => {}
                Role::Weightless => {}
                Role::Declared if lasting => spans.push((var, 0, liveness.end)),
                _ => spans.extend(live.iter().map(|&(first, last)| (var, first, last))),
            }
        }
        let mut steps = vec![None; liveness.end + 1];
        visit(items, &mut |item| {
            if let Kind::Step { step, name, free: false, .. } = &item.kind {
                steps[item.start] = priced[*step].as_ref().map(|priced| (&**name, priced));
            }
        });
        Self { graph, layouts, spans, steps }
    }

    /// Stores are whole words, so no two variables share one.
    fn bytes(&self, var: VarId, elements: u64) -> u64 {
        (elements * self.graph.variables[var].ty.size() as u64).next_multiple_of(4)
    }

    fn bytes_on(&self, var: VarId, tile: u32) -> u64 {
        self.layouts[var].share_on(tile).map_or(0, |share| self.bytes(var, share.len))
    }

    fn buffers(&self, position: usize) -> &[(u32, u64)] {
        self.steps[position].map_or(&[], |(_, priced)| &priced.buffers)
    }

    fn buffer(&self, position: usize, tile: u32) -> u64 {
        self.buffers(position).iter().find(|buffer| buffer.0 == tile).map_or(0, |buffer| buffer.1)
    }

    fn peaks(&self, base: &[u64]) -> Vec<u64> {
        let (mut live, mut peaks) = (base.to_vec(), base.to_vec());
        let mut changes: Vec<(usize, bool, VarId)> = self
            .spans
            .iter()
            .flat_map(|&(var, first, last)| [(first, true, var), (last + 1, false, var)])
            .collect();
        changes.sort_unstable();
        let mut changes = changes.into_iter().peekable();
        for position in 0..self.steps.len() {
            while let Some((_, starts, var)) = changes.next_if(|change| change.0 == position) {
                for share in self.layouts[var].shares() {
                    let (tile, bytes) = (share.tile as usize, self.bytes(var, share.len));
                    live[tile] = if starts {
                        live[tile].saturating_add(bytes)
                    } else {
                        live[tile].saturating_sub(bytes)
                    };
                    peaks[tile] = peaks[tile].max(live[tile]);
                }
            }
            for &(tile, bytes) in self.buffers(position) {
                peaks[tile as usize] = peaks[tile as usize].max(live[tile as usize].saturating_add(bytes));
            }
        }
        peaks
    }

    fn history(&self, tile: u32, base: u64) -> Vec<u64> {
        let mut changes = vec![0i128; self.steps.len() + 1];
        for &(var, first, last) in &self.spans {
            let bytes = i128::from(self.bytes_on(var, tile));
            changes[first] += bytes;
            changes[last + 1] -= bytes;
        }
        let mut live = i128::from(base);
        let at = |position: usize| {
            live += changes[position];
            u64::try_from(live).unwrap_or(u64::MAX).saturating_add(self.buffer(position, tile))
        };
        (0..self.steps.len()).map(at).collect()
    }
}
