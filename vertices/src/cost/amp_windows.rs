//! `ConvPartialnx1`: for each element of the kernel, the supervisor loads a block of weights, and the workers
//! stream their runs of outputs through it.

use isa::Class::{Amp, LoadStore, LoadWeights};
use isa::ElementType::{self, F16};
use isa::{Bundle, Evidence};

use super::amp::{row_slots, shape};
use super::sweep::{Sweep, product};
use super::tile::{Schedule, Tile, alu, supervisor};

#[derive(Clone, Copy)]
pub struct AmpWindowsVertex {
    pub input: ElementType,
    pub partials: ElementType,
    /// The kernel's rows that share a block of weights, each with that much fewer channels.
    pub rows: u64,
    /// The groups that are combined into one, whose weights are zero off their diagonal blocks.
    pub groups: u64,
    pub wide_weight_loads: bool,
}

/// A guess at the supervisor's and the workers' code.
const CODE_BYTES: u64 = 1400;

impl AmpWindowsVertex {
    pub fn schedule<'t>(self, tile: &Tile<'t>, sweep: &Sweep) -> Schedule<'t> {
        let unit = shape(tile.target(), tile.path_bytes(), self.input, self.partials);
        let groups = sweep.groups.div_ceil(self.groups);
        let inputs = (sweep.input_channels * self.groups).div_ceil((unit.input_group / self.rows).max(1));
        let outputs = (sweep.output_channels * self.groups).div_ceil(unit.output_group);
        let blocks = product([groups, inputs, outputs]);
        let kernel_rows = blocks.saturating_mul(sweep.kernel[0].div_ceil(self.rows));
        let passes = kernel_rows.saturating_mul(sweep.kernel[1]);
        let load_bytes = tile.path_bytes() << u8::from(self.wide_weight_loads);
        let weights = unit.input_group * unit.output_group * self.input.size() as u64 / load_bytes;
        let round_the_load = match self.rows {
            1 => 18,
            2 => 49,
            _ => 63,
        };
        // Runs of one and two outputs have their own code, outside the loop.
        let per_run = if self.input == F16 { [19, 20, 16] } else { [19, 22, 15] }
            [sweep.touched.len.min(3) as usize - 1];
        let share = sweep.touched.slowest(tile, per_run, row_slots(self.input).into());
        let (set_up, per_pass) = if self.partials == F16 { (218, 18) } else { (212, 17) };

        let mut pipeline = tile.pipeline();
        pipeline.run("set-up", &[supervisor(set_up)], 1, Evidence::Vendor);
        sweep.clear(tile, &mut pipeline, self.partials, groups * outputs, unit.output_group);
        pipeline.run("next group", &[supervisor(17)], groups, Evidence::Vendor);
        pipeline.run("next output group", &[supervisor(23)], groups * outputs, Evidence::Vendor);
        pipeline.run("next input group", &[supervisor(14)], groups * inputs, Evidence::Vendor);
        pipeline.run("next block", &[supervisor(14)], blocks, Evidence::Vendor);
        pipeline.run("next kernel row", &[supervisor(14)], kernel_rows, Evidence::Vendor);
        let load = [supervisor(12 + round_the_load), Bundle::one(LoadWeights).times(weights as u32)];
        pipeline.run("load weights", &load, passes, Evidence::Vendor);
        pipeline.run("start a pass", &[alu(per_pass)], passes, Evidence::Vendor);
        pipeline.run("fill and drain", &[alu(per_run)], share.runs.saturating_mul(passes), Evidence::Vendor);
        let position = Bundle::pair(LoadStore, Amp).times(row_slots(self.input));
        pipeline.run("loop", &[position], share.positions.saturating_mul(passes), Evidence::Vendor);
        sweep.scheduled(tile, pipeline, share.runs, CODE_BYTES)
    }
}
