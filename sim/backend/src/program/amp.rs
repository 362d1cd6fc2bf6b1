//! One step of a matrix multiply, or of a convolution, over the chip's tiles.

use std::ops::Range;
use std::sync::Arc;

use vertices::cost::ConvVertex;

use super::spatial::{Spatial, inputs_read};
use crate::tensor::Tensor;

/// The axes of `[batch, m, k] @ [batch, k, n]`, as indices into an array with one entry for each.
pub const BATCH: usize = 0;
pub const M: usize = 1;
pub const K: usize = 2;
pub const N: usize = 3;

/// One of a multiply's three matrices.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Matrix {
    Left,
    Right,
    Product,
}

impl Matrix {
    /// The multiply's axes that are its own three.
    pub fn axes(self) -> [usize; 3] {
        match self {
            Self::Left => [BATCH, M, K],
            Self::Right => [BATCH, K, N],
            Self::Product => [BATCH, M, N],
        }
    }

    /// The axis that it lacks. Tiles that differ only along this axis share one block of it.
    pub fn shared_axis(self) -> usize {
        match self {
            Self::Left => N,
            Self::Right => M,
            Self::Product => K,
        }
    }

    /// Its part in a window of the multiply.
    pub fn within(self, whole: &Tensor, window: &[Range<u64>; 4]) -> Tensor {
        let axes = self.axes().into_iter().enumerate();
        axes.fold(whole.clone(), |view, (own, axis)| view.narrow(own, window[axis].clone()))
    }
}

/// How a multiply is dealt to tiles.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Split {
    /// The part of the multiply that is on the chip at one time.
    pub slice: [u64; 4],
    /// One tile's part of a slice.
    pub block: [u64; 4],
    /// The right operand streams through the AMP units, and the left is loaded as weights.
    pub swapped: bool,
    /// A convolution's further axes. The blocks of its field count as more along m, and its kernel's along k.
    pub spatial: Option<Spatial>,
}

impl Split {
    /// How many tiles share each axis.
    pub fn tiles(&self) -> [u64; 4] {
        let spatial = self.spatial_parts();
        std::array::from_fn(|axis| self.slice[axis].div_ceil(self.block[axis]) * spatial[axis])
    }

    /// Into how many blocks the spatial axes cut each block of an axis.
    pub fn spatial_parts(&self) -> [u64; 4] {
        self.spatial.as_ref().map_or([1; 4], |spatial| [1, spatial.field.count(), spatial.kernel.count(), 1])
    }

    /// How many tiles make partials of each output, in a step of these extents.
    pub fn depth(&self, extents: [u64; 4]) -> u64 {
        extents[K].div_ceil(self.block[K]) * self.spatial_parts()[K]
    }

    /// The operand that goes past the weights.
    pub fn streamed(&self) -> Matrix {
        if self.swapped { Matrix::Right } else { Matrix::Left }
    }

    pub fn weights(&self) -> Matrix {
        if self.swapped { Matrix::Left } else { Matrix::Right }
    }

    pub fn block_elements(&self, matrix: Matrix) -> u64 {
        let each = self.spatial.map_or(1, |spatial| match matrix {
            Matrix::Left => inputs_read(&spatial.windows(), &spatial.field.block, &spatial.kernel.block),
            Matrix::Right => spatial.kernel.block.iter().product(),
            Matrix::Product => spatial.field.block.iter().product(),
        });
        each * matrix.axes().map(|axis| self.block[axis]).iter().product::<u64>()
    }

    /// How far apart the tiles of neighbouring blocks are, along each axis.
    pub fn tile_steps(&self) -> [u64; 4] {
        // This is poplin's order. Neighbours differ in their weights alone, so a pair receives one streamed block.
        let order = if self.swapped { [BATCH, K, N, M] } else { [BATCH, K, M, N] };
        let (tiles, mut steps) = (self.tiles(), [1; 4]);
        for &[outer, inner] in order.array_windows().rev() {
            steps[outer] = steps[inner] * tiles[inner];
        }
        steps
    }
}

/// Each tile multiplies a block of `a` by one of `b`, into its share of the partials.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Amp {
    pub a: Tensor,
    pub b: Tensor,
    pub partials: Tensor,
    pub kept: Option<KeptBlocks>,
    pub split: Split,
    pub vertex: ConvVertex,
    /// The plan in words, for `explain`.
    pub plan: Arc<str>,
}

/// Each tile's block of the streamed operand, which the first of several steps leaves for the others.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct KeptBlocks {
    pub blocks: Tensor,
    /// Whether an earlier step has received them.
    pub is_filled: bool,
}

impl Amp {
    /// Whether the tiles must be sent their blocks of this operand.
    pub fn fetches(&self, matrix: Matrix) -> bool {
        matrix == self.split.weights() || self.kept.as_ref().is_none_or(|kept| !kept.is_filled)
    }

    /// Whether a matmul's partials are stored row by row, and not column by column.
    pub fn is_by_rows(&self) -> bool {
        self.partials.is_innermost(self.partials.shape().len() - 1)
    }

    pub fn extents(&self) -> [u64; 4] {
        let (a, b) = (self.a.shape(), self.b.shape());
        [a[0], a[1], a[2], b[2]].map(|extent| extent as u64)
    }
}

/// A range in parts of this size, of which the last may be shorter.
pub fn parts_of(whole: Range<u64>, size: u64) -> impl Iterator<Item = Range<u64>> + Clone {
    whole.clone().step_by(size as usize).map(move |start| start..whole.end.min(start + size))
}
