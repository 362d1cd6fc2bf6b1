//! Times one set-up, and keeps what the search needs of it.

use backend::error::{Error, Result};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use traces::profile::Phase;

use crate::jobs::job::Job;
use crate::jobs::settings::{KeyValue, flags};
use crate::lowering::OPTIMIZER_STATE;
use crate::run::RunOptions;

/// Measures each set-up of the job, in any order and anywhere. `None` stops the search, which keeps what it has.
pub(crate) type Measure<'m> = &'m mut dyn FnMut(&Job, &[Vec<KeyValue>]) -> Option<Vec<Result<Measured>>>;

/// The figures of one step, which is timed as if it fitted.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Measured {
    pub samples: u64,
    pub seconds: f64,
    pub latency_seconds: f64,
    /// The parts of `seconds` that go on the transfers of inputs and outputs, and on the optimizer's step.
    pub host_seconds: f64,
    pub update_seconds: f64,
    /// The part of that step which goes on the links.
    pub update_link_seconds: f64,
    /// What loading and storing the whole state from remote memory would take, if one IPU used its machine's
    /// gateway, if two did, and so on.
    pub remote_seconds: Vec<f64>,
    pub max_tile_bytes: u64,
    pub limit_bytes: u64,
    /// The fullest tile's bytes.
    pub by_kind: IndexMap<String, u64>,
    /// The `--stage` flags, if the stages were chosen.
    pub stage_flags: Vec<String>,
    /// Whether those stages give up some speed in order to fit.
    pub is_split_to_fit: bool,
    /// Whether it has batch norms that train, whose results depend on the size of a micro-batch.
    pub mixes_samples: bool,
}

/// It takes one thread.
pub(crate) fn measure(job: &Job, settings: &[KeyValue]) -> Result<Measured> {
    let graph = job.with(settings)?.program()?.graph()?;
    let summary =
        graph.run(&RunOptions::default().timing_only(true).allow_oversize(true).threads(1))?.summary();
    let state = graph.variables.iter().filter(|variable| variable.kind == Some(OPTIMIZER_STATE));
    let state: u64 = state.map(|variable| variable.len * variable.ty.size() as u64).sum();
    let sharers = 1..=u64::from(graph.whole_chip.replicas_per_machine(u32::MAX, 1));
    let remote_cycles =
        sharers.map(|ipus| graph.whole_chip.shared_copy(true, 2 * state, 2 * state * ipus).total());
    let (model, record) =
        summary.model.zip(graph.model).ok_or_else(|| Error::invalid("only a model can be tuned"))?;
    let seconds = |cycles: u64| cycles as f64 / summary.target.clock_hz as f64;
    let updates =
        summary.steps.iter().filter(|step| step.name.trim_start_matches("step/").starts_with("update/"));
    let updating = |phase: Phase| -> u64 {
        updates.clone().filter(|step| step.kind == phase).map(|step| step.critical_cycles).sum()
    };
    tracing::info!(
        rate = model.samples_per_second,
        bytes = summary.memory.max_tile_bytes,
        "{}",
        flags(settings)
    );
    Ok(Measured {
        samples: model.samples,
        seconds: summary.seconds,
        latency_seconds: model.latency_seconds,
        host_seconds: seconds(summary.cycles.host - updating(Phase::Host)),
        update_link_seconds: seconds(updating(Phase::Link)),
        update_seconds: seconds(updates.clone().map(|step| step.critical_cycles).sum()),
        remote_seconds: remote_cycles.map(seconds).collect(),
        max_tile_bytes: summary.memory.max_tile_bytes,
        limit_bytes: summary.memory.limit_bytes,
        by_kind: summary.memory.fullest.by_kind,
        stage_flags: model.stage_flags,
        is_split_to_fit: record.is_split_to_fit,
        mixes_samples: record.mixes_samples,
    })
}

impl Measured {
    pub fn rate(&self) -> f64 {
        if self.seconds > 0.0 { self.samples as f64 / self.seconds } else { 0.0 }
    }

    pub fn fits(&self) -> bool {
        self.max_tile_bytes <= self.limit_bytes
    }

    pub fn bytes_of(&self, kinds: &[&str]) -> f64 {
        kinds.iter().filter_map(|&kind| self.by_kind.get(kind)).sum::<u64>() as f64
    }

    /// The bytes that follow the number of distinct steps.
    pub fn code_bytes(&self) -> f64 {
        self.bytes_of(&["code", "exchange_code", "vertex_state"])
    }

    /// The bytes that follow `available_memory`.
    pub fn plan_bytes(&self) -> f64 {
        self.bytes_of(&["temporaries", "exchange_buffers"])
    }
}
