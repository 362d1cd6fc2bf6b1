//! Which steps' values a run needs.

use std::collections::BTreeSet;

use isa::ElementType;

use super::bounds::doubtful_steps;
use crate::Graph;
use crate::compile::{Executable, Item, Kind, visit};
use crate::graph::{Action, ExchangeKind, Step, StepId, VarId};

pub(super) struct Needed {
    pub steps: Vec<bool>,
    /// The variables that those steps, the predicates and the outputs touch.
    pub variables: Vec<bool>,
    /// The positions of the steps that are left out, but whose indices may be out of range.
    pub doubtful: BTreeSet<usize>,
}

impl Needed {
    /// With values, that is every step but unread loop counters. Without, it is what predicates depend on.
    pub fn of(executable: &Executable, timing_only: bool) -> Self {
        let graph = executable.graph;
        let mut writers: Vec<Vec<StepId>> = vec![Vec::new(); graph.variables.len()];
        let mut wanted: Vec<VarId> = graph.output_vars.iter().copied().filter(|_| !timing_only).collect();
        let mut present = vec![false; graph.steps.len()];
        let doubtful = if timing_only { doubtful_steps(graph, &executable.items) } else { BTreeSet::new() };
        let mut steps = vec![false; graph.steps.len()];
        visit(&executable.items, &mut |item: &Item| match &item.kind {
            Kind::Step { step, .. } => {
                present[*step] = true;
                match &graph.steps[*step].action {
                    Action::Require(requirement) if !timing_only => {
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
            Kind::While { looping, .. } => match &looping.counter {
                Some(counter) => {
                    wanted.push(counter.limit.var);
                    present[counter.finish] = true;
                }
                None => wanted.push(looping.predicate.var),
            },
            Kind::Switch { control, .. } => wanted.push(control.var),
            _ => {}
        });
        let has_values =
            |step: &StepId| present[*step] && !matches!(graph.steps[*step].action, Action::User(_));
        for step in (0..graph.steps.len()).filter(has_values) {
            for var in graph.steps[step].action.variables().1 {
                writers[var].push(step);
                wanted.extend((!timing_only && !graph.steps[step].bookkeeping).then_some(var));
            }
        }
        let mut needed = Self { steps, variables: vec![false; graph.variables.len()], doubtful };
        while let Some(var) = wanted.pop() {
            needed.variables[var] = true;
            for step in std::mem::take(&mut writers[var]) {
                if !std::mem::replace(&mut needed.steps[step], true) {
                    let action = &graph.steps[step].action;
                    action.for_each_operand(|tensor, _| wanted.push(tensor.var));
                    if graph.float.stochastic && touches_halves(action) {
                        wanted.extend(&graph.step_counters);
                    }
                }
            }
        }
        needed
    }

    pub fn tells_replicas_apart(&self, graph: &Graph) -> bool {
        let differs = |step: &Step| match &step.action {
            Action::Collective(exchange) => exchange.kind != ExchangeKind::AllReduce,
            Action::Copy(_) => false,
            action => graph.float.stochastic && !step.shared_rounding && touches_halves(action),
        };
        graph.replica_index.as_ref().is_some_and(|index| self.variables[index.var])
            || graph
                .names
                .values()
                .any(|named| named.whole_shape.is_some() && self.variables[named.tensor.var])
            || graph.steps.iter().zip(&self.steps).any(|(step, &needed)| needed && differs(step))
    }
}

fn touches_halves(action: &Action) -> bool {
    let mut halves =
        matches!(action, Action::Map(maps) if maps.iter().any(|map| map.formula.uses(ElementType::F16)));
    action.for_each_operand(|tensor, _| halves |= tensor.ty == ElementType::F16);
    halves
}
