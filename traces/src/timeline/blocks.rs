//! The program as its decisions, and the pieces of fixed code between them.

use std::rc::Rc;

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::pieces::Stretch;
use super::table::{PieceId, Table};
use crate::profile::{Barrier, Node, Profile};

pub(crate) type Block = Rc<[Op]>;

#[derive(Clone)]
pub(crate) enum Op {
    Piece(PieceId),
    /// Fixed code in which replicas meet. `whole` is `apart` and then `together`.
    Meet {
        apart: PieceId,
        together: PieceId,
        whole: PieceId,
    },
    Repeat {
        count: u64,
        body: Block,
    },
    /// `trip` is the loop's body and then its test. The first test comes before this op.
    While {
        site: usize,
        trip: Block,
    },
    Branch {
        site: usize,
        arms: Rc<[Block]>,
    },
}

/// Lowers nodes to blocks.
pub(crate) struct Blocks<'a> {
    profile: &'a Profile,
    pub table: Table<'a>,
    /// Each scope that has scopes inside it, with all of its steps.
    pub(super) scopes: IndexMap<String, Vec<usize>, FxBuildHasher>,
    /// While lowering: the enclosing scope's name, and the steps so far.
    prefix: String,
    steps_seen: Vec<usize>,
}

#[derive(Default)]
struct Draft {
    ops: Vec<Op>,
    fixed: Stretch,
}

impl<'a> Blocks<'a> {
    pub fn new(profile: &'a Profile) -> Self {
        Self {
            profile,
            table: Table::new(profile),
            scopes: IndexMap::default(),
            prefix: String::new(),
            steps_seen: Vec::new(),
        }
    }

    pub fn lower<'n>(&mut self, nodes: impl IntoIterator<Item = &'n Node>) -> Block {
        let draft = self.draft(nodes);
        self.finish(draft)
    }

    fn draft<'n>(&mut self, nodes: impl IntoIterator<Item = &'n Node>) -> Draft {
        let mut draft = Draft::default();
        nodes.into_iter().for_each(|node| self.add(node, &mut draft));
        draft
    }

    fn add(&mut self, node: &Node, draft: &mut Draft) {
        let decision = match node {
            Node::Step(step) => return self.add_step(*step, &mut draft.fixed),
            Node::Scope { label, body } => return self.add_scope(label, body, draft),
            Node::Repeat { count, body } => match self.draft(body) {
                body if body.ops.is_empty() => {
                    return draft.fixed.append(&body.fixed, *count, &mut self.table.epochs);
                }
                body => Op::Repeat { count: *count, body: self.finish(body) },
            },
            Node::While { site, test, body } => {
                let (test, mut trip) = (self.draft(test), self.draft(body));
                self.extend(draft, &test);
                self.extend(&mut trip, &test);
                Op::While { site: *site, trip: self.finish(trip) }
            }
            Node::Branch { site, arms } => {
                Op::Branch { site: *site, arms: arms.iter().map(|arm| self.lower(arm)).collect() }
            }
        };
        self.flush(draft);
        draft.ops.push(decision);
    }

    fn add_step(&mut self, step: usize, fixed: &mut Stretch) {
        let barrier = self.profile.steps[step].barrier;
        if barrier == Barrier::Replicas {
            fixed.together.get_or_insert_default();
        }
        if barrier != Barrier::None {
            fixed.end().barrier(&mut self.table.epochs);
        }
        fixed.end().tail.push((step, 1));
        self.steps_seen.push(step);
    }

    fn add_scope(&mut self, label: &str, body: &[Node], draft: &mut Draft) {
        let (outer_length, first_step) = (self.prefix.len(), self.steps_seen.len());
        self.prefix.push_str(label);
        let scope = has_scopes(body).then(|| {
            let entry = self.scopes.entry(self.prefix.clone());
            let scope = entry.index();
            entry.or_default();
            draft.fixed.end().tail.push((self.profile.steps.len() + scope, 1));
            scope
        });
        self.prefix.push('/');
        body.iter().for_each(|node| self.add(node, draft));
        self.prefix.truncate(outer_length);
        if let Some(scope) = scope {
            self.scopes[scope].extend(&self.steps_seen[first_step..]);
        }
    }

    fn extend(&mut self, draft: &mut Draft, other: &Draft) {
        if !other.ops.is_empty() {
            self.flush(draft);
            draft.ops.extend_from_slice(&other.ops);
        }
        draft.fixed.append(&other.fixed, 1, &mut self.table.epochs);
    }

    fn flush(&mut self, draft: &mut Draft) {
        match std::mem::take(&mut draft.fixed) {
            Stretch { apart, together: Some(together) } => {
                let mut whole = apart.clone();
                whole.append(&together, 1, &mut self.table.epochs);
                let [apart, together, whole] = [apart, together, whole].map(|piece| self.table.add(piece));
                draft.ops.push(Op::Meet { apart, together, whole });
            }
            Stretch { apart, .. } if apart.is_empty() => {}
            Stretch { apart, .. } => draft.ops.push(Op::Piece(self.table.add(apart))),
        }
    }

    fn finish(&mut self, mut draft: Draft) -> Block {
        self.flush(&mut draft);
        draft.ops.into()
    }
}

fn has_scopes(nodes: &[Node]) -> bool {
    nodes.iter().any(|node| match node {
        Node::Step(_) => false,
        Node::Scope { .. } => true,
        Node::Repeat { body, .. } => has_scopes(body),
        Node::While { test, body, .. } => has_scopes(test) || has_scopes(body),
        Node::Branch { arms, .. } => arms.iter().any(|arm| has_scopes(arm)),
    })
}
