//! A plan in poplin's terms: a 1x1 convolution, split over the tiles and in time.

use isa::ElementType;
use vertices::cost::ConvVertex;

/// The least that a tile holds of a block, where the block has that much. Finer pieces only add messages.
pub(super) const LEAST_INPUT_BYTES: u64 = 128;
pub(super) const LEAST_WEIGHT_BYTES: u64 = 256;
pub(super) const LEAST_OUTPUTS: u64 = 16;

/// The extents of a convolution, or of a part of one. The channels are those of one group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct ConvSizes {
    pub groups: u64,
    pub field: u64,
    pub input_channels: u64,
    pub output_channels: u64,
}

impl ConvSizes {
    pub fn inputs(self) -> u64 {
        self.groups * self.field * self.input_channels
    }

    pub fn weights(self) -> u64 {
        self.groups * self.input_channels * self.output_channels
    }

    pub fn outputs(self) -> u64 {
        self.groups * self.field * self.output_channels
    }

    pub fn product(self) -> u64 {
        self.inputs().saturating_mul(self.output_channels)
    }

    /// How many parts of that size each axis has.
    pub fn parts(self, part: Self) -> Self {
        Self {
            groups: self.groups.div_ceil(part.groups),
            field: self.field.div_ceil(part.field),
            input_channels: self.input_channels.div_ceil(part.input_channels),
            output_channels: self.output_channels.div_ceil(part.output_channels),
        }
    }

    /// The input becomes the weights, and the weights the input.
    pub fn swapped(self) -> Self {
        Self { field: self.output_channels, output_channels: self.field, ..self }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct ConvPlan {
    /// Whether the operands have changed roles. The sizes are those after the swap.
    pub swapped: bool,
    pub vertex: ConvVertex,
    pub output: ElementType,
    pub whole: ConvSizes,
    /// What one step in time convolves. It has fewer input channels than the whole, or output channels, or neither.
    pub step: ConvSizes,
    /// One tile's part of a step.
    pub block: ConvSizes,
    /// How many tiles share each axis of a step.
    pub tiles: ConvSizes,
    pub steps: u64,
    /// Whether the input is broadcast once, and kept through steps along the output channels.
    pub keeps_input: bool,
}

impl ConvPlan {
    pub fn slices_input_channels(&self) -> bool {
        self.step.input_channels < self.whole.input_channels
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

#[cfg(test)]
mod tests {
    use super::reduction_stages;

    #[test]
    fn deeper_partials_take_more_stages() {
        let stages = [1, 2, 15, 16, 124, 125, 1472].map(|depth| Vec::from_iter(reduction_stages(depth)));
        assert_eq!(stages, [&[][..], &[1], &[1], &[4, 1], &[11, 1], &[25, 5, 1], &[129, 11, 1]]);
    }
}
