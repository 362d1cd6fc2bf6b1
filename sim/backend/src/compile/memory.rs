//! Each tile's memory over the program: what is always there, and what shares space by liveness.

use std::collections::BTreeMap;

use index_vec::{IndexVec, index_vec};
use traces::profile::{Memory, TilePeak};

use super::code_size::CodeSize;
use super::expand::{Item, ItemKind, visit};
use super::liveness::{Liveness, end_of};
use super::out_of_memory::USUAL_REMEDY;
use super::peaks::{Event, Same, peaks, stored_bytes};
use super::prices::Prices;
use crate::ids::{Position, VarId};
use crate::price::TileBytes;
use crate::program::{Action, LoweredProgram, Role};

/// Each IPU's memory, and at each step's position the bytes on the fullest tile of that step's IPU.
pub(super) fn account(
    program: &LoweredProgram,
    items: &[Item],
    liveness: &Liveness,
    prices: &Prices,
) -> (Vec<Memory>, IndexVec<Position, u64>) {
    let mut live_bytes = index_vec![0; end_of(items).index() + 1];
    let of_ipu = |ipu: u32| {
        let ledger = Ledger::new(program, items, liveness, prices, ipu);
        let (memory, history) = account_ipu(&ledger, &CodeSize::of(program, prices, ipu), ipu);
        for at in history.indices().filter(|&at| ledger.steps[at].is_some()) {
            live_bytes[at] = history[at];
        }
        memory
    };
    ((0..program.ipus).map(of_ipu).collect(), live_bytes)
}

/// One IPU's memory, and its fullest tile's bytes at each position.
fn account_ipu(ledger: &Ledger, code: &CodeSize, ipu: u32) -> (Memory, IndexVec<Position, u64>) {
    /// Each costs a pass over the program, and a model is often too large for all its tiles alike.
    const MOST_OVERFULL: usize = 12;
    let target = ledger.program.target;
    let fixed = |tile: usize| code.on(tile).into_iter().chain([("reserved", target.reserved_bytes())]);
    let base: Vec<u64> =
        (0..target.tiles() as usize).map(|tile| fixed(tile).map(|kind| kind.1).sum()).collect();
    let per_tile_bytes = ledger.peaks(&base);
    let history = |tile: usize| ledger.history(tile as u32, base[tile]);
    let peak_of = |tile: usize, live_bytes: &IndexVec<Position, u64>| {
        ledger.contents(
            tile as u32,
            ledger.peak_position(live_bytes, per_tile_bytes[tile]),
            fixed(tile).collect(),
        )
    };

    let fullest = (0..base.len()).rev().max_by_key(|&tile| per_tile_bytes[tile]).unwrap_or(0);
    let live_bytes = history(fullest);
    let TilePeak { tile: fullest_tile, step: peak_step, by_kind, by_tensor } = peak_of(fullest, &live_bytes);
    let mut over = Vec::from_iter((0..base.len()).filter(|&tile| per_tile_bytes[tile] > target.tile_bytes()));
    over.sort_by_key(|&tile| std::cmp::Reverse(per_tile_bytes[tile]));
    let overfull = over.iter().take(MOST_OVERFULL).map(|&tile| peak_of(tile, &history(tile))).collect();
    let memory = Memory {
        ipu,
        per_tile_bytes,
        fullest_tile,
        peak_step,
        by_kind,
        by_tensor,
        suggestions: Vec::new(),
        suggestion_cycles: Vec::new(),
        remedy: if over.is_empty() { String::new() } else { USUAL_REMEDY.to_owned() },
        overfull,
    };
    (memory, live_bytes)
}

fn largest_first(sizes: BTreeMap<&str, u64>) -> Vec<(String, u64)> {
    let mut sizes: Vec<_> =
        sizes.into_iter().filter(|size| size.1 > 0).map(|(name, bytes)| (name.to_owned(), bytes)).collect();
    sizes.sort_by_key(|size| std::cmp::Reverse(size.1));
    sizes
}

/// What takes memory on one IPU.
struct Ledger<'a> {
    program: &'a LoweredProgram<'a>,
    /// A variable, and the first and last position at which it takes memory.
    spans: Vec<(VarId, Position, Position)>,
    /// The step at each position that has one on this IPU.
    steps: IndexVec<Position, Option<LedgerStep<'a>>>,
}

#[derive(Clone, Copy)]
struct LedgerStep<'a> {
    name: &'a str,
    buffers: &'a TileBytes,
    is_call: bool,
}

impl<'a> Ledger<'a> {
    fn new(
        program: &'a LoweredProgram<'a>,
        items: &'a [Item],
        liveness: &Liveness,
        prices: &'a Prices,
        ipu: u32,
    ) -> Self {
        let (mut spans, end) = (Vec::new(), end_of(items));
        for (var, variable) in program.variables.iter_enumerated().filter(|(_, variable)| variable.ipu == ipu)
        {
            let live = liveness.lifetimes(var);
            let lasting =
                liveness.needs_initial_values(var) || live.is_empty() || program.output_vars.contains(&var);
            match variable.role {
                _ if program.layouts[var].off_chip().is_some() => {}
                Role::Uncounted => {}
                Role::Declared if lasting => spans.push((var, Position::new(0), end)),
                _ => spans.extend(live.iter().map(|&(first, last)| (var, first, last))),
            }
        }
        let mut steps = index_vec![None; end.index() + 1];
        visit(items, &mut |item| {
            if let ItemKind::Step { step, name, free: false, .. } = &item.kind
                && program.steps[*step].ipu == ipu
            {
                let is_call = matches!(program.steps[*step].action, Action::Call);
                steps[item.start] = prices.get(*step).map(|priced| LedgerStep {
                    name,
                    buffers: &priced.price.buffers,
                    is_call,
                });
            }
        });
        Self { program, spans, steps }
    }

    fn bytes_on(&self, var: VarId, tile: u32) -> u64 {
        let element_bytes = self.program.variables[var].ty.size() as u64;
        self.program.layouts[var].share_on(tile).map_or(0, |share| stored_bytes(share.len, element_bytes))
    }

    fn buffer(&self, position: Position, tile: u32) -> u64 {
        self.steps[position].map_or(0, |step| step.buffers.on(tile))
    }

    fn peaks(&self, base: &[u64]) -> Vec<u64> {
        let mut changes: Vec<(Position, bool, VarId)> = self
            .spans
            .iter()
            .flat_map(|&(var, first, last)| [(first, true, var), (last + 1, false, var)])
            .collect();
        changes.sort_unstable();
        let (mut changes, mut events) = (changes.into_iter().peekable(), Vec::new());
        for (position, step) in self.steps.iter_enumerated() {
            while let Some((_, starts, var)) = changes.next_if(|change| change.0 == position) {
                let element_bytes = self.program.variables[var].ty.size() as u64;
                events.push(Event::Variable {
                    layout: Same(&self.program.layouts[var]),
                    element_bytes,
                    starts,
                });
            }
            if let Some(step) = step {
                events.push(if step.is_call { Event::Call } else { Event::Buffers(Same(step.buffers)) });
            }
        }
        peaks(base, &events)
    }

    /// Where a tile first holds its `most`, at a step if one runs meanwhile.
    fn peak_position(&self, live_bytes: &IndexVec<Position, u64>, most: u64) -> Position {
        let at_peak = |&position: &Position| live_bytes[position] == most;
        let first = live_bytes.indices().find(at_peak).unwrap_or(Position::new(0));
        let mut meanwhile = live_bytes.indices().skip(first.index()).take_while(at_peak);
        meanwhile.find(|&at| self.steps[at].is_some()).unwrap_or(first)
    }

    /// `by_kind` starts as what the tile always holds.
    fn contents(&self, tile: u32, peak: Position, mut by_kind: BTreeMap<&'a str, u64>) -> TilePeak {
        let mut by_tensor: BTreeMap<&str, u64> = BTreeMap::new();
        by_kind.insert("exchange_buffers", self.buffer(peak, tile));
        for &(var, ..) in self.spans.iter().filter(|&&(_, first, last)| (first..=last).contains(&peak)) {
            let (variable, bytes) = (&self.program.variables[var], self.bytes_on(var, tile));
            let by_role = if variable.role == Role::Declared { "data" } else { "temporaries" };
            *by_kind.entry(variable.kind.unwrap_or(by_role)).or_default() += bytes;
            *by_tensor.entry(&variable.name).or_default() += bytes;
        }
        let nearest = self.steps[peak..].iter().chain(self.steps[..peak].iter().rev()).flatten().next();
        TilePeak {
            tile,
            step: nearest.map_or(String::new(), |step| step.name.to_owned()),
            by_kind: largest_first(by_kind),
            by_tensor: largest_first(by_tensor),
        }
    }

    fn history(&self, tile: u32, base: u64) -> IndexVec<Position, u64> {
        let mut changes: IndexVec<Position, _> = index_vec![0i128; self.steps.len() + 1];
        for &(var, first, last) in &self.spans {
            let bytes = i128::from(self.bytes_on(var, tile));
            changes[first] += bytes;
            changes[last + 1] -= bytes;
        }
        let mut live = i128::from(base);
        let at = |position: Position| {
            live += changes[position];
            u64::try_from(live).unwrap_or(u64::MAX).saturating_add(self.buffer(position, tile))
        };
        self.steps.indices().map(at).collect()
    }
}
