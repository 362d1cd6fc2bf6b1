//! One step of a matrix multiply over the chip's tiles.

use std::ops::Range;
use std::sync::Arc;

use vertices::cost::ConvVertex;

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
}

impl Split {
    /// How many tiles share each axis.
    pub fn tiles(&self) -> [u64; 4] {
        std::array::from_fn(|axis| self.slice[axis].div_ceil(self.block[axis]))
    }

    /// The operand that goes past the weights.
    pub fn streamed(&self) -> Matrix {
        if self.swapped { Matrix::Right } else { Matrix::Left }
    }

    pub fn weights(&self) -> Matrix {
        if self.swapped { Matrix::Left } else { Matrix::Right }
    }

    pub fn block_elements(&self, matrix: Matrix) -> u64 {
        matrix.axes().map(|axis| self.block[axis]).iter().product()
    }

    /// The tile of the block that has these numbers along the axes.
    pub fn tile(&self, numbers: [u64; 4]) -> u32 {
        // This is poplin's order. Neighbours differ in their weights alone, so a pair receives one streamed block.
        let order = if self.swapped { [BATCH, K, N, M] } else { [BATCH, K, M, N] };
        let tiles = self.tiles();
        order.iter().fold(0, |tile, &axis| tile * tiles[axis] + numbers[axis]) as u32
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

    pub fn extents(&self) -> [u64; 4] {
        let (a, b) = (self.a.shape(), self.b.shape());
        [a[0], a[1], a[2], b[2]].map(|extent| extent as u64)
    }
}

/// A range in parts of this size, of which the last may be shorter.
pub fn parts_of(whole: Range<u64>, size: u64) -> impl Iterator<Item = Range<u64>> + Clone {
    whole.clone().step_by(size as usize).map(move |start| start..whole.end.min(start + size))
}
