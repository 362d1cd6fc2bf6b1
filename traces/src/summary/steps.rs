//! Adds up the steps that share a name and a phase.

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Serialize};

use crate::profile::{Phase, Profile, ProfileNode};
use crate::timeline::{StepTiming, add_times};

/// All executions of a step.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StepSummary {
    pub name: String,
    pub kind: Phase,
    pub count: u64,
    /// The cycles on the step's slowest tile.
    pub cycles: u64,
    /// The cycles on the tile that was last at the next barrier.
    pub critical_cycles: u64,
    /// The mean over the tiles that take part.
    pub mean_cycles: u64,
    pub active_tiles: u32,
    pub bytes: u64,
    pub flops: u64,
}

/// The steps that ran, in the program's order.
pub(crate) fn summarize(profile: &Profile, timing: &[StepTiming]) -> Vec<StepSummary> {
    let mut rows = Rows { profile, timing, rows: IndexMap::default() };
    rows.add_op(&profile.program);
    rows.rows.into_values().collect()
}

struct Rows<'a> {
    profile: &'a Profile,
    timing: &'a [StepTiming],
    rows: IndexMap<(&'a str, Phase), StepSummary, FxBuildHasher>,
}

impl Rows<'_> {
    /// An op that lowers to three compute sets still ran once, so its count is the largest of theirs.
    fn add_op(&mut self, body: &[ProfileNode]) {
        let mut counts = Vec::new();
        self.add_nodes(body, &mut counts);
        counts.sort_unstable();
        for same_row in counts.chunk_by(|a, b| a.0 == b.0) {
            let (row, largest) = same_row[same_row.len() - 1];
            add_times(&mut self.rows[row].count, largest, 1);
        }
    }

    fn add_nodes(&mut self, nodes: &[ProfileNode], counts: &mut Vec<(usize, u64)>) {
        for node in nodes {
            match node {
                ProfileNode::Step(step) => counts.extend(self.add_step(*step)),
                ProfileNode::Scope { body, .. } => self.add_op(body),
                ProfileNode::Repeat { body, .. } => self.add_nodes(body, counts),
                ProfileNode::While { test, body, .. } => {
                    [test, body].into_iter().for_each(|nodes| self.add_nodes(nodes, counts))
                }
                ProfileNode::Branch { arms, .. } => arms.iter().for_each(|arm| self.add_nodes(arm, counts)),
                ProfileNode::Pipeline(pipeline) => pipeline.parts().for_each(|part| self.add_op(&part.nodes)),
            }
        }
    }

    /// Adds a step to its row, and returns the row and the step's count if it ran.
    fn add_step(&mut self, index: usize) -> Option<(usize, u64)> {
        let (step, timed) = (&self.profile.steps[index], &self.timing[index]);
        if timed.count == 0 {
            return None;
        }
        let entry = self.rows.entry((&step.name, step.phase));
        let row_index = entry.index();
        let row = entry.or_insert_with(|| StepSummary {
            name: step.name.to_string(),
            kind: step.phase,
            count: 0,
            cycles: 0,
            critical_cycles: 0,
            mean_cycles: 0,
            active_tiles: 0,
            bytes: 0,
            flops: 0,
        });
        let tile_cycles = timed.load.tile_cycles.saturating_mul(timed.count.into());
        let mean = tile_cycles.checked_div(timed.load.active_tiles.into()).unwrap_or(0);
        add_times(&mut row.cycles, timed.load.slowest_cycles, timed.count);
        add_times(&mut row.critical_cycles, timed.critical_cycles, 1);
        add_times(&mut row.mean_cycles, mean.try_into().unwrap_or(u64::MAX), 1);
        add_times(&mut row.bytes, step.bytes, timed.count);
        add_times(&mut row.flops, step.flops, timed.count);
        row.active_tiles = row.active_tiles.max(timed.load.active_tiles);
        Some((row_index, timed.count))
    }
}
