//! A plan in poplin's terms: a convolution, split over the tiles and in time.

use isa::ElementType;
use vertices::cost::{ConvBlock, ConvVertex, Work};
use vertices::sliding::Windows;

use crate::program::inputs_read;

/// The least that a tile holds of a block, where the block has that much. Finer pieces only add messages.
pub(super) const LEAST_INPUT_BYTES: u64 = 128;
pub(super) const LEAST_WEIGHT_BYTES: u64 = 256;
pub(super) const LEAST_OUTPUTS: u64 = 16;

/// The extent of the batch or of some channels, and then of the three spatial axes that go with them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Side(pub [u64; 4]);

impl Side {
    pub fn new(first: u64, [depth, height, width]: [u64; 3]) -> Self {
        Self([first, depth, height, width])
    }

    pub fn first(self) -> u64 {
        self.0[0]
    }

    pub fn spatial(self) -> [u64; 3] {
        let [_, spatial @ ..] = self.0;
        spatial
    }

    pub fn with_first(self, first: u64) -> Self {
        Self::new(first, self.spatial())
    }

    pub fn count(self) -> u64 {
        self.0.iter().product()
    }
}

/// The extents of a convolution, or of a part of one. The channels are those of one group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct ConvSizes {
    pub groups: u64,
    /// The batch, and the field of outputs.
    pub field: Side,
    /// The input channels, and the kernel.
    pub input_channels: Side,
    pub output_channels: Side,
}

impl ConvSizes {
    /// The inputs that it reads, with their halo.
    pub fn inputs(&self, windows: &Windows) -> u64 {
        let each = inputs_read(windows, &self.field.0[1..], &self.input_channels.0[1..]);
        each.saturating_mul(self.groups * self.field.first() * self.input_channels.first())
    }

    pub fn weights(&self) -> u64 {
        self.groups * self.input_channels.count() * self.output_channels.count()
    }

    pub fn outputs(&self) -> u64 {
        self.groups * self.field.count() * self.output_channels.count()
    }

    pub fn product(&self) -> u64 {
        self.outputs().saturating_mul(self.input_channels.count())
    }

    /// The input becomes the weights, and the weights the input.
    pub fn swapped(self) -> Self {
        Self { field: self.output_channels, output_channels: self.field, ..self }
    }
}

/// How many tiles share each side of a step.
#[derive(Clone, Copy, Debug)]
pub(super) struct TileCounts {
    pub groups: u64,
    pub field: u64,
    pub input_channels: u64,
    pub output_channels: u64,
}

impl TileCounts {
    pub const ONE: Self = Self { groups: 1, field: 1, input_channels: 1, output_channels: 1 };

    pub fn product(self) -> u64 {
        self.groups * self.field * self.input_channels * self.output_channels
    }
}

/// What is done to a convolution before it is split.
#[derive(Clone, Copy, Debug)]
pub(super) struct Transform {
    /// The axes along which the input is written out for each element of the kernel.
    pub expanded: [bool; 3],
    /// How many times over that writes an input, at most.
    pub repeats: u64,
    /// The axes along which the kernel still slides.
    pub windows: Windows,
    /// Whether the operands have changed roles, which they can once no kernel slides.
    pub swapped: bool,
}

impl Transform {
    pub fn slides(&self) -> bool {
        self.windows.iter().any(Option::is_some)
    }

    pub fn expands(&self) -> bool {
        self.expanded.contains(&true)
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct ConvPlan {
    pub transform: Transform,
    pub vertex: ConvVertex,
    pub output: ElementType,
    /// The sizes are those after any swap.
    pub whole: ConvSizes,
    /// What one step in time convolves. It has fewer input channels than the whole, or output channels, or neither.
    pub step: ConvSizes,
    /// One tile's part of a step.
    pub block: ConvSizes,
    pub tiles: TileCounts,
    pub steps: u64,
    /// Whether the input is broadcast once, and kept through steps along the output channels.
    pub keeps_input: bool,
}

impl ConvPlan {
    pub fn slices_input_channels(&self) -> bool {
        self.step.input_channels.first() < self.whole.input_channels.first()
    }

    pub fn block_inputs(&self) -> u64 {
        self.block.inputs(&self.transform.windows)
    }

    /// What the vertex of a tile with a whole block does.
    pub fn work(&self) -> Work {
        let ConvSizes { groups, field, input_channels, output_channels } = self.block;
        let block = ConvBlock {
            groups,
            field: field.0,
            depth: input_channels.0,
            output_channels: output_channels.count(),
        };
        Work::convolving(self.vertex, &self.transform.windows, &block)
    }
}

/// The depth that each stage leaves of partials that are so deep. Each sums about an equal root of them.
pub fn reduction_stages(depth: u64) -> impl Iterator<Item = u64> {
    // These are poplin's thresholds.
    let stages: u32 = [2, 16, 125].map(|least| u32::from(depth >= least)).iter().sum();
    (1..=stages).rev().scan(depth, |depth, stages| {
        // It takes the whole number nearest to the root, which has the fewest messages.
        let power = depth.pow(stages - 1) << stages;
        *depth = (1..).find(|next: &u64| (2 * next + 1).pow(stages) > power)?;
        Some(*depth)
    })
}

/// The layers of a stack of `depth` that one of a stage's `sums` takes.
pub fn layers_of_sum(sum: usize, sums: usize, depth: usize) -> std::ops::Range<usize> {
    (sum * depth).div_ceil(sums)..((sum + 1) * depth).div_ceil(sums)
}

#[cfg(test)]
mod tests {
    use super::reduction_stages;

    #[test]
    fn deeper_partials_take_more_stages() {
        let stages = [1, 2, 15, 16, 124, 125, 1472].map(|depth| Vec::from_iter(reduction_stages(depth)));
        assert_eq!(stages, [&[][..], &[1], &[1], &[4, 1], &[11, 1], &[25, 5, 1], &[129, 11, 1]]);
    }
}
