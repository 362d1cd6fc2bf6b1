//! The record of a run: what each step costs, how the steps nest, and which way control flow went.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::path::Path;
use crate::schedule::{Lane, Pipeline};

#[derive(Clone, Debug)]
pub struct Profile {
    pub timing_model: u32,
    pub subject: Subject,
    pub chip: Chip,
    pub replicas: u32,
    /// The IPUs of one replica.
    pub ipus: Vec<IpuProfile>,
    pub params: serde_json::Map<String, serde_json::Value>,
    /// Each step stands at exactly one place in `program`. Those of one name and phase are reported as one.
    pub steps: Vec<ProfileStep>,
    pub program: Vec<ProfileNode>,
    /// There is one path if all replicas went the same way, or else one for each. There is none if the
    /// program did not run.
    pub paths: Vec<Path>,
    /// That of the fullest IPU.
    pub memory: Memory,
    pub warnings: Vec<Warning>,
    /// Present if the program was made from a whole model.
    pub model: Option<ModelProfile>,
}

/// What was run, as its user would tell it from another run.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Subject {
    /// It is empty for a program that was built in memory.
    pub file: String,
    /// Each is a flag with its value, as it is typed.
    pub flags: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct IpuProfile {
    /// The forward stages that it runs.
    pub stages: Vec<u32>,
    pub memory: Memory,
}

/// What a model's run gets done, whatever time that takes.
#[derive(Clone, Debug)]
pub struct ModelProfile {
    /// Their elements.
    pub weights: u64,
    pub samples: u64,
    /// The micro-batches that one replica runs, or in training the steps.
    pub repeats: u64,
    pub trains: bool,
    /// The values of the `--stage` flags that were chosen for it, if it was given none.
    pub chosen_stages: Vec<String>,
    /// Each module that has ops of its own, as it is spelt in the steps' names.
    pub modules: BTreeSet<String>,
    /// The error on the nearest kind of measured run, in words.
    pub trust: String,
    pub flops: f64,
    /// How long those would take if every IPU's matrix units were always busy.
    pub seconds_at_peak: f64,
}

#[derive(Clone, Debug)]
pub struct Chip {
    pub name: String,
    pub tiles: u32,
    pub clock_hz: u64,
    pub tile_bytes: u64,
    /// Where each tile sits on the die: its column and row.
    pub positions: Vec<(u32, u32)>,
}

#[derive(Clone, Debug)]
pub enum ProfileNode {
    /// An index into [`Profile::steps`].
    Step(usize),
    /// One op. Its label is one part of a step's name, with any `#2` already added.
    Scope {
        label: String,
        body: Vec<ProfileNode>,
    },
    Repeat {
        count: u64,
        body: Vec<ProfileNode>,
    },
    /// `test`, then `body` and `test` again for each trip in the path. `test` holds a barrier.
    While {
        site: usize,
        test: Vec<ProfileNode>,
        body: Vec<ProfileNode>,
    },
    /// The arm whose index is in the path. A barrier comes shortly before it.
    Branch {
        site: usize,
        arms: Vec<Vec<ProfileNode>>,
    },
    /// Each run of a part starts and ends with all its tiles together.
    Pipeline(Pipeline<ProfileNode>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    Compute,
    Exchange,
    Sync,
    Control,
    Host,
    Link,
}

/// Who must arrive before a step starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Barrier {
    None,
    Chip,
    Replicas,
}

/// What one execution of a step takes.
#[derive(Clone, Debug)]
pub struct ProfileStep {
    /// The labels of the enclosing scopes, joined by `/`.
    pub name: Arc<str>,
    pub phase: Phase,
    pub barrier: Barrier,
    pub lane: Lane,
    /// The tiles that take part, in rising order. Equal steps share one list.
    pub spans: Arc<[Span]>,
    /// In an exchange, these are the bytes that tiles receive from other tiles. Otherwise they are what
    /// crosses the host's link or the IPU-Links.
    pub bytes: u64,
    pub flops: u64,
    /// The vertex on the slowest tile, or nothing.
    pub vertex: Arc<str>,
    /// The tensors that it writes and reads.
    pub tensors: Arc<str>,
    /// An exchange's largest transfers, largest first.
    pub transfers: Arc<[Transfer]>,
    /// All of an exchange's bytes, between groups of tiles: see [`traffic_group`].
    pub traffic: Arc<[Transfer]>,
    /// What a copy over the links moves, from IPU to IPU.
    pub crossings: Arc<[Transfer]>,
    /// What is live on its IPU's fullest tile during this step.
    pub live_bytes: u64,
}

/// Neighbouring tiles that each take the same time.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Span {
    pub tiles: Range<u32>,
    pub cycles: EvidenceCycles,
}

/// Cycles, split by what their timing parameters rest on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct EvidenceCycles {
    pub measured: u64,
    pub vendor: u64,
    pub inferred: u64,
}

impl EvidenceCycles {
    pub fn total(self) -> u64 {
        self.measured.saturating_add(self.vendor).saturating_add(self.inferred)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Transfer {
    pub from: u32,
    pub to: u32,
    pub bytes: u64,
}

/// Traffic is kept between at most this many groups of neighbouring tiles.
pub const TRAFFIC_GROUPS: u32 = 46;

/// The group that a tile's traffic is counted under.
pub fn traffic_group(tile: u32, tiles: u32) -> u32 {
    tile / tiles.div_ceil(TRAFFIC_GROUPS)
}

#[derive(Clone, Debug, Default)]
pub struct Memory {
    pub ipu: u32,
    /// Each tile's own peak.
    pub per_tile_bytes: Vec<u64>,
    pub fullest_tile: u32,
    /// The step at the fullest tile's peak, or nothing in a program without steps.
    pub peak_step: String,
    /// The fullest tile at its peak, largest first. These add up to its bytes.
    pub by_kind: Vec<(String, u64)>,
    pub by_tensor: Vec<(String, u64)>,
    /// If the program does not fit, these are changes that were compiled and found to fit.
    pub suggestions: Vec<String>,
    /// The cycles of the run with each of those changes, unless it could not be run to its end.
    pub suggestion_cycles: Vec<Option<u64>>,
    /// If the program does not fit, this is the help that its error gives.
    pub remedy: String,
    /// The fullest few of the tiles that are over the limit, fullest first.
    pub overfull: Vec<TilePeak>,
}

/// What one tile holds at its peak, largest first.
#[derive(Clone, Debug, Serialize)]
pub struct TilePeak {
    pub tile: u32,
    pub step: String,
    pub by_kind: Vec<(String, u64)>,
    pub by_tensor: Vec<(String, u64)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Warning {
    pub code: String,
    pub message: String,
}

/// An avoidable cost.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Advice {
    pub code: String,
    pub step: String,
    pub cycles: u64,
    pub message: String,
}

impl Profile {
    /// The IPU that `memory` is of, if there is more than one that it could be.
    pub fn fullest_ipu(&self) -> Option<u32> {
        (self.ipus.len() > 1).then_some(self.memory.ipu)
    }

    pub fn fits(&self) -> bool {
        self.memory.max_tile_bytes() <= self.chip.tile_bytes
    }
}

impl Memory {
    pub fn max_tile_bytes(&self) -> u64 {
        self.per_tile_bytes.iter().copied().max().unwrap_or(0)
    }
}

impl Phase {
    pub const ALL: [Self; 6] =
        [Self::Compute, Self::Exchange, Self::Sync, Self::Control, Self::Host, Self::Link];

    pub fn name(self) -> &'static str {
        ["compute", "exchange", "sync", "control", "host", "link"][self as usize]
    }
}

impl ProfileStep {
    /// What one execution takes on `tile`.
    pub fn cycles_on(&self, tile: u32) -> EvidenceCycles {
        match self.spans.get(self.spans.partition_point(|span| span.tiles.end <= tile)) {
            Some(span) if span.tiles.start <= tile => span.cycles,
            _ => EvidenceCycles::default(),
        }
    }
}
