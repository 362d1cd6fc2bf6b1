//! What is known while a model's nodes are lowered.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use backend::ids::VarId;
use backend::program::ProgramNode;
use backend::tensor::Tensor;
use index_vec::IndexVec;
use isa::ElementType;
use model::ir::{Model, ValueId};
use model::passes::{Piece, attentions, deciding_matmuls, outline};
use rustc_hash::{FxHashMap, FxHashSet};

use super::prepare::Prepared;
use super::settings::ModelSettings;
use crate::ops::Function;
use crate::optimizers::OptimizerHandle;
use crate::storage::SourceFile;

/// What the summary of memory counts a model's tensors as.
pub(super) const WEIGHTS: &str = "weights";
pub(super) const GRADIENTS: &str = "gradients";
pub(crate) const OPTIMIZER_STATE: &str = "optimizer_state";
pub(super) const ACTIVATIONS: &str = "activations";

pub(super) struct Lowering<'m> {
    pub prepared: &'m Prepared,
    pub model: &'m Model,
    pub settings: &'m ModelSettings,
    pub last_reads: IndexVec<ValueId, Option<usize>>,
    /// The values that are handed over. In a function that waits for the call's end, so nothing may overwrite them.
    pub handed_over: FxHashSet<ValueId>,
    /// For each value that lies as a matmul leaves its result, that matmul's position.
    pub deciding_matmuls: IndexVec<ValueId, Option<usize>>,
    /// The tensor of each value, in the stage or the function that is being lowered.
    pub tensors: FxHashMap<ValueId, Tensor>,
    /// The variables that the function being lowered must leave as they are.
    pub read_only: FxHashSet<VarId>,
    /// For each matmul of an attention that is fused, the positions of both.
    pub attentions: FxHashMap<usize, [usize; 2]>,
    /// The pieces of the stages that have not been lowered yet.
    pub pieces: Vec<Piece>,
    /// The IPU of each stage, the backward ones too.
    pub stage_ipus: Vec<u32>,
    pub finished: Vec<LoweredStage>,
    /// The inputs that the current stage is the first to read.
    pub streamed: Vec<(ValueId, Tensor)>,
    /// What crosses between IPUs in each round, as a destination and its source.
    pub links: Vec<(Tensor, Tensor)>,
    /// The stashes, which are empty between steps.
    pub stashes: Vec<VarId>,
    /// The steps that each node was lowered to. Nodes that share a function share them.
    pub steps_of: Vec<Range<usize>>,
    /// The weights and the constants, on each IPU that holds them.
    pub resident: FxHashMap<(ValueId, u32), Tensor>,
    /// How many runs all the replicas made before the training that this one resumes.
    pub earlier_runs: Option<Tensor>,
    /// The variables whose first reader had no layout to prefer.
    pub spread: FxHashSet<VarId>,
    pub functions: FxHashMap<usize, Outlined>,
    /// The number of the current run among those of all the replicas and all earlier training.
    pub run: Option<Tensor>,
    /// The number of the current micro-batch within its step, if there are several.
    pub micro_batch: Option<Tensor>,
    pub optimizer: Option<OptimizerHandle>,
    /// Each trained weight's place among the optimizer's, and the stage that first gave it a part of its gradient.
    pub taken: FxHashMap<ValueId, (usize, Option<usize>)>,
    /// The files of external data, or `None` for one that is not there.
    pub data_files: FxHashMap<PathBuf, Option<Arc<SourceFile>>>,
}

pub(super) struct LoweredStage {
    pub nodes: Vec<ProgramNode>,
    /// The values that it has made or been brought.
    pub tensors: FxHashMap<ValueId, Tensor>,
    pub inputs: Vec<(ValueId, Tensor)>,
    /// Each with its place among the model's.
    pub outputs: Vec<(usize, Tensor)>,
}

/// The function of some blocks that do the same.
#[derive(Clone)]
pub(super) struct Outlined {
    pub function: Function,
    /// The position of the first block's first node.
    pub start: usize,
    /// A parameter for each of the block's inputs, but for those that every call would give the same value.
    pub parameters: Vec<Option<Tensor>>,
    pub results: Vec<Tensor>,
    /// What the block hands over. It is read in place, straight after the call.
    pub handed_over: Vec<Option<Tensor>>,
}

impl<'m> Lowering<'m> {
    pub fn new(prepared: &'m Prepared, settings: &'m ModelSettings, forward_ipus: &[u32]) -> Self {
        let backward_ipus = forward_ipus.iter().rev().skip(1).filter(|_| settings.training.is_some());
        let model = &prepared.model;
        let fused = (settings.fuses_attention && settings.training.is_none()).then(|| attentions(model));
        let hand_overs = model.nodes.iter().filter(|node| node.op.is_hand_over());
        Self {
            prepared,
            model,
            settings,
            last_reads: model.last_reads(),
            handed_over: hand_overs.flat_map(|node| &node.inputs).map(|&input| model.root(input)).collect(),
            deciding_matmuls: deciding_matmuls(model),
            tensors: FxHashMap::default(),
            read_only: FxHashSet::default(),
            attentions: fused
                .into_iter()
                .flatten()
                .flat_map(|pair| pair.map(|position| (position, pair)))
                .collect(),
            pieces: outline(model),
            stage_ipus: forward_ipus.iter().chain(backward_ipus).copied().collect(),
            finished: Vec::new(),
            streamed: Vec::new(),
            links: Vec::new(),
            stashes: Vec::new(),
            steps_of: vec![0..0; model.nodes.len()],
            earlier_runs: None,
            resident: FxHashMap::default(),
            spread: FxHashSet::default(),
            functions: FxHashMap::default(),
            run: None,
            micro_batch: None,
            optimizer: None,
            taken: prepared.trained.iter().zip(0..).map(|(&weight, place)| (weight, (place, None))).collect(),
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
