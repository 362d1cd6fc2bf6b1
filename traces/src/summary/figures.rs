//! The summary's figures, and how they are drawn from a profile and its timing.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::ipus::{self, IpuSummary};
use super::loops::{self, LoopSummary};
use super::model::ModelSummary;
use super::steps::{self, StepSummary};
use crate::profile::{Advice, EvidenceCycles, Phase, Profile, Warning};
use crate::timeline::{ScopeTiming, Timing};

/// The version of the JSON summary. It goes up only if a key changes its meaning.
pub const FORMAT: u32 = 1;

/// A run's figures. It serializes as the JSON summary, and displays as the terminal's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub format: u32,
    pub timing_model: u32,
    pub params: serde_json::Map<String, serde_json::Value>,
    pub target: TargetSummary,
    pub replicas: u32,
    pub cycles: Cycles,
    pub seconds: f64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<ModelSummary>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ipus: Vec<IpuSummary>,
    pub evidence: EvidenceCycles,
    pub exchanged_bytes: u64,
    pub fits: bool,
    pub memory: MemorySummary,
    pub scopes: Vec<ScopeTiming>,
    #[serde(default)]
    pub loops: Vec<LoopSummary>,
    pub steps: Vec<StepSummary>,
    pub warnings: Vec<Warning>,
    pub advice: Vec<Advice>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TargetSummary {
    pub name: String,
    pub tiles: u32,
    pub clock_hz: u64,
}

/// The total, and the phases that add up to it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cycles {
    pub total: u64,
    pub compute: u64,
    pub exchange: u64,
    pub sync: u64,
    pub control: u64,
    pub host: u64,
    pub link: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MemorySummary {
    pub max_tile_bytes: u64,
    /// The memory that a tile has.
    pub limit_bytes: u64,
    pub per_tile_bytes: Vec<u64>,
    pub fullest: FullestTile,
    /// If the program does not fit, these are changes that make it fit, cheapest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub suggestions: Vec<String>,
    /// The cycles of the run with each of those changes, unless it could not be run to its end.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub suggestion_cycles: Vec<Option<u64>>,
}

/// The fullest tile at its peak.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FullestTile {
    /// Its IPU, if a replica has several. All the memory's figures are that IPU's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ipu: Option<u32>,
    pub tile: u32,
    pub step: String,
    pub by_kind: IndexMap<String, u64>,
    pub by_tensor: IndexMap<String, u64>,
}

impl Summary {
    pub fn new(profile: &Profile, timing: &Timing, advice: &[Advice]) -> Self {
        let steps = steps::summarize(profile, &timing.steps);
        let exchanges = steps.iter().filter(|step| step.kind == Phase::Exchange);
        let [compute, exchange, sync, control, host, link] = Phase::ALL.map(|phase| timing.phases[phase]);
        let chip = &profile.chip;
        let in_seconds = |cycles: u64| cycles as f64 / chip.clock_hz as f64;
        let (seconds, through_pipeline) = (in_seconds(timing.total), timing.latency.map(in_seconds));
        Self {
            format: FORMAT,
            timing_model: profile.timing_model,
            params: profile.params.clone(),
            target: TargetSummary { name: chip.name.clone(), tiles: chip.tiles, clock_hz: chip.clock_hz },
            replicas: profile.replicas,
            cycles: Cycles { total: timing.total, compute, exchange, sync, control, host, link },
            seconds,
            model: profile.model.as_ref().map(|model| ModelSummary::new(model, seconds, through_pipeline)),
            ipus: ipus::summarize(profile, timing),
            evidence: timing.evidence,
            exchanged_bytes: exchanges.fold(0, |sum, step| sum.saturating_add(step.bytes)),
            fits: profile.fits(),
            memory: MemorySummary::new(profile),
            scopes: timing.scopes.clone(),
            loops: loops::summarize(profile, &timing.steps),
            steps,
            warnings: profile.warnings.clone(),
            advice: advice.to_vec(),
        }
    }
}

impl Cycles {
    pub fn by_phase(&self) -> impl Iterator<Item = (Phase, u64)> + use<> {
        Phase::ALL.into_iter().zip([
            self.compute,
            self.exchange,
            self.sync,
            self.control,
            self.host,
            self.link,
        ])
    }
}

impl MemorySummary {
    /// This needs no timing, so a program that does not fit has one too.
    pub fn new(profile: &Profile) -> Self {
        let memory = &profile.memory;
        Self {
            max_tile_bytes: memory.max_tile_bytes(),
            limit_bytes: profile.chip.tile_bytes,
            per_tile_bytes: memory.per_tile_bytes.clone(),
            fullest: FullestTile {
                ipu: profile.fullest_ipu(),
                tile: memory.fullest_tile,
                step: memory.peak_step.clone(),
                by_kind: by_name(&memory.by_kind),
                by_tensor: by_name(&memory.by_tensor),
            },
            suggestions: memory.suggestions.clone(),
            suggestion_cycles: memory.suggestion_cycles.clone(),
        }
    }
}

fn by_name(parts: &[(String, u64)]) -> IndexMap<String, u64> {
    let mut sums = IndexMap::new();
    for (name, bytes) in parts {
        *sums.entry(name.clone()).or_default() += bytes;
    }
    sums
}
