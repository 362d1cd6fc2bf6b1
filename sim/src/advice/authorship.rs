//! What the user wrote, and so can change. Advice speaks of nothing else.

use backend::ids::VarId;
use backend::program::{Amp, LoweredProgram};
use index_vec::IndexVec;
use isa::ElementType;

pub(crate) struct Authorship<'g> {
    /// Whether the user wrote the ops and the mappings. Those of a model or a checkpoint are made for it.
    pub writes_ops: bool,
    /// Whether each variable is one of the user's own tensors.
    pub is_own: IndexVec<VarId, bool>,
    /// For each variable, the user's tensor whose mapping it has: itself, or the one that it is mapped like.
    pub leaders: IndexVec<VarId, Option<VarId>>,
    /// Whether each variable's mapping was left to the ops.
    pub is_auto: IndexVec<VarId, bool>,
    /// The optimizers that could merge their updates and do not, and those whose state is off the chip.
    pub unmerged_optimizers: Vec<&'g str>,
    pub remote_optimizers: Vec<&'g str>,
    pub model: Option<ModelChoices>,
    /// The planner's cycles for a step of a matmul, had it these extents and this type.
    pub replanned: &'g dyn Fn(&Amp, [u64; 4], ElementType) -> u64,
}

pub(crate) struct ModelChoices {
    pub micro_batches: u32,
    pub recomputes: bool,
}

impl Authorship<'_> {
    /// The user's name for a variable's mapping: the variable, or for a temporary, the tensor that it lies like.
    pub fn owner(&self, var: VarId) -> Option<VarId> {
        if self.is_own[var] { Some(var) } else { self.leaders[var] }
    }

    /// The user's tensor that a variable is, or was made from.
    pub fn source(&self, program: &LoweredProgram, var: VarId) -> Option<VarId> {
        let earlier = |&var: &VarId| program.variables[var].derivation.map(|(from, _)| from);
        std::iter::successors(Some(var), earlier).find(|&var| self.is_own[var])
    }
}
