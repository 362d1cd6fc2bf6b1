//! A tile's block of a convolution, as the rows of outputs that its workers sweep for each element of the kernel.

use isa::{ElementType, Evidence, Pipeline};

use super::tile::{STORE, Schedule, Tile, alu};
use crate::sliding::Windows;

/// The extents of a block. Each list has the batch or the channels, and then the three spatial axes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ConvBlock {
    pub groups: u64,
    pub field: [u64; 4],
    pub depth: [u64; 4],
    pub output_channels: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Sweep {
    pub groups: u64,
    /// These include the kernel's axes that do not slide.
    pub input_channels: u64,
    pub output_channels: u64,
    /// The product of the kernel's outer axes that slide, and its innermost.
    pub kernel: [u64; 2],
    /// The step between inputs along a row.
    pub stride: u64,
    /// All the outputs of one channel.
    pub outputs: Rows,
    /// Those that one element of the kernel adds to, which leaves out the zeros of a dilated input.
    pub touched: Rows,
    /// The elements of one channel of the input with its zeros written out, or 0 if it has no zeros.
    pub padded_inputs: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Rows {
    pub count: u64,
    pub len: u64,
}

/// One worker's positions, which fall into a run for each row that they touch.
#[derive(Clone, Copy)]
pub(super) struct WorkerShare {
    pub runs: u64,
    pub positions: u64,
}

impl Sweep {
    pub fn of(windows: &Windows, block: &ConvBlock) -> Self {
        let (mut flat, mut input_channels) = (block.field[0], block.depth[0]);
        let (mut outputs, mut touched, mut kernel, mut places) = ([1; 2], [1; 2], [1; 2], 1_u64);
        for (axis, window) in windows.iter().enumerate() {
            let (field, depth, inner) =
                (block.field[1 + axis], block.depth[1 + axis], usize::from(axis == 2));
            if let Some(window) = window {
                outputs[inner] *= field;
                touched[inner] *= field.div_ceil(window.sparseness());
                kernel[inner] *= depth;
                places = places.saturating_mul(window.reach(field, depth));
            } else {
                flat *= field;
                input_channels *= depth;
            }
        }
        // The batch and the axes that do not slide are flattened into one, which is the row if it is innermost.
        let rows = |[count, len]: [u64; 2]| match windows[2] {
            Some(_) => Rows { count: count * flat, len },
            None => Rows { count, len: flat },
        };
        let has_zeros = windows.iter().flatten().any(|window| window.has_zeros());
        Self {
            groups: block.groups,
            input_channels,
            output_channels: block.output_channels,
            kernel,
            stride: windows[2].map_or(1, |window| window.stride),
            outputs: rows(outputs),
            touched: rows(touched),
            padded_inputs: if has_zeros { places.saturating_mul(flat) } else { 0 },
        }
    }

    /// Clears so many blocks of partials, each of `channels` at every output.
    pub(super) fn clear(
        &self,
        tile: &Tile,
        pipeline: &mut Pipeline,
        partials: ElementType,
        blocks: u64,
        channels: u64,
    ) {
        let vectors = (self.outputs.positions() * channels).div_ceil(tile.workers() * tile.width(partials));
        pipeline.run("start clearing", &[alu(5)], blocks, Evidence::Vendor);
        pipeline.run("clear partials", &[STORE], vectors.saturating_mul(blocks), Evidence::Vendor);
    }

    /// The schedule of a vertex whose state lists so many runs for each worker and each element of the kernel.
    pub(super) fn scheduled<'t>(
        &self,
        tile: &Tile<'t>,
        pipeline: Pipeline<'t>,
        runs: u64,
        code_bytes: u64,
    ) -> Schedule<'t> {
        // A run is three 16-bit numbers. Kernel elements are taken to share one list, with an offset each.
        let lists = product([6, runs, tile.workers()]).saturating_add(4 * self.kernel[0] * self.kernel[1]);
        let workers = self.outputs.positions().min(tile.workers());
        Schedule { code_bytes, ..Schedule::single(pipeline, "supervisor", workers, lists.saturating_add(48)) }
    }

    pub(super) fn flops(&self) -> u64 {
        let Self { groups, input_channels, output_channels, kernel: [height, width], .. } = *self;
        product([2, groups, input_channels, output_channels, height, width, self.touched.positions()])
    }
}

impl Rows {
    pub(super) fn positions(self) -> u64 {
        self.count * self.len
    }

    /// Deals the positions evenly, and returns the share that takes longest at these slots for a run and a position.
    pub(super) fn slowest(self, tile: &Tile, per_run: u32, per_position: u64) -> WorkerShare {
        let (all, most) = (self.positions(), self.positions().div_ceil(tile.workers()));
        let shares = (0..all).step_by(most as usize).map(|first| {
            let positions = most.min(all - first);
            WorkerShare { runs: (first % self.len + positions).div_ceil(self.len), positions }
        });
        let slots = |share: &WorkerShare| {
            (share.runs * u64::from(per_run)).saturating_add(share.positions.saturating_mul(per_position))
        };
        shares.max_by_key(slots).unwrap_or(WorkerShare { runs: 0, positions: 0 })
    }
}

pub(super) fn product<const N: usize>(factors: [u64; N]) -> u64 {
    factors.into_iter().fold(1, u64::saturating_mul)
}
