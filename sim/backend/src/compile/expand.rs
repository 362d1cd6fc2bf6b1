//! The program with its calls expanded, its steps named, and everything numbered in program order.

use std::sync::Arc;

use traces::profile::Warning;
use traces::schedule::Pipeline;

use super::caller_names::CallerNames;
use crate::ids::{Position, StepId, VarId};
use crate::program::{Action, LoopIndex, LoweredProgram, ProgramNode, While, walk};
use crate::tensor::Tensor;

/// It takes the positions from `start` to `end`, both included. A block's `end` comes after all that is in it.
pub struct Item<'g> {
    pub start: Position,
    pub end: Position,
    pub kind: ItemKind<'g>,
}

pub enum ItemKind<'g> {
    /// `valued` is what the `values` of a user's compute set have just written.
    Step {
        step: StepId,
        name: Arc<str>,
        names: CallerNames,
        free: bool,
        valued: Vec<VarId>,
    },
    Define(VarId),
    Scope {
        label: &'g str,
        body: Vec<Item<'g>>,
    },
    Free(Vec<Item<'g>>),
    /// Runs at no cost, unless such an item for `state` has run before.
    Once {
        state: VarId,
        body: Vec<Item<'g>>,
    },
    Repeat {
        count: u64,
        index: Option<LoopIndex>,
        body: Vec<Item<'g>>,
    },
    While {
        site: usize,
        name: Arc<str>,
        looping: &'g While,
        test: Vec<Item<'g>>,
        body: Vec<Item<'g>>,
    },
    Switch {
        site: usize,
        name: Arc<str>,
        control: &'g Tensor,
        cases: &'g [i64],
        arms: Vec<Vec<Item<'g>>>,
    },
    Pipeline(Pipeline<Item<'g>>),
}

pub struct Expanded<'g> {
    pub items: Vec<Item<'g>>,
    /// How many of them decide something at run time.
    pub sites: usize,
    /// The first remark of each kind.
    pub warnings: Vec<Warning>,
}

pub(super) fn expand<'g>(program: &'g LoweredProgram<'g>) -> Expanded<'g> {
    let mut expansion = Expansion::new(program);
    let (mut items, load) = (Vec::new(), Enclosure::of_load());
    for (_, nodes) in program.prologue.iter().filter(|&&(var, _)| program.initial(var).is_none()) {
        items.push(expansion.item(|expansion| ItemKind::Free(expansion.block(nodes, &load))));
    }
    items.extend(expansion.block(program.nodes, &Enclosure::default()));
    Expanded { items, sites: expansion.sites, warnings: expansion.warnings }
}

/// Some nodes on their own, such as a function's body.
pub(super) fn expand_nodes<'g>(program: &'g LoweredProgram<'g>, nodes: &'g [ProgramNode]) -> Vec<Item<'g>> {
    Expansion::new(program).block(nodes, &Enclosure::default())
}

struct Expansion<'g> {
    program: &'g LoweredProgram<'g>,
    position: Position,
    sites: usize,
    warnings: Vec<Warning>,
}

/// What a block inherits from the nodes round it.
#[derive(Clone, Default)]
struct Enclosure {
    /// The labels of the scopes, joined by `/`.
    name: Arc<str>,
    names: CallerNames,
    free: bool,
}

impl Enclosure {
    fn of_load() -> Self {
        Self { name: "load".into(), free: true, ..Self::default() }
    }
}

impl<'g> Expansion<'g> {
    fn new(program: &'g LoweredProgram<'g>) -> Self {
        Self { program, position: Position::new(0), sites: 0, warnings: Vec::new() }
    }

    fn item(&mut self, kind: impl FnOnce(&mut Self) -> ItemKind<'g>) -> Item<'g> {
        let start = self.position;
        let kind = kind(self);
        self.position += 1;
        Item { start, end: self.position - 1, kind }
    }

    fn block(&mut self, nodes: &'g [ProgramNode], outer: &Enclosure) -> Vec<Item<'g>> {
        let mut items = Vec::with_capacity(nodes.len());
        for (number, node) in nodes.iter().enumerate() {
            match node {
                ProgramNode::Call { callee, arguments } => {
                    let names = outer.names.entering(self.program, arguments);
                    items.extend(self.block(&callee.body, &Enclosure { names, ..outer.clone() }));
                }
                ProgramNode::Once { state, .. } if self.program.initial(*state).is_some() => {}
                ProgramNode::Remark { code, text } => {
                    if !self.warnings.iter().any(|warning| warning.code == *code) {
                        let message = format!("{text}, first at `{}`", outer.name);
                        self.warnings.push(Warning { code: (*code).to_owned(), message });
                    }
                }
                _ => items.push(self.item(|expansion| expansion.kind(node, &nodes[..number], outer))),
            }
        }
        items
    }

    fn kind(&mut self, node: &'g ProgramNode, earlier: &[ProgramNode], outer: &Enclosure) -> ItemKind<'g> {
        let Enclosure { name, names, free } = outer.clone();
        match node {
            &ProgramNode::Step(step) => {
                ItemKind::Step { step, name, names, free, valued: self.valued(step, earlier) }
            }
            &ProgramNode::Define(var) => ItemKind::Define(var),
            ProgramNode::Scope { label, body, .. } => {
                let name = if name.is_empty() { label.clone() } else { format!("{name}/{label}") };
                ItemKind::Scope {
                    label,
                    body: self.block(body, &Enclosure { name: name.into(), names, free }),
                }
            }
            ProgramNode::Free(body) => {
                ItemKind::Free(self.block(body, &Enclosure { name, names, free: true }))
            }
            ProgramNode::Once { state, body } => {
                ItemKind::Once { state: *state, body: self.block(body, &Enclosure::of_load()) }
            }
            ProgramNode::Call { .. } | ProgramNode::Remark { .. } => unreachable!("these make no item"),
            ProgramNode::Repeat { count, index, body } => {
                ItemKind::Repeat { count: *count, index: *index, body: self.block(body, outer) }
            }
            ProgramNode::While(looping) => {
                let site = self.site();
                let (test, body) = (self.block(&looping.test, outer), self.block(&looping.body, outer));
                ItemKind::While { site, name, looping, test, body }
            }
            ProgramNode::Switch { control, cases, arms } => {
                let site = self.site();
                let arms = arms.iter().map(|arm| self.block(arm, outer)).collect();
                ItemKind::Switch { site, name, control, cases, arms }
            }
            ProgramNode::Pipeline(pipeline) => {
                ItemKind::Pipeline(pipeline.map(|part| self.block(&part.nodes, outer)))
            }
        }
    }

    fn site(&mut self) -> usize {
        self.sites += 1;
        self.sites - 1
    }

    fn valued(&self, step: StepId, earlier: &[ProgramNode]) -> Vec<VarId> {
        let mut written = Vec::new();
        if let (Action::User(_), Some(ProgramNode::Free(values))) =
            (&self.program.steps[step].action, earlier.last())
        {
            walk(values, &mut |node| {
                if let ProgramNode::Step(step) = *node {
                    written.extend(self.program.steps[step].action.variables().1);
                }
            });
        }
        written
    }
}

impl<'g> Item<'g> {
    /// The blocks directly inside it.
    pub fn blocks(&self) -> impl Iterator<Item = &[Item<'g>]> {
        let (first, others): (Option<&Vec<Item>>, &[Vec<Item>]) = match &self.kind {
            ItemKind::Step { .. } | ItemKind::Define(_) | ItemKind::Pipeline(_) => (None, &[]),
            ItemKind::Scope { body, .. }
            | ItemKind::Free(body)
            | ItemKind::Once { body, .. }
            | ItemKind::Repeat { body, .. } => (Some(body), &[]),
            ItemKind::While { test, body, .. } => (Some(test), std::slice::from_ref(body)),
            ItemKind::Switch { arms, .. } => (None, arms),
        };
        let phases = if let ItemKind::Pipeline(pipeline) = &self.kind { pipeline.phases() } else { &[] };
        first
            .into_iter()
            .chain(others)
            .chain(phases.iter().flatten().map(|part| &part.nodes))
            .map(Vec::as_slice)
    }
}

/// Visits every item in these and inside them, in program order.
pub fn visit<'a, 'g>(items: &'a [Item<'g>], visitor: &mut dyn FnMut(&'a Item<'g>)) {
    for item in items {
        visitor(item);
        item.blocks().for_each(|block| visit(block, visitor));
    }
}
