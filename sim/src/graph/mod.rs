//! The graph: tensors, their mappings, and the program that ops append to. It holds no costs or values.

mod index;
mod init;
mod mapping;
mod operand;
mod requirement;
mod scope;
mod size;
mod step;
mod tensor;
mod variable;
mod view_layout;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

pub use index::Index;
pub use init::Init;
pub(crate) use init::Initial;
pub use mapping::Mapping;
pub(crate) use mapping::linear;
pub use operand::Scalar;
pub(crate) use requirement::Requirement;
use rustc_hash::{FxHashMap, FxHashSet};
pub(crate) use size::Size;
pub(crate) use step::*;
pub use tensor::Tensor;
use traces::profile::Warning;
pub(crate) use variable::{Named, Role, VarId, Variable, count_elements};
use vertices::kernel::FloatMode;

use crate::limits::REPLICAS;
use crate::ops::matmul::plan::{Plan, Problem};
use crate::storage::Files;
use crate::{Error, ErrorKind, Result, Target};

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
    pub(crate) target: Arc<isa::Target>,
    pub(crate) replicas: u32,
    pub(crate) float: FloatMode,
    /// The seed of stochastic rounding, unless the run's options give one.
    pub(crate) seed: u64,
    /// The optimizers' counts of their steps. Stochastic rounding follows them, so that it can resume.
    pub(crate) step_counters: Vec<VarId>,
    /// The files that it was built from, which its results must not replace.
    pub(crate) files: Files,
    pub(crate) params: serde_json::Map<String, serde_json::Value>,
    pub(crate) variables: Vec<Variable>,
    pub(crate) layouts: mapping::Layouts,
    pub(crate) names: BTreeMap<String, Named>,
    /// The indices of the counted loops being built.
    pub(crate) indices: Vec<Tensor>,
    pub(crate) outputs: Vec<String>,
    pub(crate) output_vars: FxHashSet<VarId>,
    pub(crate) companions: Vec<variable::Companions>,
    /// Every tile knows its replica, so this scalar is never exchanged.
    pub(crate) replica_index: Option<Tensor>,
    pub(crate) optimizers: BTreeMap<String, crate::OptimizerHandle>,
    pub(crate) steps: Vec<Step>,
    /// Ops that set a variable at load, unless it is given initial values.
    pub(crate) prologue: Vec<(VarId, Vec<Node>)>,
    pub(crate) block: scope::Block,
    pub(crate) context: scope::Context,
    /// How many nodes the calls so far expand to.
    pub(crate) called_nodes: usize,
    pub(crate) off_chip_bytes: u64,
    pub(crate) matmul_plans: FxHashMap<Problem, Plan>,
    pub(crate) warnings: Vec<Warning>,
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
        static GRAPHS: AtomicU64 = AtomicU64::new(0);
        let mut files = Files::default();
        target.file.iter().for_each(|file| files.protect(file, "the target"));
        Self {
            id: GRAPHS.fetch_add(1, Ordering::Relaxed),
            target: target.chip,
            replicas: 1,
            float: FloatMode::default(),
            seed: 0,
            step_counters: Vec::new(),
            files,
            companions: Vec::new(),
            params: serde_json::Map::new(),
            variables: Vec::new(),
            layouts: mapping::Layouts::default(),
            names: BTreeMap::new(),
            indices: Vec::new(),
            outputs: Vec::new(),
            output_vars: FxHashSet::default(),
            replica_index: None,
            optimizers: BTreeMap::new(),
            steps: Vec::new(),
            prologue: Vec::new(),
            block: scope::Block::default(),
            context: scope::Context::default(),
            called_nodes: 0,
            off_chip_bytes: 0,
            matmul_plans: FxHashMap::default(),
            warnings: Vec::new(),
        }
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
