//! The axes that a convolution has beyond those of a matmul, and how they are dealt to tiles.
//!
//! Its groups are the matmul's batch, its batch is m, and its channels are k and n. Each of the three matrices
//! then has more axes: the input has the kernel's and the field's, the weights the kernel's, and the result the
//! field's. The input has an extent of 1 along a kernel's axis unless that axis is *expanded*.

use std::array::from_fn;
use std::ops::Range;

use vertices::sliding::{ConvAxis, Windows};

/// A range along each spatial axis.
pub type SpatialBlock = [Range<u64>; 3];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Spatial {
    pub axes: [ConvAxis; 3],
    /// Along these axes the input has been written out, with an element for each output and kernel element.
    pub expanded: [bool; 3],
    pub field: SpatialSplit,
    pub kernel: SpatialSplit,
}

/// The field of outputs, or the kernel, in blocks that are numbered in row-major order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SpatialSplit {
    pub whole: [u64; 3],
    pub block: [u64; 3],
}

impl Spatial {
    pub fn windows(&self) -> Windows {
        windows_of(&self.axes, self.expanded)
    }

    /// The input's ranges along the kernel's axes and then the field's, for a block of each.
    pub fn input_block(&self, kernel: &SpatialBlock, field: &SpatialBlock) -> [Range<u64>; 6] {
        let windows = self.windows();
        from_fn(|own| match (own < 3, windows[own % 3], own % 3) {
            (true, Some(_), _) => 0..1,
            (true, None, axis) => kernel[axis].clone(),
            (false, Some(window), axis) => window.covered(&field[axis], &kernel[axis]),
            (false, None, axis) => field[axis].clone(),
        })
    }
}

/// The axes along which the kernel still slides once some are expanded.
pub fn windows_of(axes: &[ConvAxis; 3], expanded: [bool; 3]) -> Windows {
    from_fn(|axis| (!expanded[axis] && !axes[axis].is_pointwise()).then_some(axes[axis]))
}

/// The input elements of one channel and sample that a field and a kernel of these extents read, at most.
pub fn inputs_read(windows: &Windows, field: &[u64], kernel: &[u64]) -> u64 {
    let along = |axis: usize| match windows[axis] {
        Some(window) => window.span(field[axis], kernel[axis]),
        None => field[axis].saturating_mul(kernel[axis]),
    };
    (0..3).map(along).fold(1, u64::saturating_mul)
}

impl SpatialSplit {
    pub fn parts(&self) -> [u64; 3] {
        from_fn(|axis| self.whole[axis].div_ceil(self.block[axis]))
    }

    pub fn count(&self) -> u64 {
        self.parts().iter().product()
    }

    /// How far apart the numbers of neighbours along an axis are.
    pub fn step(&self, axis: usize) -> u64 {
        self.parts()[axis + 1..].iter().product()
    }

    /// The block that has this number. The numbers start again for each block of the batch or the channels.
    pub fn block_at(&self, number: u64) -> SpatialBlock {
        let parts = self.parts();
        from_fn(|axis| {
            let start = number / parts[axis + 1..].iter().product::<u64>() % parts[axis] * self.block[axis];
            start..self.whole[axis].min(start + self.block[axis])
        })
    }
}
