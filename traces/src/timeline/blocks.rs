//! Lowers a program to its decisions and the branch-free segments between them.

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::cache::SegmentCache;
use super::op::{TimingBlock, TimingOp};
use super::rounds::Timetable;
use super::saturating::add_times;
use super::segments::{Segment, SplitSegment, scaled};
use super::supersteps::{CountsId, Tally};
use crate::profile::{Barrier, Profile, ProfileNode};
use crate::schedule::Pipeline;

/// Lowers a profile's nodes to blocks, and adds their segments to the cache.
pub(crate) struct BlockBuilder<'a> {
    profile: &'a Profile,
    pub cache: SegmentCache<'a>,
    /// The full name of each scope that has scopes inside it, with all of its steps.
    pub(super) scopes: IndexMap<String, Vec<usize>, FxBuildHasher>,
    /// The longest that a micro-batch takes through any pipeline.
    pub(super) latency: Option<u64>,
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

/// One run of a pipeline's part.
struct PartRun {
    /// Each with how often it runs.
    supersteps: Vec<(CountsId, u64)>,
    cycles: u64,
    has_collective: bool,
}

impl<'a> BlockBuilder<'a> {
    pub fn new(profile: &'a Profile) -> Self {
        Self {
            profile,
            cache: SegmentCache::new(profile),
            scopes: IndexMap::default(),
            latency: None,
            prefix: String::new(),
            steps_seen: Vec::new(),
        }
    }

    pub fn lower<'n>(&mut self, nodes: impl IntoIterator<Item = &'n ProfileNode>) -> TimingBlock {
        let block = self.start_block(nodes);
        self.finish(block)
    }

    pub fn timetable(&mut self, pipeline: &Pipeline<ProfileNode>) -> Timetable {
        let part_cycles = Vec::from_iter(pipeline.parts().map(|part| self.part_run(&part.nodes).cycles));
        Timetable::new(pipeline, &part_cycles)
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
            ProfileNode::Pipeline(pipeline) => return self.add_pipeline(pipeline, &mut block.segment),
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
            block.segment.end().tail.push((Tally::Scope(scope).index(self.profile), 1));
            scope
        });
        self.prefix.push('/');
        body.iter().for_each(|node| self.add(node, block));
        self.prefix.truncate(outer_length);
        if let Some(scope) = scope {
            self.scopes[scope].extend(&self.steps_seen[first_step..]);
        }
    }

    /// Appends the slowest lane of each phase of each round. The other lanes are only counted.
    fn add_pipeline(&mut self, pipeline: &Pipeline<ProfileNode>, segment: &mut SplitSegment) {
        let parts: Vec<_> = pipeline.parts().map(|part| self.part_run(&part.nodes)).collect();
        let timetable = Timetable::new(pipeline, &Vec::from_iter(parts.iter().map(|part| part.cycles)));
        if !pipeline.is_side_by_side() {
            self.latency = self.latency.max(timetable.latency(pipeline));
        }
        let mut runs = vec![[0; 2]; parts.len()];
        for stretch in &timetable.stretches {
            for slot in &stretch.slots {
                runs[slot.part][usize::from(slot.is_critical)] += stretch.rounds.end - stretch.rounds.start;
            }
        }
        if parts.iter().any(|part| part.has_collective) {
            segment.after.get_or_insert_default();
        }
        let end = segment.end();
        end.barrier(&mut self.cache.supersteps);
        for (part, [beside, critical]) in parts.iter().zip(runs) {
            end.middle.extend(scaled(&part.supersteps, critical));
            let tallies = scaled(&part.supersteps, beside);
            end.tail.extend(tallies.map(|(steps, times)| (Tally::Beside(steps).index(self.profile), times)));
        }
        end.barrier(&mut self.cache.supersteps);
    }

    fn part_run(&mut self, nodes: &[ProfileNode]) -> PartRun {
        let PartialBlock { ops, segment: SplitSegment { before, after } } = self.start_block(nodes);
        assert!(ops.is_empty(), "a pipeline's parts make no decisions");
        let (mut whole, supersteps) = (Segment::default(), &mut self.cache.supersteps);
        whole.barrier(supersteps);
        [&before].into_iter().chain(&after).for_each(|half| whole.append(half, 1, supersteps));
        whole.barrier(supersteps);
        let mut cycles = 0;
        for &(steps, times) in &whole.middle {
            add_times(&mut cycles, supersteps.resolve(steps).phases.total(), times);
        }
        PartRun { supersteps: whole.middle, cycles, has_collective: after.is_some() }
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
        ProfileNode::Pipeline(pipeline) => pipeline.parts().any(|part| has_scopes(&part.nodes)),
    })
}
