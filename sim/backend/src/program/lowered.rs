//! All that the back end is given.

use std::collections::BTreeMap;
use std::sync::Arc;

use index_vec::{IndexSlice, IndexVec};
use isa::Target;
use rustc_hash::FxHashSet;
use traces::profile::{ModelProfile, Warning};
use vertices::kernel::FloatMode;

use super::action::Step;
use super::init::Initial;
use super::node::ProgramNode;
use super::variable::{Named, Variable};
use crate::geometry::Layout;
use crate::ids::{StepId, VarId};

/// Every variable's layout.
pub type Layouts = IndexVec<VarId, Arc<Layout>>;

/// A program whose ops have all become primitive steps, and whose variables all have layouts.
pub struct LoweredProgram<'g> {
    pub target: &'g Arc<Target>,
    /// The first so many tiles of each IPU compute. The others are its I/O tiles.
    pub compute_tiles: u32,
    pub replicas: u32,
    /// The IPUs of one replica.
    pub ipus: u32,
    pub float: FloatMode,
    /// The seed of stochastic rounding and the random ops.
    pub seed: u64,
    pub variables: &'g IndexSlice<VarId, [Variable]>,
    pub layouts: Layouts,
    pub steps: &'g IndexSlice<StepId, [Step]>,
    /// Nodes that set a variable at load, unless it is given initial values.
    pub prologue: &'g [(VarId, Vec<ProgramNode>)],
    pub nodes: &'g [ProgramNode],
    /// The tensors that inputs and outputs can name.
    pub names: &'g BTreeMap<String, Named>,
    pub outputs: &'g [String],
    pub output_vars: &'g FxHashSet<VarId>,
    /// The optimizers' counts of their steps. Stochastic rounding follows them, so that it can resume.
    pub step_counters: &'g [VarId],
    /// Every tile knows its replica, so this scalar is never exchanged.
    pub replica_index: Option<VarId>,
    /// Whether steps that do the same to tensors that lie alike have one copy of their code.
    pub shares_equal_steps: bool,
    /// The IPU of each forward stage. This and the rest only pass through to the profile.
    pub stage_ipus: &'g [u32],
    pub params: &'g serde_json::Map<String, serde_json::Value>,
    pub warnings: &'g [Warning],
    pub model: Option<&'g ModelProfile>,
}

impl LoweredProgram<'_> {
    /// The initial values that the user gave this variable.
    pub fn initial(&self, var: VarId) -> Option<&Initial> {
        let named = self.names.get(&*self.variables[var].name).filter(|named| named.tensor.var == var);
        named?.initial.as_ref()
    }
}
