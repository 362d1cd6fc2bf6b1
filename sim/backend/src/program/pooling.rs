//! One compute set of pooling vertices, over a grid of blocks.

use vertices::window::Window;

use crate::tensor::Tensor;

/// Every tensor has five axes: batch, channels, depth, height and width.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Pooling {
    pub window: Window,
    /// A whole variable in the grid's layout, which is none of the operands.
    pub out: Tensor,
    pub operands: Vec<Tensor>,
    /// For each axis, the boundaries of the blocks. They go to the tiles in row-major order, and none is empty.
    pub cuts: Vec<Vec<u64>>,
}
