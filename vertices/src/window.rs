//! A pooling window: the one description that both a pooling vertex's values and its cost come from.

use std::ops::Range;

/// A range along each of depth, height and width.
pub type Block = [Range<usize>; 3];

/// What is made of each window.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum PoolKind {
    Max,
    /// With `counts_padding`, every window is divided by the kernel's size.
    Average {
        counts_padding: bool,
    },
    /// Reads the result's gradient and the forward input.
    MaxGrad,
    /// Reads the result's gradient, which has already been divided by the kernel's size.
    AverageGrad {
        counts_padding: bool,
    },
}

/// How a window moves along one axis. An axis that the op lacks has a field and a kernel of 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct WindowAxis {
    /// The input's extent.
    pub field: usize,
    pub kernel: usize,
    pub stride: usize,
    /// It is on both sides, and at most half of the kernel, so that no window is empty.
    pub padding: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Window {
    pub kind: PoolKind,
    pub axes: [WindowAxis; 3],
}

impl PoolKind {
    pub fn is_gradient(self) -> bool {
        matches!(self, Self::MaxGrad | Self::AverageGrad { .. })
    }
}

impl WindowAxis {
    pub const ABSENT: Self = Self { field: 1, kernel: 1, stride: 1, padding: 0 };

    /// How many windows fit.
    pub fn windows(self) -> usize {
        (self.field + 2 * self.padding - self.kernel) / self.stride + 1
    }

    /// The inputs from the first of these windows to the last, without the padding.
    pub fn covered(self, windows: Range<usize>) -> Range<usize> {
        if windows.is_empty() {
            return 0..0;
        }
        let end = (windows.end - 1) * self.stride + self.kernel - self.padding;
        (windows.start * self.stride).saturating_sub(self.padding)..end.min(self.field)
    }

    /// The windows that hold any of these inputs. There are none where the stride passes over them.
    pub fn covering(self, inputs: Range<usize>) -> Range<usize> {
        let first = (inputs.start + self.padding + 1).saturating_sub(self.kernel).div_ceil(self.stride);
        let end = ((inputs.end - 1 + self.padding) / self.stride + 1).min(self.windows());
        first.min(end)..end
    }
}

impl Window {
    /// The kernel's elements.
    pub fn size(&self) -> u64 {
        self.axes.iter().fold(1, |all, axis| all.saturating_mul(axis.kernel as u64))
    }

    /// The extents of what the vertex writes.
    pub fn written(&self) -> [usize; 3] {
        self.axes.map(|axis| if self.kind.is_gradient() { axis.field } else { axis.windows() })
    }

    /// The windows that go into this block of the vertex's result.
    pub fn windows_of(&self, block: &Block) -> Block {
        let along = |axis: usize| self.axes[axis].covering(block[axis].clone());
        if self.kind.is_gradient() { std::array::from_fn(along) } else { block.clone() }
    }

    pub fn covered(&self, windows: &Block) -> Block {
        std::array::from_fn(|axis| self.axes[axis].covered(windows[axis].clone()))
    }

    /// The block of each operand, halo included, that this block of the result needs.
    pub fn operands(&self, block: &Block) -> Vec<Block> {
        let windows = self.windows_of(block);
        match self.kind {
            PoolKind::Max | PoolKind::Average { .. } => vec![self.covered(&windows)],
            PoolKind::MaxGrad => vec![windows.clone(), self.covered(&windows)],
            PoolKind::AverageGrad { .. } => vec![windows],
        }
    }
}

pub fn volume(block: &Block) -> usize {
    block.iter().map(Range::len).product()
}
