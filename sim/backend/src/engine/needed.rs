//! Which steps' values a run needs.

use std::collections::BTreeSet;

use index_vec::{IndexVec, index_vec};
use isa::ElementType;
use rustc_hash::FxHashMap;

use super::bounds::doubtful_steps;
use super::counters::always_holds;
use crate::compile::{Executable, Item, ItemKind, visit};
use crate::ids::{Position, StepId, VarId};
use crate::program::{Action, CollectiveKind, LoweredProgram, Step};

pub(super) struct Needed {
    pub steps: IndexVec<StepId, bool>,
    /// The variables that those steps, the predicates and the outputs touch.
    pub variables: IndexVec<VarId, bool>,
    /// The positions of the steps that are left out, but whose indices may be out of range.
    pub doubtful: BTreeSet<Position>,
}

impl Needed {
    /// With values, that is every step but unread loop counters. Without, it is what predicates depend on.
    pub fn of(executable: &Executable, timing_only: bool) -> Self {
        let program = executable.program;
        let mut writers: IndexVec<VarId, Vec<StepId>> = index_vec![Vec::new(); program.variables.len()];
        let mut wanted: Vec<VarId> = program.output_vars.iter().copied().filter(|_| !timing_only).collect();
        let mut present: IndexVec<StepId, _> = index_vec![false; program.steps.len()];
        let doubtful = if timing_only { doubtful_steps(program, &executable.items) } else { BTreeSet::new() };
        let mut steps: IndexVec<StepId, _> = index_vec![false; program.steps.len()];
        let mut proofs = FxHashMap::default();
        let mut is_proven =
            |var| *proofs.entry(var).or_insert_with(|| always_holds(program, &executable.items, var));
        visit(&executable.items, &mut |item: &Item| match &item.kind {
            ItemKind::Step { step, .. } => {
                present[*step] = true;
                match &program.steps[*step].action {
                    Action::Require(requirement) if !timing_only || !is_proven(requirement.value.var) => {
                        steps[*step] = true;
                        wanted.push(requirement.value.var);
                    }
                    action if doubtful.contains(&item.start) => {
                        let indices = action.requirements().into_iter().map(|requirement| requirement.value);
                        wanted.extend(indices.filter(|index| index.var_len == 1).map(|index| index.var));
                    }
                    _ => {}
                }
            }
            ItemKind::While { looping, .. } => match &looping.counter {
                Some(counter) => {
                    wanted.push(counter.limit.var);
                    present[counter.finish] = true;
                }
                None => wanted.push(looping.predicate.var),
            },
            ItemKind::Switch { control, .. } => wanted.push(control.var),
            _ => {}
        });
        let has_values =
            |step: &StepId| present[*step] && !matches!(program.steps[*step].action, Action::User(_));
        for step in program.steps.indices().filter(has_values) {
            for var in program.steps[step].action.variables().1 {
                writers[var].push(step);
                wanted.extend((!timing_only && !program.steps[step].bookkeeping).then_some(var));
            }
        }
        let mut needed = Self { steps, variables: index_vec![false; program.variables.len()], doubtful };
        while let Some(var) = wanted.pop() {
            needed.variables[var] = true;
            for step in std::mem::take(&mut writers[var]) {
                if !std::mem::replace(&mut needed.steps[step], true) {
                    let action = &program.steps[step].action;
                    action.for_each_operand(|tensor, _| wanted.push(tensor.var));
                    if program.float.stochastic && touches_halves(action) {
                        wanted.extend(program.step_counters);
                    }
                }
            }
        }
        needed
    }

    pub fn tells_replicas_apart(&self, program: &LoweredProgram) -> bool {
        let differs = |step: &Step| match &step.action {
            Action::Collective(collective) => collective.kind != CollectiveKind::AllReduce,
            Action::Copy(_) | Action::LinkCopy(_) => false,
            action => program.float.stochastic && !step.shared_rounding && touches_halves(action),
        };
        program.replica_index.is_some_and(|index| self.variables[index])
            || program
                .names
                .values()
                .any(|named| named.whole_shape.is_some() && self.variables[named.tensor.var])
            || program.steps.iter().zip(&self.steps).any(|(step, &needed)| needed && differs(step))
    }
}

fn touches_halves(action: &Action) -> bool {
    let mut halves =
        matches!(action, Action::Map(maps) if maps.iter().any(|map| map.formula.uses(ElementType::F16)));
    action.for_each_operand(|tensor, _| halves |= tensor.ty == ElementType::F16);
    halves
}
