//! When each variable's values are needed. What is live into a loop is live throughout it.

use std::collections::BTreeMap;

use super::{Item, Kind};
use crate::graph::VarId;
use crate::{Graph, Tensor};

pub(crate) struct Liveness {
    /// For each variable, the positions where it is live: first and last, in order and apart.
    pub spans: Vec<Vec<(usize, usize)>>,
    /// For each variable, whether its initial values can be seen.
    pub initial: Vec<bool>,
    /// The position after the program, where the outputs are read.
    pub end: usize,
}

impl Liveness {
    pub(super) fn of(graph: &Graph, items: &[Item]) -> Self {
        let count = graph.variables.len();
        let end = items.last().map_or(0, |item| item.end + 1);
        let mut analysis = Analysis {
            graph,
            liveness: Self { spans: vec![Vec::new(); count], initial: vec![false; count], end },
            defined: vec![None; count],
            undo: Vec::new(),
            loops: Vec::new(),
            partial: BTreeMap::new(),
        };
        analysis.block(items);
        graph.output_vars.iter().for_each(|&var| analysis.read(var, end));
        let mut liveness = analysis.liveness;
        for spans in &mut liveness.spans {
            spans.sort_unstable();
            spans.dedup_by(|next, kept| {
                let touches = next.0 <= kept.1;
                kept.1 = if touches { kept.1.max(next.1) } else { kept.1 };
                touches
            });
        }
        liveness
    }
}

struct Analysis<'g> {
    graph: &'g Graph,
    liveness: Liveness,
    /// For each variable, its latest whole write that every path to here passes.
    defined: Vec<Option<usize>>,
    /// The earlier entries of `defined`, to go back to after a block that may not run.
    undo: Vec<(VarId, Option<usize>)>,
    /// The positions of the enclosing loops, outermost first.
    loops: Vec<(usize, usize)>,
    /// Writes of parts, with no read or control flow since, which may yet add up to a whole.
    partial: BTreeMap<VarId, Parts>,
}

struct Parts {
    first: usize,
    last: usize,
    elements: u64,
    runs: Vec<(u64, u64)>,
}

impl Analysis<'_> {
    fn block(&mut self, items: &[Item]) {
        self.abandon_parts();
        items.iter().for_each(|item| self.item(item));
        self.abandon_parts();
    }

    fn item(&mut self, item: &Item) {
        match &item.kind {
            Kind::Step { step, valued, .. } => {
                self.graph.steps[*step].action.for_each_operand(|tensor, written| {
                    match written && !valued.contains(&tensor.var) {
                        true => self.write(tensor, item.start),
                        false => self.read(tensor.var, item.start),
                    }
                })
            }
            Kind::Define(var) => self.define(*var, item.start),
            Kind::Scope { body, .. } | Kind::Free(body) => body.iter().for_each(|item| self.item(item)),
            Kind::Once { body, .. } => drop(self.optional(body)),
            Kind::Repeat { count: 0, body, .. } => self.in_loop(item, &[], body),
            Kind::Repeat { body, .. } => self.in_loop(item, body, &[]),
            Kind::While { test, body, .. } => self.in_loop(item, test, body),
            Kind::Switch { arms, .. } => {
                self.abandon_parts();
                let defined: Vec<Vec<VarId>> = arms.iter().map(|arm| self.optional(arm)).collect();
                for &var in
                    defined[0].iter().filter(|var| defined.iter().all(|arm| arm.binary_search(var).is_ok()))
                {
                    self.define(var, item.start);
                }
            }
        }
    }

    fn in_loop(&mut self, item: &Item, always: &[Item], maybe: &[Item]) {
        self.abandon_parts();
        self.loops.push((item.start, item.end));
        self.block(always);
        self.optional(maybe);
        self.loops.pop();
    }

    /// A block that may not run. Returns the variables that it writes whole.
    fn optional(&mut self, items: &[Item]) -> Vec<VarId> {
        let mark = self.undo.len();
        self.block(items);
        let mut written = Vec::new();
        for (var, earlier) in self.undo.drain(mark..).rev() {
            self.defined[var] = earlier;
            written.push(var);
        }
        written.sort_unstable();
        written
    }

    fn write(&mut self, tensor: &Tensor, position: usize) {
        let var = tensor.var;
        if tensor.covers_variable() && tensor.shifts.is_empty() {
            self.abandon(var);
            return self.define(var, position);
        }
        let Some(run) = tensor.as_run() else { return self.read(var, position) };
        let parts = self.partial.entry(var).or_insert(Parts {
            first: position,
            last: position,
            elements: 0,
            runs: Vec::new(),
        });
        parts.last = position;
        parts.elements += tensor.elements();
        parts.runs.push((run.start, run.end));
        if parts.elements >= tensor.var_len {
            parts.runs.sort_unstable();
            let covered = parts
                .runs
                .iter()
                .fold(0, |covered, &(start, end)| if start <= covered { end.max(covered) } else { covered });
            if covered == tensor.var_len {
                let first = parts.first;
                self.partial.remove(&var);
                self.define(var, first);
            }
            self.read(var, position);
        }
    }

    fn define(&mut self, var: VarId, position: usize) {
        self.abandon(var);
        self.undo.push((var, self.defined[var].replace(position)));
        self.liveness.spans[var].push((position, position));
    }

    fn read(&mut self, var: VarId, position: usize) {
        self.partial.remove(&var);
        let defined = self.defined[var];
        self.liveness.initial[var] |= defined.is_none();
        let carried = self.loops.iter().find(|&&(start, _)| defined.is_none_or(|defined| defined < start));
        let span = (defined.unwrap_or(0), carried.map_or(position, |&(_, end)| end));
        match self.liveness.spans[var].last_mut() {
            Some(last) if last.0 == span.0 => last.1 = last.1.max(span.1),
            _ => self.liveness.spans[var].push(span),
        }
    }

    /// A write of a part keeps the rest, so it counts as a read.
    fn abandon(&mut self, var: VarId) {
        if let Some(parts) = self.partial.get(&var) {
            self.read(var, parts.last);
        }
    }

    fn abandon_parts(&mut self) {
        while let Some((&var, _)) = self.partial.first_key_value() {
            self.abandon(var);
        }
    }
}
