//! The program with its calls expanded, its steps named, and everything numbered in program order.

use std::sync::Arc;

use crate::graph::{Action, Node, StepId, VarId, While, walk};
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
    Repeat {
        count: u64,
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

/// The items, and how many of them decide something at run time.
pub(super) fn expand(graph: &Graph) -> (Vec<Item<'_>>, usize) {
    let mut expansion = Expansion { graph, position: 0, sites: 0 };
    let given = |var: VarId| {
        graph.names.get(&*graph.variables[var].name).is_some_and(|named| named.initial.is_some())
    };
    let mut items = Vec::new();
    for (_, nodes) in graph.prologue.iter().filter(|&&(var, _)| !given(var)) {
        items.push(expansion.item(|expansion| Kind::Free(expansion.block(nodes, &"load".into(), true))));
    }
    items.extend(expansion.block(&graph.block.nodes, &"".into(), false));
    (items, expansion.sites)
}

struct Expansion<'g> {
    graph: &'g Graph,
    position: usize,
    sites: usize,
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
            if let Node::Call(callee) = node {
                items.extend(self.block(&callee.body, name, free));
            } else {
                items.push(self.item(|expansion| expansion.kind(node, &nodes[..number], name, free)));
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
            Node::Call(_) => unreachable!("a call is replaced by its body"),
            Node::Repeat { count, body } => {
                Kind::Repeat { count: *count, body: self.block(body, name, free) }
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
            Kind::Scope { body, .. } | Kind::Free(body) | Kind::Repeat { body, .. } => (Some(body), &[]),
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
