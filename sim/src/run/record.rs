//! What comes back from a run.

use std::sync::Arc;

use backend::array::Array;
use backend::compile::StepFacts;
use backend::error::Result;
use parking_lot::Mutex;
use traces::profile::{Advice, Profile};
use traces::timeline::Timing;

use crate::advice::{Proposal, explain};
use crate::graph::Graph;
use crate::storage::Files;

/// A finished run: its outputs, and the record of its time and memory.
#[derive(Debug)]
pub struct Run {
    pub(crate) profile: Arc<Profile>,
    pub(crate) timing: Timing,
    pub(crate) advice: Vec<Advice>,
    pub(crate) proposals: Vec<Proposal>,
    /// There is one for each of the profile's steps.
    pub(crate) facts: Vec<StepFacts>,
    pub(crate) outputs: Vec<(String, Array)>,
    /// What it read, and what has been saved from it.
    pub(crate) files: Mutex<Files>,
}

impl Run {
    /// The cycles from the first step to the last. Loading and reading out values are not counted.
    pub fn total_cycles(&self) -> u64 {
        self.timing.total
    }

    /// The most bytes that any tile needs at once.
    pub fn max_tile_bytes(&self) -> u64 {
        self.profile.memory.per_tile_bytes.iter().copied().max().unwrap_or(0)
    }

    /// An output's final values on replica 0. A timing-only run has none.
    pub fn output(&self, name: &str) -> Option<&Array> {
        self.outputs().find(|output| output.0 == name).map(|output| output.1)
    }

    /// All outputs, in the order in which they were named.
    pub fn outputs(&self) -> impl Iterator<Item = (&str, &Array)> {
        self.outputs.iter().map(|(name, array)| (name.as_str(), array))
    }

    /// What `ipusim explain` prints. `graph` is the one that was run.
    pub(crate) fn explain(&self, graph: &Graph, step: &str) -> Result<String> {
        explain(&graph.lowered(), &self.profile, &self.facts, &self.timing, step)
    }
}
