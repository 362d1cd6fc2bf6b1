//! What is known while a model's nodes are lowered.

use std::path::PathBuf;
use std::sync::Arc;

use backend::ids::VarId;
use backend::tensor::Tensor;
use index_vec::IndexVec;
use isa::ElementType;
use model::ir::{Model, ValueId};
use rustc_hash::{FxHashMap, FxHashSet};

use super::prepare::Prepared;
use super::settings::ModelSettings;
use crate::ops::Function;
use crate::optimizers::OptimizerHandle;
use crate::storage::SourceFile;

/// What the summary of memory counts a model's tensors as.
pub(super) const WEIGHTS: &str = "weights";
pub(super) const GRADIENTS: &str = "gradients";
pub(super) const OPTIMIZER_STATE: &str = "optimizer_state";
pub(super) const ACTIVATIONS: &str = "activations";

pub(super) struct Lowering<'m> {
    pub prepared: &'m Prepared,
    pub model: &'m Model,
    pub settings: &'m ModelSettings,
    pub last_reads: IndexVec<ValueId, Option<usize>>,
    /// The values that are handed over. In a function that waits for the call's end, so nothing may overwrite them.
    pub handed_over: FxHashSet<ValueId>,
    /// The tensor of each value, in the stage or the function that is being lowered.
    pub tensors: FxHashMap<ValueId, Tensor>,
    /// The variables that the function being lowered must leave as they are.
    pub read_only: FxHashSet<VarId>,
    /// The weights and the constants, which stay on the chip.
    pub resident: FxHashMap<ValueId, Tensor>,
    /// The variables whose first reader had no layout to prefer.
    pub spread: FxHashSet<VarId>,
    pub functions: FxHashMap<usize, Outlined>,
    /// The number of the current run among those of all the replicas and all earlier training.
    pub run: Option<Tensor>,
    /// The number of the current micro-batch within its step, if there are several.
    pub micro_batch: Option<Tensor>,
    pub optimizer: Option<OptimizerHandle>,
    /// Each trained weight's place among the optimizer's, and whether it has had a part of its gradient yet.
    pub taken: FxHashMap<ValueId, (usize, bool)>,
    /// The files of external data, or `None` for one that is not there.
    pub data_files: FxHashMap<PathBuf, Option<Arc<SourceFile>>>,
}

/// The function of some blocks that do the same.
#[derive(Clone)]
pub(super) struct Outlined {
    pub function: Function,
    /// A parameter for each of the block's inputs, but for those that every call would give the same value.
    pub parameters: Vec<Option<Tensor>>,
    pub results: Vec<Tensor>,
    /// What the block hands over. It is read in place, straight after the call.
    pub handed_over: Vec<Option<Tensor>>,
}

impl<'m> Lowering<'m> {
    pub fn new(prepared: &'m Prepared, settings: &'m ModelSettings) -> Self {
        let model = &prepared.model;
        let hand_overs = model.nodes.iter().filter(|node| node.op.is_hand_over());
        Self {
            prepared,
            model,
            settings,
            last_reads: model.last_reads(),
            handed_over: hand_overs.flat_map(|node| &node.inputs).map(|&input| model.root(input)).collect(),
            tensors: FxHashMap::default(),
            read_only: FxHashSet::default(),
            resident: FxHashMap::default(),
            spread: FxHashSet::default(),
            functions: FxHashMap::default(),
            run: None,
            micro_batch: None,
            optimizer: None,
            taken: prepared
                .trained
                .iter()
                .zip(0..)
                .map(|(&weight, place)| (weight, (place, false)))
                .collect(),
            data_files: FxHashMap::default(),
        }
    }

    pub fn type_of(&self, value: ValueId) -> ElementType {
        self.model.type_of(value).ty.on_chip(self.settings.float)
    }

    pub fn shape_of(&self, value: ValueId) -> &'m [usize] {
        &self.model.type_of(value).shape
    }

    pub fn name_of(&self, value: ValueId) -> &'m str {
        &self.model.values[value].name
    }
}
