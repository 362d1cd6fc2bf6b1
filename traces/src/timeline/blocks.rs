//! Lowers a program to its decisions and the branch-free segments between them.

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::cache::SegmentCache;
use super::op::{TimingBlock, TimingOp};
use super::segments::SplitSegment;
use crate::profile::{Barrier, Profile, ProfileNode};

/// Lowers a profile's nodes to blocks, and adds their segments to the cache.
pub(crate) struct BlockBuilder<'a> {
    profile: &'a Profile,
    pub cache: SegmentCache<'a>,
    /// The full name of each scope that has scopes inside it, with all of its steps.
    pub(super) scopes: IndexMap<String, Vec<usize>, FxBuildHasher>,
    /// The full name of the scope that is being lowered, with a `/` at its end.
    prefix: String,
    /// The steps that have been lowered so far. Each scope owns a range of them.
    steps_seen: Vec<usize>,
}

/// A block that is being built: its finished ops, and then the segment that is still growing.
#[derive(Default)]
struct PartialBlock {
    ops: Vec<TimingOp>,
    segment: SplitSegment,
}

impl<'a> BlockBuilder<'a> {
    pub fn new(profile: &'a Profile) -> Self {
        Self {
            profile,
            cache: SegmentCache::new(profile),
            scopes: IndexMap::default(),
            prefix: String::new(),
            steps_seen: Vec::new(),
        }
    }

    pub fn lower<'n>(&mut self, nodes: impl IntoIterator<Item = &'n ProfileNode>) -> TimingBlock {
        let block = self.start_block(nodes);
        self.finish(block)
    }

    fn start_block<'n>(&mut self, nodes: impl IntoIterator<Item = &'n ProfileNode>) -> PartialBlock {
        let mut block = PartialBlock::default();
        nodes.into_iter().for_each(|node| self.add(node, &mut block));
        block
    }

    fn add(&mut self, node: &ProfileNode, block: &mut PartialBlock) {
        let decision = match node {
            ProfileNode::Step(step) => return self.add_step(*step, &mut block.segment),
            ProfileNode::Scope { label, body } => return self.add_scope(label, body, block),
            ProfileNode::Repeat { count, body } => match self.start_block(body) {
                body if body.ops.is_empty() => {
                    return block.segment.append(&body.segment, *count, &mut self.cache.supersteps);
                }
                body => TimingOp::Repeat { count: *count, body: self.finish(body) },
            },
            ProfileNode::While { site, test, body } => {
                let (test, mut trip) = (self.start_block(test), self.start_block(body));
                self.extend(block, &test);
                self.extend(&mut trip, &test);
                TimingOp::While { site: *site, trip: self.finish(trip) }
            }
            ProfileNode::Branch { site, arms } => {
                TimingOp::Branch { site: *site, arms: arms.iter().map(|arm| self.lower(arm)).collect() }
            }
        };
        self.flush(block);
        block.ops.push(decision);
    }

    fn add_step(&mut self, step: usize, segment: &mut SplitSegment) {
        let barrier = self.profile.steps[step].barrier;
        if barrier == Barrier::Replicas {
            segment.after.get_or_insert_default();
        }
        if barrier != Barrier::None {
            segment.end().barrier(&mut self.cache.supersteps);
        }
        segment.end().tail.push((step, 1));
        self.steps_seen.push(step);
    }

    fn add_scope(&mut self, label: &str, body: &[ProfileNode], block: &mut PartialBlock) {
        let (outer_length, first_step) = (self.prefix.len(), self.steps_seen.len());
        self.prefix.push_str(label);
        let scope = has_scopes(body).then(|| {
            let entry = self.scopes.entry(self.prefix.clone());
            let scope = entry.index();
            entry.or_default();
            block.segment.end().tail.push((self.profile.steps.len() + scope, 1));
            scope
        });
        self.prefix.push('/');
        body.iter().for_each(|node| self.add(node, block));
        self.prefix.truncate(outer_length);
        if let Some(scope) = scope {
            self.scopes[scope].extend(&self.steps_seen[first_step..]);
        }
    }

    /// Appends a copy of `other`.
    fn extend(&mut self, block: &mut PartialBlock, other: &PartialBlock) {
        if !other.ops.is_empty() {
            self.flush(block);
            block.ops.extend_from_slice(&other.ops);
        }
        block.segment.append(&other.segment, 1, &mut self.cache.supersteps);
    }

    /// Turns the growing segment into an op, since a decision or the end of the block comes next.
    fn flush(&mut self, block: &mut PartialBlock) {
        match std::mem::take(&mut block.segment) {
            SplitSegment { before, after: Some(after) } => {
                let mut whole = before.clone();
                whole.append(&after, 1, &mut self.cache.supersteps);
                let [before, after, whole] = [before, after, whole].map(|segment| self.cache.add(segment));
                block.ops.push(TimingOp::Rendezvous { before, after, whole });
            }
            SplitSegment { before, .. } if before.is_empty() => {}
            SplitSegment { before, .. } => block.ops.push(TimingOp::Segment(self.cache.add(before))),
        }
    }

    fn finish(&mut self, mut block: PartialBlock) -> TimingBlock {
        self.flush(&mut block);
        block.ops.into()
    }
}

fn has_scopes(nodes: &[ProfileNode]) -> bool {
    nodes.iter().any(|node| match node {
        ProfileNode::Step(_) => false,
        ProfileNode::Scope { .. } => true,
        ProfileNode::Repeat { body, .. } => has_scopes(body),
        ProfileNode::While { test, body, .. } => has_scopes(test) || has_scopes(body),
        ProfileNode::Branch { arms, .. } => arms.iter().any(|arm| has_scopes(arm)),
    })
}
