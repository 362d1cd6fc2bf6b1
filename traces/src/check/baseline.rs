//! The baseline file. Every later release must read every format that was ever written.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::json::outlined;
use crate::profile::Phase;
use crate::summary::{self, IpuSummary, LoopSummary, Summary};

const FORMAT: u32 = 1;

/// The case of a program that lists none.
pub const DEFAULT_CASE: &str = "default";

/// Beside a step's phases: those of its cycles that are off the critical path.
const OVERLAPPED: &str = "overlapped";

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Baseline {
    pub timing_model: u32,
    /// Whether it pins a graph that was built in code, and so has no program file.
    #[serde(default)]
    pub from_code: bool,
    pub cases: IndexMap<String, Pin>,
}

/// What is kept of one run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pin {
    pub total_cycles: u64,
    /// A baseline without it is compared on the rest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seconds: Option<f64>,
    pub max_tile_bytes: u64,
    #[serde(default)]
    pub(super) bytes_by_kind: BTreeMap<String, u64>,
    /// These are in order of IPU. A baseline that lacks this key pins none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) ipus: Vec<IpuPin>,
    /// The total trips of each loop. A baseline that lacks this key pins no trips.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub(super) loops: IndexMap<String, u64>,
    /// For each step, its slowest tile's cycles in each phase.
    #[serde(default)]
    pub(super) steps: IndexMap<String, IndexMap<String, u64>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct IpuPin {
    pub ipu: u32,
    pub max_tile_bytes: u64,
    pub busy_cycles: u64,
}

impl Baseline {
    /// Reads a baseline, or a JSON summary as a baseline of one case.
    pub fn from_json(mut json: Value) -> Result<Self, String> {
        drop_decimal_points(&mut json);
        let is_baseline = json.get("cases").is_some();
        if json.get("error").is_some() {
            return Err("it holds a run's error, not its cycles".into());
        }
        if !is_baseline && json.get("cycles").is_none() {
            return Err("it is neither a baseline nor a `--json` summary".into());
        }
        let newest = if is_baseline { FORMAT } else { summary::FORMAT };
        match json["format"].as_u64() {
            None | Some(0) => Err(format!("its `format` must be a whole number, such as {newest}")),
            Some(format) if format > newest.into() => {
                Err(format!("it has format {format}, which needs a newer ipusim"))
            }
            Some(_) if is_baseline => read(&json),
            Some(_) => read::<SavedSummary>(&json).map(Self::from),
        }
    }

    /// Writes JSON with a line for each step, so that a change to one step is a change to one line.
    pub fn to_text(&self) -> String {
        let mut file = json!({"format": FORMAT, "timing_model": self.timing_model});
        if self.from_code {
            file["from_code"] = true.into();
        }
        file["cases"] = json!(self.cases);
        outlined(&file, 4) + "\n"
    }
}

/// Tools that know only floats write `900.0` for `900`.
fn drop_decimal_points(json: &mut Value) {
    match json {
        Value::Array(items) => items.iter_mut().for_each(drop_decimal_points),
        Value::Object(members) => members.values_mut().for_each(drop_decimal_points),
        _ if json.is_f64() => {
            if let Some(whole) = json.as_f64().filter(|&number| number as u64 as f64 == number) {
                *json = json!(whole as u64);
            }
        }
        _ => {}
    }
}

fn read<'a, T: Deserialize<'a>>(json: &'a Value) -> Result<T, String> {
    serde_path_to_error::deserialize(json).map_err(|error| error.to_string())
}

impl Pin {
    pub fn new(summary: &Summary) -> Self {
        let ipu = |&IpuSummary { ipu, max_tile_bytes, busy_cycles, .. }| IpuPin {
            ipu,
            max_tile_bytes,
            busy_cycles,
        };
        let mut pin = Self {
            total_cycles: summary.cycles.total,
            seconds: Some(summary.seconds),
            ipus: summary.ipus.iter().map(ipu).collect(),
            loops: trips(&summary.loops),
            max_tile_bytes: summary.memory.max_tile_bytes,
            bytes_by_kind: summary.memory.fullest.by_kind.clone().into_iter().collect(),
            steps: IndexMap::new(),
        };
        for step in &summary.steps {
            pin.add_step(&step.name, step.kind, step.cycles, step.critical_cycles);
        }
        pin
    }

    fn add_step(&mut self, name: &str, phase: Phase, cycles: u64, critical_cycles: u64) {
        let parts = [(phase.name(), cycles), (OVERLAPPED, cycles.saturating_sub(critical_cycles))];
        for (key, cycles) in parts.into_iter().filter(|&(_, cycles)| cycles > 0) {
            let phases = self.steps.entry(name.into()).or_default();
            let sum = phases.entry(key.into()).or_default();
            *sum = sum.saturating_add(cycles);
            phases.sort_by_key(|key, _| {
                Phase::ALL.iter().position(|phase| phase.name() == key).unwrap_or(usize::MAX)
            });
        }
    }

    /// The cycles that each step adds to the run.
    pub(super) fn critical_cycles(&self) -> impl Iterator<Item = (&str, u64)> {
        self.steps.iter().map(|(name, phases)| {
            let own = phases.iter().filter(|(phase, _)| *phase != OVERLAPPED);
            let all = own.fold(0, |sum: u64, (_, &cycles)| sum.saturating_add(cycles));
            (&**name, all.saturating_sub(phases.get(OVERLAPPED).copied().unwrap_or(0)))
        })
    }

    /// How long so many cycles take at this run's clock, if that is known.
    pub(super) fn seconds_of(&self, cycles: u64) -> Option<f64> {
        Some(self.seconds? * cycles as f64 / self.total_cycles.max(1) as f64)
    }

    /// Each step's cycles in each phase, or else its `overlapped` cycles.
    pub(super) fn step_cycles(&self, overlapped: bool) -> impl Iterator<Item = ((&str, &str), u64)> {
        let all = self.steps.iter().flat_map(|(name, phases)| {
            phases.iter().map(move |(phase, &cycles)| ((&**name, &**phase), cycles))
        });
        all.filter(move |&((_, phase), _)| (phase == OVERLAPPED) == overlapped)
    }
}

fn trips(loops: &[LoopSummary]) -> IndexMap<String, u64> {
    loops.iter().map(|each| (each.name.clone(), each.trips)).collect()
}

/// Only the keys that are compared, so that summaries from other releases open.
#[derive(Deserialize)]
struct SavedSummary {
    timing_model: u32,
    cycles: SavedCycles,
    seconds: Option<f64>,
    memory: SavedMemory,
    #[serde(default)]
    ipus: Vec<IpuPin>,
    #[serde(default)]
    loops: Vec<LoopSummary>,
    steps: Vec<SavedStep>,
}

#[derive(Deserialize)]
struct SavedCycles {
    total: u64,
}

#[derive(Deserialize)]
struct SavedMemory {
    max_tile_bytes: u64,
    fullest: SavedTile,
}

#[derive(Deserialize)]
struct SavedTile {
    by_kind: BTreeMap<String, u64>,
}

#[derive(Deserialize)]
struct SavedStep {
    name: String,
    kind: Phase,
    cycles: u64,
    critical_cycles: u64,
}

impl From<SavedSummary> for Baseline {
    fn from(
        SavedSummary { timing_model, cycles, seconds, memory, ipus, loops, steps }: SavedSummary,
    ) -> Self {
        let mut pin = Pin {
            total_cycles: cycles.total,
            seconds,
            ipus,
            loops: trips(&loops),
            max_tile_bytes: memory.max_tile_bytes,
            bytes_by_kind: memory.fullest.by_kind,
            steps: IndexMap::new(),
        };
        for step in steps {
            pin.add_step(&step.name, step.kind, step.cycles, step.critical_cycles);
        }
        Self { timing_model, from_code: false, cases: IndexMap::from([(DEFAULT_CASE.into(), pin)]) }
    }
}
