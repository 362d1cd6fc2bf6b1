//! Plans a matmul, with or without a convolution's spatial axes. The batch is the convolution's groups, m its batch,
//! and k and n its channels.

use std::ops::Range;

use isa::{ElementType, Target};
use vertices::cost::ConvVertex;
use vertices::sliding::ConvAxis;

use super::conv_plan::{ConvSizes, LEAST_INPUT_BYTES, LEAST_OUTPUTS, LEAST_WEIGHT_BYTES, Side};
use super::conv_search::{Choice, ConvProblem, Pass, search};
use super::matmul_layout::StoredMatrix;
use crate::geometry::Layout;
use crate::program::{K, Matrix, Spatial, SpatialSplit, Split, parts_of};

/// The share of a tile that PopLibs lets a plan's temporaries take, unless it is told another.
pub const USUAL_MEMORY: f64 = 0.6;

/// What each tile takes of a matmul that is split only by its batch and its rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RowBlock {
    pub matrices: u64,
    pub rows: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MatMulProblem {
    pub extents: [u64; 4],
    /// What makes it a convolution, if it is one.
    pub spatial: Option<([ConvAxis; 3], Pass)>,
    /// The split, if it is not left to the planner.
    pub in_rows: Option<RowBlock>,
    pub input: ElementType,
    pub partials: ElementType,
    pub output: ElementType,
    pub wide_weight_loads: bool,
    /// The bytes of temporaries that a tile may hold.
    pub budget: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct MatMulPlan {
    pub extents: [u64; 4],
    pub split: Split,
    pub vertex: ConvVertex,
    /// Whether each tile keeps its block of the streamed operand from one step to the next.
    pub keeps_streamed: bool,
    /// The planner's estimate, for operands that have the plan's layouts.
    pub cycles: u64,
    /// What it was charged in the choice alone, for rearranging its tensors.
    pub surcharge: u64,
    /// The budget that it keeps to, which is above the problem's if no plan kept to that.
    pub budget: u64,
}

pub fn plan_matmul(target: &Target, problem: &MatMulProblem) -> MatMulPlan {
    let MatMulProblem { extents, spatial, in_rows, input, partials, output, wide_weight_loads, budget } =
        *problem;
    let ([groups, m, k, n], (axes, pass)) =
        (extents, spatial.unwrap_or(([ConvAxis::pointwise(1); 3], Pass::MatMul)));
    let sizes = ConvSizes {
        groups,
        field: Side::new(m, axes.map(|axis| axis.output)),
        input_channels: Side::new(k, axes.map(|axis| axis.kernel)),
        output_channels: Side::new(n, [1; 3]),
    };
    let block = in_rows.map(|RowBlock { matrices, rows }| ConvSizes {
        groups: matrices,
        field: sizes.field.with_first(rows),
        ..sizes
    });
    let Choice { plan, cycles, surcharge, budget } = search(
        target,
        &ConvProblem { sizes, block, axes, pass, input, partials, output, wide_weight_loads, budget },
    );
    let swapped = plan.transform.swapped;
    let [step, block] = [plan.step, plan.block].map(|sizes| if swapped { sizes.swapped() } else { sizes });
    let spatial = spatial.map(|_| Spatial {
        axes,
        expanded: plan.transform.expanded,
        field: SpatialSplit { whole: sizes.field.spatial(), block: block.field.spatial() },
        kernel: SpatialSplit { whole: sizes.input_channels.spatial(), block: block.input_channels.spatial() },
    });
    let [slice, block] = [step, block].map(|sizes| {
        [sizes.groups, sizes.field.first(), sizes.input_channels.first(), sizes.output_channels.first()]
    });
    let split = Split { slice, block, swapped, spatial };
    MatMulPlan {
        extents,
        split,
        vertex: plan.vertex,
        keeps_streamed: plan.keeps_input,
        cycles,
        surcharge,
        budget,
    }
}

impl MatMulPlan {
    /// The axis that is split in time, if one is.
    pub fn serial_axis(&self) -> Option<usize> {
        (0..4).find(|&axis| self.split.slice[axis] < self.extents[axis])
    }

    /// The part of the multiply that each step in time does.
    pub fn windows(&self) -> impl Iterator<Item = [Range<u64>; 4]> {
        let serial = self.serial_axis().unwrap_or(K);
        parts_of(0..self.extents[serial], self.split.slice[serial]).map(move |part| {
            std::array::from_fn(|axis| if axis == serial { part.clone() } else { 0..self.extents[axis] })
        })
    }

    /// A matrix of the whole multiply, or of the step that has these extents.
    pub fn stored(&self, matrix: Matrix, order: Vec<usize>, extents: [u64; 4]) -> StoredMatrix {
        let (split, size) = (self.split, self.vertex.input.size() as u64);
        let least_piece = match matrix {
            Matrix::Product => LEAST_OUTPUTS,
            _ if matrix == split.streamed() => LEAST_INPUT_BYTES / size,
            _ => LEAST_WEIGHT_BYTES / size,
        };
        let sharers = split.tiles()[matrix.shared_axis()];
        StoredMatrix { matrix, order, extents, split, sharers, depth: 1, least_piece }
    }

    /// A step's partials, a stack of results, as the multiply or a stage of the reduction leaves them.
    pub fn partials(&self, order: Vec<usize>, extents: [u64; 4], depth: u64) -> StoredMatrix {
        let sharers = self.split.depth(extents);
        StoredMatrix { sharers, depth, ..self.stored(Matrix::Product, order, extents) }
    }

    /// The room for a block of the streamed operand on each tile.
    pub fn kept_layout(&self) -> Layout {
        let (tiles, len) = (self.split.tiles(), self.split.block_elements(self.split.streamed()));
        Layout::runs((0..tiles.iter().product::<u64>() as u32).map(|tile| (tile, len)))
    }
}
