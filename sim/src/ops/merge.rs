//! Merging the steps of independent updates, so that they share compute sets and exchanges.

use backend::error::Result;
use backend::program::{Action, ProgramNode};

use crate::graph::Graph;

impl Graph {
    /// Appends `build(0)` to `build(count - 1)`, which must not depend on each other, interleaved: where
    /// they have the same op in the same place, its steps become one.
    pub(crate) fn merged(
        &mut self,
        count: usize,
        mut build: impl FnMut(&mut Graph, usize) -> Result<()>,
    ) -> Result<()> {
        // Merging takes time in the square of this, and more would save next to nothing.
        const MOST: usize = 512;
        for first in (0..count).step_by(MOST) {
            let parts = first..count.min(first + MOST);
            let bodies =
                parts.map(|part| self.scope_body(|graph| build(graph, part))).collect::<Result<_>>()?;
            let nodes = self.interleave(bodies);
            self.block.nodes.extend(nodes);
        }
        Ok(())
    }

    /// Takes from the front of the lists in rounds, so that each keeps its own order.
    fn interleave(&mut self, lists: Vec<Vec<ProgramNode>>) -> Vec<ProgramNode> {
        let mut lists: Vec<_> = lists.into_iter().map(|list| list.into_iter().peekable()).collect();
        let mut merged = Vec::new();
        while let Some(leader) = (0..lists.len()).rev().max_by_key(|&list| lists[list].len())
            && let Some(mut first) = lists[leader].next()
        {
            let mut bodies = Vec::new();
            for (_, list) in lists.iter_mut().enumerate().filter(|&(list, _)| list != leader) {
                if let Some(ProgramNode::Scope { body, .. }) =
                    list.next_if(|other| self.absorb(&first, other))
                {
                    bodies.push(body);
                }
            }
            if let ProgramNode::Scope { body, .. } = &mut first {
                bodies.insert(0, std::mem::take(body));
                *body = self.interleave(bodies);
            }
            merged.push(first);
        }
        merged
    }

    /// Whether `other` can join `first`. If both are steps, it has then done so.
    fn absorb(&mut self, first: &ProgramNode, other: &ProgramNode) -> bool {
        match (first, other) {
            (ProgramNode::Scope { label: a, .. }, ProgramNode::Scope { label: b, .. }) => a == b,
            // Only the first remark of a kind is ever shown.
            (ProgramNode::Remark { code: a, .. }, ProgramNode::Remark { code: b, .. }) => a == b,
            (&ProgramNode::Step(a), &ProgramNode::Step(b)) if self.steps[a].ipu == self.steps[b].ipu => {
                match self
                    .steps
                    .raw
                    .get_disjoint_mut([a.index(), b.index()])
                    .map(|pair| pair.map(|s| &mut s.action))
                {
                    Ok([Action::Map(a), Action::Map(b)]) => {
                        a.append(b);
                        true
                    }
                    Ok([Action::Reduce(a), Action::Reduce(b)]) => {
                        a.append(b);
                        true
                    }
                    Ok([Action::Copy(a), Action::Copy(b)]) => {
                        let fixed = !a[0].has_run_time_indices() && !b[0].has_run_time_indices();
                        fixed.then(|| a.append(b)).is_some()
                    }
                    _ => false,
                }
            }
            _ => false,
        }
    }
}
