//! The program with its calls expanded, its steps named, and everything numbered in program order.

use std::sync::Arc;

use traces::profile::Warning;

use crate::graph::{Action, LoopIndex, Node, StepId, VarId, While, walk};
use crate::{Graph, Tensor};

/// It takes the positions from `start` to `end`, both included. A block's `end` comes after all that is in it.
pub(crate) struct Item<'g> {
    pub start: usize,
    pub end: usize,
    pub kind: Kind<'g>,
}

pub(crate) enum Kind<'g> {
    /// `valued` is what the `values` of a user's compute set have just written.
    Step {
        step: StepId,
        name: Arc<str>,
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
}

pub(super) struct Expanded<'g> {
    pub items: Vec<Item<'g>>,
    /// How many of them decide something at run time.
    pub sites: usize,
    /// The first remark of each kind.
    pub warnings: Vec<Warning>,
}

pub(super) fn expand(graph: &Graph) -> Expanded<'_> {
    let mut expansion = Expansion { graph, position: 0, sites: 0, warnings: Vec::new() };
    let mut items = Vec::new();
    for (_, nodes) in graph.prologue.iter().filter(|&&(var, _)| !is_given(graph, var)) {
        items.push(expansion.item(|expansion| Kind::Free(expansion.block(nodes, &"load".into(), true))));
    }
    items.extend(expansion.block(&graph.block.nodes, &"".into(), false));
    Expanded { items, sites: expansion.sites, warnings: expansion.warnings }
}

fn is_given(graph: &Graph, var: VarId) -> bool {
    graph.has_initial_values(&graph.variables[var].name)
}

struct Expansion<'g> {
    graph: &'g Graph,
    position: usize,
    sites: usize,
    warnings: Vec<Warning>,
}

impl<'g> Expansion<'g> {
    fn item(&mut self, kind: impl FnOnce(&mut Self) -> Kind<'g>) -> Item<'g> {
        let start = self.position;
        let kind = kind(self);
        self.position += 1;
        Item { start, end: self.position - 1, kind }
    }

    fn block(&mut self, nodes: &'g [Node], name: &Arc<str>, free: bool) -> Vec<Item<'g>> {
        let mut items = Vec::with_capacity(nodes.len());
        for (number, node) in nodes.iter().enumerate() {
            match node {
                Node::Call(callee) => items.extend(self.block(&callee.body, name, free)),
                Node::Once { state, .. } if is_given(self.graph, *state) => {}
                Node::Remark { code, text } => {
                    if !self.warnings.iter().any(|warning| warning.code == *code) {
                        let message = format!("{text}, first at `{name}`");
                        self.warnings.push(Warning { code: (*code).to_owned(), message });
                    }
                }
                _ => items.push(self.item(|expansion| expansion.kind(node, &nodes[..number], name, free))),
            }
        }
        items
    }

    fn kind(&mut self, node: &'g Node, earlier: &[Node], name: &Arc<str>, free: bool) -> Kind<'g> {
        match node {
            &Node::Step(step) => {
                Kind::Step { step, name: name.clone(), free, valued: self.valued(step, earlier) }
            }
            &Node::Define(var) => Kind::Define(var),
            Node::Scope { label, body } => {
                let path = if name.is_empty() { label.clone() } else { format!("{name}/{label}") };
                Kind::Scope { label, body: self.block(body, &path.into(), free) }
            }
            Node::Free(body) => Kind::Free(self.block(body, name, true)),
            Node::Once { state, body } => {
                Kind::Once { state: *state, body: self.block(body, &"load".into(), true) }
            }
            Node::Call(_) | Node::Remark { .. } => unreachable!("these make no item"),
            Node::Repeat { count, index, body } => {
                Kind::Repeat { count: *count, index: *index, body: self.block(body, name, free) }
            }
            Node::While(looping) => {
                let site = self.site();
                let (test, body) =
                    (self.block(&looping.test, name, free), self.block(&looping.body, name, free));
                Kind::While { site, name: name.clone(), looping, test, body }
            }
            Node::Switch { control, cases, arms } => {
                let site = self.site();
                let arms = arms.iter().map(|arm| self.block(arm, name, free)).collect();
                Kind::Switch { site, name: name.clone(), control, cases, arms }
            }
        }
    }

    fn site(&mut self) -> usize {
        self.sites += 1;
        self.sites - 1
    }

    fn valued(&self, step: StepId, earlier: &[Node]) -> Vec<VarId> {
        let mut written = Vec::new();
        if let (Action::User(_), Some(Node::Free(values))) = (&self.graph.steps[step].action, earlier.last())
        {
            walk(values, &mut |node| {
                if let Node::Step(step) = *node {
                    written.extend(self.graph.steps[step].action.variables().1);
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
            Kind::Step { .. } | Kind::Define(_) => (None, &[]),
            Kind::Scope { body, .. }
            | Kind::Free(body)
            | Kind::Once { body, .. }
            | Kind::Repeat { body, .. } => (Some(body), &[]),
            Kind::While { test, body, .. } => (Some(test), std::slice::from_ref(body)),
            Kind::Switch { arms, .. } => (None, arms),
        };
        first.into_iter().chain(others).map(Vec::as_slice)
    }
}

/// Visits every item in these and inside them, in program order.
pub(crate) fn visit<'a, 'g>(items: &'a [Item<'g>], visitor: &mut dyn FnMut(&'a Item<'g>)) {
    for item in items {
        visitor(item);
        item.blocks().for_each(|block| visit(block, visitor));
    }
}
