//! Finds the indices that a counted loop may take out of their tensors, without running the loop.
//!
//! A timing-only run skips a loop whose values nothing needs, so it would miss such a fault. This follows the
//! range of each integer that is made from loops' indices and constants, and the run then checks only the
//! indices that it cannot prove to be in range.

use std::collections::BTreeSet;

use isa::ElementType;
use rustc_hash::FxHashMap;
use vertices::formula::{Binary, Formula, Op};

use crate::array::decode;
use crate::compile::{Item, ItemKind, visit};
use crate::ids::{Position, VarId};
use crate::program::{Action, Counter, Init, Initial, LoweredProgram, Role};
use crate::tensor::Tensor;

/// The positions of the steps whose indices are in doubt.
pub(super) fn doubtful_steps(program: &LoweredProgram, items: &[Item]) -> BTreeSet<Position> {
    let mut analysis = RangeAnalysis { program, changed: FxHashMap::default(), doubtful: BTreeSet::new() };
    if program.steps.iter().any(|step| !step.action.requirements().is_empty()) {
        analysis.block(items);
    }
    analysis.doubtful
}

/// The least and the greatest value of a scalar.
#[derive(Clone, Copy)]
struct Interval {
    low: i128,
    high: i128,
    /// Whether a counted loop's index goes into it.
    counted: bool,
}

struct RangeAnalysis<'g> {
    program: &'g LoweredProgram<'g>,
    /// What has been written so far. `None` is a value that depends on data.
    changed: FxHashMap<VarId, Option<Interval>>,
    doubtful: BTreeSet<Position>,
}

impl RangeAnalysis<'_> {
    fn block(&mut self, items: &[Item]) {
        for item in items {
            match &item.kind {
                ItemKind::Step { step, .. } => self.step(&self.program.steps[*step].action, item.start),
                ItemKind::Scope { body, .. } | ItemKind::Free(body) => self.block(body),
                ItemKind::Define(_) | ItemKind::Repeat { count: 0, .. } => {}
                ItemKind::Repeat { count, index, body } => {
                    let index = index.map(|index| {
                        let last = i128::from(index.first) + i128::from(index.step) * i128::from(count - 1);
                        (
                            index.var,
                            if index.is_regular {
                                (index.first.into(), last)
                            } else {
                                limits(ElementType::U32)
                            },
                        )
                    });
                    self.uncertain(item, [&body[..]], index);
                }
                ItemKind::While { looping, test, body, .. } => {
                    self.uncertain(item, [&test[..]], None);
                    self.uncertain(
                        item,
                        [&body[..]],
                        looping.counter.as_ref().map(|counter| self.counts(counter)),
                    );
                }
                _ => self.uncertain(item, item.blocks(), None),
            }
        }
    }

    /// Blocks that may each run any number of times, in which `index` keeps to its range.
    fn uncertain<'b>(
        &mut self,
        owner: &Item,
        blocks: impl IntoIterator<Item = &'b [Item<'b>]>,
        index: Option<(VarId, (i128, i128))>,
    ) {
        let mut written = Vec::new();
        visit(std::slice::from_ref(owner), &mut |item| {
            if let ItemKind::Step { step, .. } = item.kind {
                written.extend(self.program.steps[step].action.variables().1);
            }
        });
        written.sort_unstable();
        written.dedup();
        if !matches!(owner.kind, ItemKind::Switch { .. }) {
            self.changed.extend(written.iter().map(|&var| (var, None)));
        }
        for block in blocks {
            self.changed
                .extend(index.map(|(var, (low, high))| (var, Some(Interval { low, high, counted: true }))));
            self.block(block);
            self.changed.extend(written.iter().map(|&var| (var, None)));
        }
    }

    /// A counted for loop's count, and the values that its body sees.
    fn counts(&self, counter: &Counter) -> (VarId, (i128, i128)) {
        let (var, ty) = (self.program.steps[counter.advance].action.variables().1[0], counter.limit.ty);
        let (first, step) = (decode(ty, counter.initial) as i128, i128::from(counter.step as i32));
        let limit =
            self.interval(&counter.limit).filter(|limit| limit.low == limit.high).map(|limit| limit.low);
        match limit.filter(|limit| step != 0 && (limit - first) % step == 0 && (limit - first) / step > 0) {
            Some(limit) => (var, (first.min(limit - step), first.max(limit - step))),
            None => (var, limits(ty)),
        }
    }

    fn step(&mut self, action: &Action, position: Position) {
        for requirement in action.requirements() {
            let (low, high) = requirement.allowed.into_inner();
            let may_leave =
                |index: Interval| index.counted && (index.low < low.into() || index.high > high.into());
            if self.interval(&requirement.value).is_some_and(may_leave) {
                self.doubtful.insert(position);
            }
        }
        let result = match action {
            Action::Map(maps) if let [map] = &maps[..] => {
                let inputs: Option<Vec<_>> = map.inputs.iter().map(|input| self.interval(input)).collect();
                inputs.map(|inputs| evaluate(&map.formula, &inputs))
            }
            Action::Copy(copies) if let [copy] = &copies[..] => self.interval(&copy.src),
            _ => None,
        };
        self.changed.extend(action.variables().1.into_iter().map(|var| (var, result)));
    }

    fn interval(&self, tensor: &Tensor) -> Option<Interval> {
        if tensor.var_len != 1 {
            return None;
        } else if self.program.replica_index == Some(tensor.var) {
            return Some(Interval { low: 0, high: i128::from(self.program.replicas) - 1, counted: false });
        }
        self.changed.get(&tensor.var).copied().unwrap_or_else(|| {
            let (low, high) = match self.program.initial(tensor.var) {
                None if self.program.variables[tensor.var].role == Role::Temporary => return None,
                None => (0, 0),
                Some(Initial::Given(Init::Constant(value))) => (*value as i128, *value as i128),
                Some(_) => limits(tensor.ty),
            };
            Some(Interval { low, high, counted: false })
        })
    }
}

/// Any operation that is not followed here, or that may wrap, can give any value of its type.
fn evaluate(formula: &Formula, inputs: &[Interval]) -> Interval {
    let mut ranges: Vec<(i128, i128)> = Vec::new();
    for node in &formula.nodes {
        let range = match node.op {
            _ if !node.ty.is_integer() => None,
            Op::Input(input) => Some((inputs[input].low, inputs[input].high)),
            Op::Constant(bits) => Some((decode(node.ty, bits) as i128, decode(node.ty, bits) as i128)),
            Op::Cast(from) => Some(ranges[from]),
            Op::Binary(op, a, b) => combine(op, ranges[a], ranges[b]),
            Op::Select(_, a, b) => Some((ranges[a].0.min(ranges[b].0), ranges[a].1.max(ranges[b].1))),
            _ => None,
        };
        let (least, most) = limits(node.ty);
        ranges.push(range.filter(|&(low, high)| low >= least && high <= most).unwrap_or((least, most)));
    }
    let (low, high) = ranges[ranges.len() - 1];
    Interval { low, high, counted: inputs.iter().any(|input| input.counted) }
}

fn combine(op: Binary, a: (i128, i128), b: (i128, i128)) -> Option<(i128, i128)> {
    let over_corners = |function: fn(i128, i128) -> i128| {
        let corners = [(a.0, b.0), (a.0, b.1), (a.1, b.0), (a.1, b.1)].map(|(a, b)| function(a, b));
        corners.into_iter().min().zip(corners.into_iter().max())
    };
    match op {
        Binary::Add => over_corners(|a, b| a + b),
        Binary::Subtract => over_corners(|a, b| a - b),
        Binary::Multiply => over_corners(|a, b| a * b),
        Binary::Minimum => over_corners(i128::min),
        Binary::Maximum => over_corners(i128::max),
        Binary::Divide if b.0 > 0 => over_corners(|a, b| a / b),
        Binary::ShiftRight if b.0 >= 0 && b.1 < 32 => over_corners(|a, b| a >> b),
        Binary::Remainder if a.0 >= 0 && b.0 > 0 => Some((0, a.1.min(b.1 - 1))),
        Binary::And if a.0 >= 0 && b.0 >= 0 => Some((0, a.1.min(b.1))),
        _ => None,
    }
}

/// A float is given a range that no integer type holds.
fn limits(ty: ElementType) -> (i128, i128) {
    let count = if ty.is_float() { 1 << 40 } else { 1 << (8 * ty.size()) };
    if ty.is_float() || ty.is_signed_integer() { (-count / 2, count / 2 - 1) } else { (0, count - 1) }
}
