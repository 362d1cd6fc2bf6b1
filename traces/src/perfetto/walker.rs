//! Goes through one replica's run as one lane sees it, skipping in closed form whatever is folded or out of the window.

use std::io;
use std::ops::Range;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::canvas::Canvas;
use super::detail::DetailLevel;
use super::event::{EventSink, SliceLabel};
use super::item::DrawItem;
use crate::path::NO_DECISIONS;
use crate::profile::{Barrier, Profile, ProfileNode};
use crate::schedule::{Lane, Pipeline};
use crate::timeline::blocks::BlockBuilder;
use crate::timeline::clock::{Clock, ReplicaMode};
use crate::timeline::op::TimingBlock;
use crate::timeline::rounds::Timetable;
use crate::timeline::segments::scaled;
use crate::timeline::supersteps::StepCounts;
use crate::timeline::{Phases, Timing};

/// Two lists of nodes that run one after the other. The second is empty, except for the test that follows the
/// body of a `while` loop.
pub(super) type NodeLists<'a> = [&'a [ProfileNode]; 2];

/// Lowers code for the clock when it is first skipped, and keeps the block under the nodes' addresses.
pub(super) struct BlockCache<'a> {
    pub blocks: BlockBuilder<'a>,
    known: FxHashMap<[Range<*const ProfileNode>; 2], TimingBlock>,
    pipelines: FxHashMap<*const Pipeline<ProfileNode>, Rc<TimedPipeline>>,
}

pub(super) struct TimedPipeline {
    /// One run of each part, by number.
    pub parts: Vec<Phases>,
    pub timetable: Timetable,
}

impl<'a> BlockCache<'a> {
    pub fn new(profile: &'a Profile) -> Self {
        Self {
            blocks: BlockBuilder::new(profile),
            known: FxHashMap::default(),
            pipelines: FxHashMap::default(),
        }
    }

    pub fn timed(&mut self, pipeline: &Pipeline<ProfileNode>) -> Rc<TimedPipeline> {
        let blocks = &mut self.blocks;
        let timed = self.pipelines.entry(pipeline).or_insert_with(|| {
            let time = |nodes: &[ProfileNode]| {
                let block = blocks.lower(nodes);
                Clock::new(&NO_DECISIONS, ReplicaMode::Lockstep).run_to_end(&mut blocks.cache, &block).elapsed
            };
            let parts: Vec<_> = pipeline.parts().map(|part| &part.nodes[..]).map(time).collect();
            let timetable = Timetable::new(pipeline, &Vec::from_iter(parts.iter().map(Phases::total)));
            Rc::new(TimedPipeline { parts, timetable })
        });
        timed.clone()
    }

    pub fn block(&mut self, code: NodeLists) -> TimingBlock {
        let key = code.map(<[ProfileNode]>::as_ptr_range);
        self.known.entry(key).or_insert_with(|| self.blocks.lower(code.into_iter().flatten())).clone()
    }
}

pub(super) struct Walker<'a, 'w, S> {
    profile: &'a Profile,
    pub lowered: &'w mut BlockCache<'a>,
    pub canvas: Canvas<'a, 'w, S>,
    pub clock: Clock<'a>,
    pub is_in_part: bool,
    /// Steps that the clock has not been told of yet.
    pending: StepCounts,
    /// What has happened in the current superstep so far.
    items: Vec<DrawItem<'a>>,
    scopes: Vec<&'a str>,
    steps_drawn: u64,
}

impl<'a, 'w, S: EventSink<'a>> Walker<'a, 'w, S> {
    pub fn new(
        profile: &'a Profile,
        timing: &'a Timing,
        replica: usize,
        lowered: &'w mut BlockCache<'a>,
        canvas: Canvas<'a, 'w, S>,
    ) -> Self {
        let clock = match &profile.paths[..] {
            [] => Clock::new(&NO_DECISIONS, ReplicaMode::Lockstep),
            [path] => Clock::new(path, ReplicaMode::Lockstep),
            paths => Clock::new(&paths[replica], timing.rendezvous.replay(replica)),
        };
        Self {
            profile,
            lowered,
            canvas,
            clock,
            is_in_part: false,
            pending: StepCounts::new(),
            items: Vec::new(),
            scopes: Vec::new(),
            steps_drawn: 0,
        }
    }

    pub fn run(mut self) -> io::Result<()> {
        self.nodes(&self.profile.program)?;
        self.clock.mark_divergence();
        self.barrier(Barrier::Replicas)?;
        self.canvas.finish()
    }

    fn is_past_window(&self) -> bool {
        self.clock.elapsed.total() >= self.canvas.window.end
    }

    pub fn is_out_of_steps(&self) -> bool {
        self.steps_drawn >= self.canvas.detail.steps
    }

    pub fn owner(&self) -> Rc<str> {
        self.scopes.join("/").into()
    }

    fn nodes(&mut self, nodes: &'a [ProfileNode]) -> io::Result<()> {
        for (i, node) in nodes.iter().enumerate() {
            if self.is_past_window() {
                break;
            }
            if self.is_out_of_steps() {
                let rest = self.lowered.block([&nodes[i..], &[]]);
                return self.fold(SliceLabel::FoldedRest { owner: self.owner() }, &rest, 1);
            }
            self.node(node)?;
        }
        Ok(())
    }

    fn node(&mut self, node: &'a ProfileNode) -> io::Result<()> {
        match node {
            ProfileNode::Step(step) => {
                self.barrier(self.profile.steps[*step].barrier)?;
                self.pending.push((*step, 1));
                self.items.push(DrawItem::ProfileStep(*step));
                self.steps_drawn += u64::from(self.clock.elapsed.total() >= self.canvas.window.start);
            }
            ProfileNode::Scope { body, .. } if !self.is_in_part && !self.takes_part_in(body) => {
                let block = self.lowered.block([body, &[]]);
                self.fold(SliceLabel::Elsewhere, &block, 1)?;
            }
            ProfileNode::Scope { label, body } => {
                self.scopes.push(label);
                self.slice(SliceLabel::Op(label), [body, &[]])?;
                self.scopes.pop();
            }
            ProfileNode::Repeat { count, body } => self.trips([body, &[]], *count)?,
            ProfileNode::While { site, test, body } => {
                self.nodes(test)?;
                let count = self.clock.decide(*site);
                self.trips([body, test], count)?;
            }
            ProfileNode::Branch { site, arms } => {
                if let Some(arm) = arms.get(self.clock.decide(*site) as usize) {
                    self.nodes(arm)?;
                }
                self.clock.mark_divergence();
            }
            ProfileNode::Pipeline(pipeline) => self.pipeline(node, pipeline)?,
        }
        Ok(())
    }

    /// Whether a lane's steps belong on these tracks. Every IPU's compute tiles wait for the links.
    pub fn follows(&self, lane: Lane) -> bool {
        lane == self.canvas.lane || matches!((lane, self.canvas.lane), (Lane::Links, Lane::Compute(_)))
    }

    /// Whether this lane has anything to do in these nodes. All lanes keep to the same control flow.
    fn takes_part_in(&self, nodes: &[ProfileNode]) -> bool {
        nodes.is_empty()
            || nodes.iter().any(|node| match node {
                ProfileNode::Step(step) => self.follows(self.profile.steps[*step].lane),
                ProfileNode::Scope { body, .. } | ProfileNode::Repeat { body, .. } => {
                    self.takes_part_in(body)
                }
                ProfileNode::While { .. } | ProfileNode::Branch { .. } | ProfileNode::Pipeline(_) => true,
            })
    }

    pub fn slice(&mut self, label: SliceLabel<'a>, code: NodeLists<'a>) -> io::Result<()> {
        self.items.push(DrawItem::Begin(label));
        code.into_iter().try_for_each(|nodes| self.nodes(nodes))?;
        self.items.push(DrawItem::End);
        Ok(())
    }

    fn trips(&mut self, code: NodeLists<'a>, count: u64) -> io::Result<()> {
        if count == 0 || self.is_past_window() {
            return Ok(());
        }
        let block = self.lowered.block(code);
        if let Some(steps) = self.lowered.blocks.cache.local_steps(&block) {
            return self.local_trips(code, steps.to_vec(), count);
        }
        let Range { start: from, end: to } = self.canvas.window;
        let mut trip = if from > 0 { self.trips_over_by(from, &block, count) } else { 0 };
        self.skip(&block, trip)?;
        let detail = self.canvas.detail;
        let end = if to == u64::MAX || detail == DetailLevel::ALL {
            count
        } else {
            count.min(trip + self.trips_over_by(to, &block, count - trip).saturating_add(1))
        };
        let mut folded = detail.folded(&(trip..end));

        while trip < count && !self.is_past_window() {
            if self.is_out_of_steps() {
                folded = trip..count;
            }
            if folded.contains(&trip) {
                self.fold(
                    SliceLabel::FoldedTrips { owner: self.owner(), trips: folded.clone() },
                    &block,
                    folded.end - trip,
                )?;
                trip = folded.end;
            } else {
                self.slice(SliceLabel::Trip(trip), code)?;
                trip += 1;
            }
        }
        Ok(())
    }

    /// With no barrier in a loop, tiles drift apart, so each track finds its own trips in the window.
    fn local_trips(&mut self, code: NodeLists<'a>, steps: StepCounts, count: u64) -> io::Result<()> {
        let (first_item, first_step) = (self.items.len(), self.pending.len());
        code.into_iter().try_for_each(|nodes| self.nodes(nodes))?;
        self.pending.truncate(first_step);
        self.pending.extend(scaled(&steps, count));
        let body = self.items.split_off(first_item);
        self.items.push(DrawItem::Loop { owner: self.owner(), count, steps, body });
        Ok(())
    }

    /// Returns how many of the next `count` trips every tile has finished by `cycle`. The stride doubles
    /// until it overshoots and then halves, so a long loop takes few tries.
    fn trips_over_by(&mut self, cycle: u64, block: &TimingBlock, count: u64) -> u64 {
        self.update_clock();
        let cache = &mut self.lowered.blocks.cache;
        let (mut clock, mut done, mut stride, mut overshot) = (self.clock.clone(), 0, 1u64, false);
        while stride > 0 && done < count {
            let (mut ahead, trips) = (clock.clone(), stride.min(count - done));
            ahead.run(cache, block, trips);
            if ahead.elapsed.total() + cache.supersteps.resolve(ahead.open).phases.total() <= cycle {
                (clock, done) = (ahead, done + trips);
            } else {
                overshot = true;
            }
            stride = if overshot { stride / 2 } else { stride.saturating_mul(2) };
        }
        done
    }

    fn fold(&mut self, label: SliceLabel<'a>, block: &TimingBlock, times: u64) -> io::Result<()> {
        self.items.push(DrawItem::Begin(label));
        self.skip(block, times)?;
        self.items.push(DrawItem::End);
        Ok(())
    }

    fn skip(&mut self, block: &TimingBlock, times: u64) -> io::Result<()> {
        if let Some(steps) = self.lowered.blocks.cache.local_steps(block) {
            self.pending.extend(scaled(steps, times));
            self.items.push(DrawItem::Skip(scaled(steps, times).collect()));
        } else if times > 0 {
            self.update_clock();
            self.clock.run(&mut self.lowered.blocks.cache, block, times);
            self.draw_ended_superstep()?;
            self.items
                .push(DrawItem::Resume(self.lowered.blocks.cache.supersteps.steps(self.clock.open).clone()));
        }
        Ok(())
    }

    pub fn barrier(&mut self, barrier: Barrier) -> io::Result<()> {
        if barrier == Barrier::None {
            return Ok(());
        }
        self.update_clock();
        self.clock.barrier(&mut self.lowered.blocks.cache);
        self.draw_ended_superstep()?;
        if barrier == Barrier::Replicas {
            self.clock.rendezvous();
            self.canvas.wait(&SliceLabel::WaitingForReplicas, self.clock.elapsed)?;
        }
        Ok(())
    }

    fn update_clock(&mut self) {
        let supersteps = &mut self.lowered.blocks.cache.supersteps;
        self.pending.extend(supersteps.steps(self.clock.open));
        self.clock.open = supersteps.intern(std::mem::take(&mut self.pending));
    }

    fn draw_ended_superstep(&mut self) -> io::Result<()> {
        let Some(superstep) = self.clock.first_ended.take() else { return Ok(()) };
        self.canvas.draw(&self.items, &superstep, self.clock.elapsed)?;
        self.items.clear();
        Ok(())
    }
}
