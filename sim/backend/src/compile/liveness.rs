//! When each variable's values are needed.
//!
//! A read keeps a variable live from the writes that gave it all the elements read: one write of the whole,
//! or writes of parts that add up, even over the trips of a counted loop. What is live into a loop is live
//! throughout it. A pipeline of several rounds is a loop of parts that may not run.

use rustc_hash::{FxHashMap, FxHashSet};

use super::expand::{Item, ItemKind, expand_nodes};
use super::written::{PartList, Parts, swept};
use crate::ids::{Position, VarId};
use crate::program::{LoweredProgram, ProgramNode};
use crate::tensor::Tensor;

/// The first and the last position of a stretch of the program.
pub type Lifetime = (Position, Position);

#[derive(Default)]
pub struct Liveness {
    /// A variable's lifetimes are in order and apart.
    lifetimes: FxHashMap<VarId, Vec<Lifetime>>,
    /// The variables whose initial values can be seen.
    initial: FxHashSet<VarId>,
}

impl Liveness {
    pub(super) fn of(program: &LoweredProgram, items: &[Item]) -> Self {
        Self::with_results(program, items, program.output_vars.iter().copied())
    }

    /// `results` are read after the last item.
    fn with_results(program: &LoweredProgram, items: &[Item], results: impl Iterator<Item = VarId>) -> Self {
        let mut analysis = LivenessAnalysis {
            program,
            liveness: Self::default(),
            written: FxHashMap::default(),
            parts: PartList::default(),
            undo: Vec::new(),
            loops: Vec::new(),
            indexed: Vec::new(),
        };
        analysis.block(items);
        results.for_each(|var| analysis.keep_alive(var, analysis.written(var).whole, end_of(items)));
        for lifetimes in analysis.liveness.lifetimes.values_mut() {
            lifetimes.sort_unstable();
            lifetimes.dedup_by(|(start, end), (_, kept_end)| {
                let touches = start <= kept_end;
                *kept_end = if touches { (*kept_end).max(*end) } else { *kept_end };
                touches
            });
        }
        analysis.liveness
    }

    /// The liveness within a function's body, after which the `results` are read.
    pub fn of_body(program: &LoweredProgram, body: &[ProgramNode], results: &[VarId]) -> Self {
        Self::with_results(program, &expand_nodes(program, body), results.iter().copied())
    }

    pub fn lifetimes(&self, var: VarId) -> &[Lifetime] {
        self.lifetimes.get(&var).map_or(&[], Vec::as_slice)
    }

    pub fn needs_initial_values(&self, var: VarId) -> bool {
        self.initial.contains(&var)
    }
}

/// The position after some items, where their results are read.
pub(super) fn end_of(items: &[Item]) -> Position {
    items.last().map_or(Position::new(0), |item| item.end + 1)
}

struct LivenessAnalysis<'a> {
    program: &'a LoweredProgram<'a>,
    liveness: Liveness,
    written: FxHashMap<VarId, Written>,
    parts: PartList,
    /// The earlier entries of `written`, to go back to after a block that may not run.
    undo: Vec<(VarId, Written)>,
    /// The enclosing loops, outermost first, each with its index if only the loop changes that.
    loops: Vec<(Lifetime, Option<VarId>)>,
    /// The writes in this trip whose run-time indices are all those of enclosing loops.
    indexed: Vec<(Tensor, Position)>,
}

/// The writes to one variable that every path to here passes.
#[derive(Clone, Copy, Default)]
struct Written {
    /// Where the latest writes that cover it began.
    whole: Option<Position>,
    /// What has been written since.
    parts: Option<Parts>,
}

impl LivenessAnalysis<'_> {
    fn block(&mut self, items: &[Item]) {
        items.iter().for_each(|item| self.item(item));
    }

    fn item(&mut self, item: &Item) {
        match &item.kind {
            ItemKind::Step { step, valued, .. } => {
                self.program.steps[*step].action.for_each_operand(|view, written| {
                    match written && !valued.contains(&view.var) {
                        true => self.write(view, item.start),
                        false => self.read(view, item.start),
                    }
                })
            }
            ItemKind::Define(var) => self.define(*var, item.start),
            ItemKind::Scope { body, .. } | ItemKind::Free(body) => self.block(body),
            ItemKind::Once { body, .. } => drop(self.optional(body)),
            ItemKind::Repeat { count: 0, body, .. } => drop(self.in_loop(item, None, &[], body)),
            ItemKind::Repeat { count, index, body } => {
                let index = index.filter(|index| index.is_regular);
                for (view, _) in self.in_loop(item, index.map(|index| index.var), body, &[]) {
                    if let Some(all) = index.map_or(Some(view.clone()), |index| swept(&view, index, *count)) {
                        self.write_part(&all, item.start);
                    }
                }
            }
            ItemKind::While { test, body, .. } => drop(self.in_loop(item, None, test, body)),
            ItemKind::Pipeline(pipeline) if pipeline.rounds() == 1 => {
                item.blocks().for_each(|part| self.block(part))
            }
            ItemKind::Pipeline(_) => {
                self.loops.push(((item.start, item.end), None));
                item.blocks().for_each(|part| drop(self.optional(part)));
                self.loops.pop();
            }
            ItemKind::Switch { arms, .. } => {
                let covered: Vec<Vec<(VarId, Position)>> =
                    arms.iter().map(|arm| self.optional(arm)).collect();
                for &(var, _) in &covered[0] {
                    // An arm may only complete parts that were written before the branch.
                    let start_in = |arm: &Vec<(VarId, Position)>| {
                        Some(arm[arm.binary_search_by_key(&var, |entry| entry.0).ok()?].1)
                    };
                    if let Some(starts) = covered.iter().map(start_in).collect::<Option<Vec<_>>>() {
                        self.define(var, starts.into_iter().fold(item.start, Ord::min));
                    }
                }
            }
        }
    }

    /// A loop whose trips all run `always`. Returns the writes of one trip that follow loops' indices.
    fn in_loop(
        &mut self,
        item: &Item,
        index: Option<VarId>,
        always: &[Item],
        maybe: &[Item],
    ) -> Vec<(Tensor, Position)> {
        let outer_writes = self.indexed.len();
        self.loops.push(((item.start, item.end), index));
        self.block(always);
        self.optional(maybe);
        self.loops.pop();
        self.indexed.split_off(outer_writes)
    }

    /// A block that may not run. Returns the variables that it leaves covered, in order, with where those
    /// writes began.
    fn optional(&mut self, items: &[Item]) -> Vec<(VarId, Position)> {
        let (outer_changes, outer_writes) = (self.undo.len(), self.indexed.len());
        self.block(items);
        self.indexed.truncate(outer_writes);
        let changes = self.undo.split_off(outer_changes);
        let mut covered: Vec<_> =
            changes.iter().filter_map(|&(var, _)| Some((var, self.written(var).whole?))).collect();
        covered.sort_unstable();
        covered.dedup();
        self.written.extend(changes.into_iter().rev());
        covered.retain(|&(var, start)| self.written(var).whole != Some(start));
        covered
    }

    fn written(&self, var: VarId) -> Written {
        self.written.get(&var).copied().unwrap_or_default()
    }

    fn record(&mut self, var: VarId, written: Written) {
        self.undo.push((var, self.written.insert(var, written).unwrap_or_default()));
    }

    fn define(&mut self, var: VarId, position: Position) {
        self.record(var, Written { whole: Some(position), parts: None });
        self.extend_lifetime(var, (position, position));
    }

    fn write(&mut self, view: &Tensor, position: Position) {
        if view.covers_variable() && view.shifts.is_empty() {
            return self.define(view.var, position);
        }
        self.extend_lifetime(view.var, (position, position));
        self.write_part(view, position);
    }

    fn write_part(&mut self, view: &Tensor, position: Position) {
        let is_loop_index = |var: VarId| self.loops.iter().any(|&(_, index)| index == Some(var));
        if view.shifts.is_empty() {
            let before = self.written(view.var);
            match self.parts.add(before.parts, view, position) {
                (parts, true) => self.record(view.var, Written { whole: Some(parts.first), parts: None }),
                (parts, false) => self.record(view.var, Written { parts: Some(parts), ..before }),
            }
        } else if view.shifts.iter().all(|shift| is_loop_index(shift.index.var)) {
            self.indexed.push((view.clone(), position));
        }
    }

    fn read(&mut self, view: &Tensor, position: Position) {
        let Written { whole, parts } = self.written(view.var);
        let is_same =
            |(written, _): &&(Tensor, Position)| written.var == view.var && written.walks_like(view);
        let in_this_trip = self.indexed.iter().rev().take_while(|_| !view.shifts.is_empty()).find(is_same);
        let in_parts = parts.filter(|&parts| self.parts.contain(parts, view)).map(|parts| parts.first);
        self.keep_alive(view.var, in_this_trip.map(|&(_, at)| at).or(in_parts).or(whole), position);
    }

    /// Keeps what was written from `start` on, or else the initial values, up to a read at `position`.
    fn keep_alive(&mut self, var: VarId, start: Option<Position>, position: Position) {
        self.liveness.initial.extend(start.is_none().then_some(var));
        let mut loops = self.loops.iter().map(|&(lifetime, _)| lifetime);
        let carried_round = loops.find(|&(loop_start, _)| start.is_none_or(|start| start < loop_start));
        self.extend_lifetime(
            var,
            (start.unwrap_or(Position::new(0)), carried_round.map_or(position, |(_, end)| end)),
        );
    }

    fn extend_lifetime(&mut self, var: VarId, (start, end): Lifetime) {
        let lifetimes = self.liveness.lifetimes.entry(var).or_default();
        match lifetimes.last_mut() {
            Some(last) if last.0 == start => last.1 = last.1.max(end),
            _ => lifetimes.push((start, end)),
        }
    }
}
