//! The graph's own data, and the settings of a whole program.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use backend::cache::Cache;
use backend::error::{Error, ErrorKind, Result};
use backend::ids::{StepId, VarId};
use backend::limits::REPLICAS;
use backend::program::{Named, ProgramNode, Step, Variable};
use backend::tensor::Tensor;
use index_vec::IndexVec;
use rustc_hash::{FxHashMap, FxHashSet};
use traces::profile::{ModelProfile, Warning};
use vertices::kernel::FloatMode;

use super::block::{OpContext, OpenBlock};
use super::layout_table::LayoutTable;
use crate::storage::Files;
use crate::target::Target;

/// A program under construction: declare tensors, append ops, then [`run`](Graph::run) it.
///
/// ```
/// use ipusim::{ElementType::F32, Graph, Init, Mapping, RunOptions, Target};
///
/// let mut graph = Graph::new(Target::default());
/// let w = graph.add_tensor("w", F32, &[1000], Mapping::Linear)?;
/// let g = graph.add_tensor("g", F32, &[1000], Mapping::Like(w.clone()))?;
/// graph.init("g", Init::Constant(1.0))?;
/// graph.named("train").repeat(8, |graph| graph.scaled_add(&w, &g, -0.5))?;
/// graph.output("w")?;
///
/// let run = graph.run(&RunOptions::default())?;
/// assert_eq!(run.output("w").unwrap().to_f64()[0], -4.0);
/// println!("{} cycles", run.total_cycles());
/// # Ok::<(), ipusim::Error>(())
/// ```
#[derive(Debug)]
pub struct Graph {
    pub(crate) id: u64,
    /// The chip as plans and mappings see it, which is without its I/O tiles.
    pub(crate) target: Arc<isa::Target>,
    pub(crate) whole_chip: Arc<isa::Target>,
    pub(crate) replicas: u32,
    /// The IPUs of one replica.
    pub(crate) ipus: u32,
    /// The IPU of each forward stage. If it is empty, each IPU has the stage of its own number.
    pub(crate) stage_ipus: Vec<u32>,
    pub(crate) float: FloatMode,
    /// The seed of stochastic rounding and the random ops, unless the run's options give one.
    pub(crate) seed: u64,
    /// The optimizers' counts of their steps. Stochastic rounding follows them, so that it can resume.
    pub(crate) step_counters: Vec<VarId>,
    /// The state of the random ops that have each constant seed.
    pub(crate) random_states: FxHashMap<u64, Tensor>,
    /// The states of the dropouts whose gradients have not been appended.
    pub(crate) open_masks: FxHashSet<VarId>,
    /// The files that it was built from, which its results must not replace.
    pub(crate) files: Files,
    pub(crate) params: serde_json::Map<String, serde_json::Value>,
    pub(crate) variables: IndexVec<VarId, Variable>,
    pub(crate) layouts: LayoutTable,
    pub(crate) names: BTreeMap<String, Named>,
    /// The indices of the counted loops being built.
    pub(crate) indices: Vec<Tensor>,
    /// The parameters of the function being built, if one is.
    pub(crate) parameters: Option<Vec<Tensor>>,
    pub(crate) outputs: Vec<String>,
    pub(crate) output_vars: FxHashSet<VarId>,
    pub(crate) companions: Vec<Companions>,
    /// Every tile knows its replica, so this scalar is never exchanged.
    pub(crate) replica_index: Option<Tensor>,
    /// The optimizers by name. They are made of ops, so the graph does not know their type.
    pub(crate) optimizers: BTreeMap<String, Arc<dyn Any + Send + Sync>>,
    pub(crate) steps: IndexVec<StepId, Step>,
    /// Ops that set a variable at load, unless it is given initial values.
    pub(crate) prologue: Vec<(VarId, Vec<ProgramNode>)>,
    pub(crate) block: OpenBlock,
    pub(crate) context: OpContext,
    /// How many nodes the calls so far expand to.
    pub(crate) called_nodes: usize,
    /// The share of a tile that the plan of a gather or of its gradient may take.
    pub(crate) lookup_memory: f64,
    pub(crate) shares_equal_steps: bool,
    pub(crate) off_chip_bytes: u64,
    pub(crate) cache: Cache,
    pub(crate) warnings: Vec<Warning>,
    pub(crate) model: Option<ModelRecord>,
    /// Whether its ops and mappings were written for a checkpoint, and not by the user.
    pub(crate) is_of_checkpoint: bool,
}

/// What is known of the model that a graph was made from.
#[derive(Debug)]
pub(crate) struct ModelRecord {
    pub profile: ModelProfile,
    pub file: std::path::PathBuf,
    /// The extents of its inputs' symbolic axes.
    pub dimensions: model::onnx::Dimensions,
    /// These are the settings that another choice of could make it fit.
    pub batch_dim: String,
    pub micro_batches: u32,
    pub available_memory: f64,
    pub recomputes: bool,
    pub has_own_stages: bool,
    /// Whether the stages that were chosen for it are not the fastest, since those did not fit.
    pub is_split_to_fit: bool,
    /// Whether it trains batch norms, so that a sample's result depends on the others in its micro-batch.
    pub mixes_samples: bool,
    /// Says which inputs or weights are missing, if any are. It is then only timed.
    pub missing: Option<String>,
}

/// Tensors that become outputs by themselves, once all of some others are.
#[derive(Debug)]
pub(crate) struct Companions {
    pub awaited: FxHashSet<VarId>,
    pub tensors: Vec<Tensor>,
}

/// What an `f16` result becomes when it is too large.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum HalfOverflow {
    /// ±65504.
    #[default]
    Saturate,
    /// NaN.
    Nan,
}

impl Graph {
    /// An empty program for one IPU of this kind.
    pub fn new(target: Target) -> Self {
        Self::with_cache(target, &Cache::default())
    }

    /// As [`new`](Self::new), but it shares plans and prices with the other graphs that have this cache.
    pub fn with_cache(target: Target, cache: &Cache) -> Self {
        static GRAPHS: AtomicU64 = AtomicU64::new(0);
        let mut files = Files::default();
        target.file.iter().for_each(|file| files.protect(file, "the target"));
        Self {
            id: GRAPHS.fetch_add(1, Ordering::Relaxed),
            target: target.chip.clone(),
            whole_chip: target.chip,
            replicas: 1,
            ipus: 1,
            stage_ipus: Vec::new(),
            float: FloatMode::default(),
            seed: 0,
            step_counters: Vec::new(),
            random_states: FxHashMap::default(),
            open_masks: FxHashSet::default(),
            files,
            companions: Vec::new(),
            params: serde_json::Map::new(),
            variables: IndexVec::new(),
            layouts: LayoutTable::default(),
            names: BTreeMap::new(),
            indices: Vec::new(),
            parameters: None,
            outputs: Vec::new(),
            output_vars: FxHashSet::default(),
            replica_index: None,
            optimizers: BTreeMap::new(),
            steps: IndexVec::new(),
            prologue: Vec::new(),
            block: OpenBlock::default(),
            context: OpContext::default(),
            called_nodes: 0,
            lookup_memory: backend::planner::USUAL_MEMORY,
            shares_equal_steps: false,
            off_chip_bytes: 0,
            cache: cache.clone(),
            warnings: Vec::new(),
            model: None,
            is_of_checkpoint: false,
        }
    }

    /// An empty graph with the same chip, replicas and cache.
    pub(crate) fn blank(&self) -> Self {
        let target = Target { chip: self.whole_chip.clone(), file: None };
        Self { replicas: self.replicas, float: self.float, ..Self::with_cache(target, &self.cache) }
    }

    /// Runs the program on this many IPUs, each with its own copy of every tensor. Call it before any op.
    pub fn set_replicas(&mut self, replicas: u32) -> Result<()> {
        if !(1..=REPLICAS).contains(&replicas) {
            let kind = if replicas == 0 { ErrorKind::Invalid } else { ErrorKind::Limit };
            let message = format!("`replicas` must be from 1 to {REPLICAS}, not {replicas}");
            return Err(Error::new(kind, message).at("replicas"));
        }
        if !self.steps.is_empty() && replicas != self.replicas {
            return Err(Error::invalid("ops were already lowered for another number of replicas")
                .with_help("set the replicas before adding optimizers or ops"));
        }
        self.replicas = replicas;
        Ok(())
    }

    /// Whether `f16` results round stochastically, in place of to the nearest even.
    pub fn set_stochastic_rounding(&mut self, on: bool) {
        self.float.stochastic = on;
    }

    /// What `f16` results become when they overflow.
    pub fn set_half_overflow(&mut self, overflow: HalfOverflow) {
        self.float.overflow_to_nan = overflow == HalfOverflow::Nan;
    }

    pub(crate) fn set_params(&mut self, params: serde_json::Map<String, serde_json::Value>) {
        self.params = params;
    }

    pub(crate) fn warn(&mut self, code: &str, message: String) {
        let warning = Warning { code: code.to_owned(), message };
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }
}
