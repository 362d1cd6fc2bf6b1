//! One stage of a reduction. It holds a description, from which each tile's messages are planned on demand.

use std::sync::Arc;

use vertices::formula::Reduction;

use crate::geometry::{Layer, Layout};
use crate::tensor::Tensor;

/// Combines elements of `src` into `dst`, which is a whole variable.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Reduce {
    pub kind: Reduction,
    pub dst: Tensor,
    pub src: Tensor,
    /// What the reduction started from. It is `src` unless that holds each tile's own partial results.
    pub inputs: Arc<ReductionInputs>,
    pub stage: ReductionStage,
    /// Each result is already complete on some tile, so the stage is only an exchange.
    pub moves_only: bool,
}

/// Where a reduction's inputs lie, and which output each belongs to.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct ReductionInputs {
    /// The layers of a view of a variable with this layout.
    pub layers: Vec<Layer>,
    pub layout: Arc<Layout>,
    /// The view's shape, with 1 for each reduced axis.
    pub kept: Vec<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ReductionStage {
    /// Each tile reduces the inputs that it holds, to one partial result for each output that they belong to.
    OnTiles,
    /// The tiles of `dst` fetch what they combine.
    AcrossTiles {
        /// Whether they fetch what an `OnTiles` stage made of the inputs, or the inputs themselves.
        after_on_tiles: bool,
        /// The senders are dealt into so many groups, and `dst` has all the outputs once for each group.
        groups: u64,
    },
    /// `src` is a stack of a matmul's partials, and `dst` a lower one, each of whose layers sums an even run of
    /// those.
    OfMatMul,
}

impl ReductionInputs {
    pub fn elements(&self) -> u64 {
        self.layers.last().map_or(0, Layer::elements)
    }

    pub fn outputs(&self) -> u64 {
        self.kept.iter().product::<usize>() as u64
    }
}
