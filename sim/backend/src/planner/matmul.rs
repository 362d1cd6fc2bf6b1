//! Plans a matmul as a 1x1 convolution: the batch is its groups, m its field, and k and n its channels.

use std::ops::Range;

use isa::{ElementType, Target};
use traces::text::{bytes, counted};
use vertices::cost::{ConvMethod, ConvVertex};

use super::conv_plan::{ConvSizes, LEAST_INPUT_BYTES, LEAST_OUTPUTS, LEAST_WEIGHT_BYTES, reduction_stages};
use super::conv_search::{Choice, ConvProblem, search};
use super::matmul_layout::StoredMatrix;
use crate::geometry::Layout;
use crate::program::{BATCH, K, Matrix, Split, parts_of};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MatMulProblem {
    pub extents: [u64; 4],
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
    /// What it was charged in the choice alone, for having `b` as the weights.
    surcharge: u64,
    /// The budget that it keeps to, which is above the problem's if no plan kept to that.
    pub budget: u64,
}

pub fn plan_matmul(target: &Target, problem: &MatMulProblem) -> MatMulPlan {
    let MatMulProblem { extents, input, partials, output, wide_weight_loads, budget } = *problem;
    let [groups, field, input_channels, output_channels] = extents;
    let sizes = ConvSizes { groups, field, input_channels, output_channels };
    let Choice { plan, cycles, surcharge, budget } =
        search(target, &ConvProblem { sizes, input, partials, output, wide_weight_loads, budget });
    let [slice, block] = [plan.step, plan.block].map(|sizes| {
        let sizes = if plan.swapped { sizes.swapped() } else { sizes };
        [sizes.groups, sizes.field, sizes.input_channels, sizes.output_channels]
    });
    let split = Split { slice, block, swapped: plan.swapped };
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
    pub fn stored(&self, matrix: Matrix, order: [usize; 3], extents: [u64; 4]) -> StoredMatrix {
        let (split, size) = (self.split, self.vertex.input.size() as u64);
        let least_piece = match matrix {
            Matrix::Product => LEAST_OUTPUTS,
            _ if matrix == split.streamed() => LEAST_INPUT_BYTES / size,
            _ => LEAST_WEIGHT_BYTES / size,
        };
        let sharers = split.tiles()[matrix.shared_axis()];
        StoredMatrix { matrix, order, extents, split, sharers, depth: 1, least_piece }
    }

    /// A step's partials, `[depth, batch, m, n]`, as the multiply or a stage of the reduction leaves them.
    pub fn partials(&self, extents: [u64; 4], depth: u64) -> StoredMatrix {
        let sharers = extents[K].div_ceil(self.split.block[K]);
        StoredMatrix { sharers, depth, ..self.stored(Matrix::Product, [0, 1, 2], extents) }
    }

    /// The room for a block of the streamed operand on each tile.
    pub fn kept_layout(&self) -> Layout {
        let (tiles, len) = (self.split.tiles(), self.split.block_elements(self.split.streamed()));
        Layout::runs((0..tiles.iter().product::<u64>() as u32).map(|tile| (tile, len)))
    }

    /// The plan in words, with a line for each of its parts.
    pub fn describe(&self) -> String {
        let product = |[batch, m, k, n]: [u64; 4]| {
            let batch = if self.extents[BATCH] > 1 { format!("{batch} x ") } else { String::new() };
            format!("{batch}[{m}, {k}] @ [{k}, {n}]")
        };
        let (split, ConvVertex { method, input, partials, .. }) = (self.split, self.vertex);
        let [batch, m, k, n] = split.tiles();
        let (weights, streamed) = if split.swapped { ("a", "b") } else { ("b", "a") };
        let size = |matrix, ty: ElementType| bytes(split.block_elements(matrix) * ty.size() as u64);
        let source = |matrix: Matrix| match split.tiles()[matrix.shared_axis()] {
            1 => "which it holds".to_owned(),
            tiles => format!("which {} share", counted(tiles, "tile")),
        };
        let lines = [
            format!(
                "{} in {input}, with {partials} partials and `{weights}` as the weights",
                product(self.extents)
            ),
            format!(
                "Over tiles: batch {batch} x m {m} x k {k} x n {n} = {}, each with {}",
                counted(batch * m * k * n, "tile"),
                product(split.block)
            ),
            format!("In time: {}", self.describe_steps(streamed)),
            format!(
                "Weights: a tile {} {} of `{weights}`, {}",
                if method == ConvMethod::Hmac { "reads" } else { "loads its AMP units with" },
                size(split.weights(), input),
                source(split.weights())
            ),
            format!(
                "Streamed: {} of `{streamed}` go past them, {}",
                size(split.streamed(), input),
                source(split.streamed())
            ),
            match reduction_stages(k).count() as u64 {
                0 => format!("Partials: {}, which need no reduction", size(Matrix::Product, partials)),
                stages => format!(
                    "Partials: {}, which {} sum in {}",
                    size(Matrix::Product, partials),
                    counted(k, "tile"),
                    counted(stages, "stage")
                ),
            },
            match self.surcharge {
                0 if split.swapped => {
                    "Choice: poplin prefers `a` as the weights, even where `b` is faster".into()
                }
                0 => "Choice: on one tile, either operand may be the weights".into(),
                cycles => format!(
                    "Choice: it won despite poplin's surcharge of {}, which is not spent",
                    counted(cycles, "cycle")
                ),
            },
        ];
        lines.join("\n")
    }

    fn describe_steps(&self, streamed: &str) -> String {
        let steps = counted(self.windows().count() as u64, "step");
        let Some(axis) = self.serial_axis() else { return steps };
        let kept = if self.keeps_streamed { format!(", which keep `{streamed}`") } else { String::new() };
        format!("{steps} along {}{kept}", ["the batch", "m", "k", "n"][axis])
    }
}
