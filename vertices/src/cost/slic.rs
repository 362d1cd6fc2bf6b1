//! `ConvPartial1xNSLIC`: the matrix unit slides four columns of a kernel along a row, for a few narrow groups at once.

use isa::Class::{Amp, LoadStore};
use isa::ElementType::{self, F16};
use isa::{Bundle, Evidence};

use super::sweep::{Sweep, product};
use super::tile::{Schedule, Tile, alu, supervisor};

/// The channels, of all its groups together, that a pass reads and writes.
pub(super) const LANES: u64 = 4;
/// The kernel's columns in a pass.
pub(super) const WIDTH: u64 = 4;
/// A guess at the supervisor's and the workers' code.
const CODE_BYTES: u64 = 1200;

/// `channels` is the number in each group of a pass: 1, 2 or 4.
pub fn schedule<'t>(tile: &Tile<'t>, partials: ElementType, channels: u64, sweep: &Sweep) -> Schedule<'t> {
    let inputs = sweep.groups.div_ceil(LANES / channels) * sweep.input_channels.div_ceil(channels);
    let blocks = inputs.saturating_mul(sweep.output_channels.div_ceil(channels));
    let passes = product([blocks, sweep.kernel[0], sweep.kernel[1].div_ceil(WIDTH)]);
    let (per_run, per_position) = match (partials, sweep.stride) {
        (F16, 1) => (20, 1),
        (F16, _) => (19, 2),
        (_, 1) => (31, 2),
        _ => (29, 4),
    };
    let load = match channels {
        1 => 97,
        2 => 109,
        _ => 34,
    };
    let share = sweep.outputs.slowest(tile, per_run, per_position.into());
    let padded = product([inputs, sweep.padded_inputs, LANES]).div_ceil(tile.width(F16) * tile.workers());

    let mut pipeline = tile.pipeline();
    pipeline.run("write out the zeros", &[Bundle::one(LoadStore)], padded, Evidence::Inferred);
    pipeline.run("set-up", &[supervisor(18)], 1, Evidence::Vendor);
    pipeline.run("next groups", &[supervisor(21)], blocks, Evidence::Vendor);
    // The vendor charges the loads of only one block of groups, but each block has weights of its own.
    let basis = if blocks == 1 { Evidence::Vendor } else { Evidence::Inferred };
    pipeline.run("load weights", &[supervisor(load + 26)], passes, basis);
    pipeline.run("start a pass", &[alu(17)], passes, Evidence::Vendor);
    pipeline.run("run", &[alu(per_run)], share.runs.saturating_mul(passes), Evidence::Vendor);
    pipeline.run("run, first pass", &[alu(1)], share.runs.saturating_mul(blocks), Evidence::Vendor);
    let position = Bundle::pair(LoadStore, Amp).times(per_position);
    pipeline.run("loop", &[position], share.positions.saturating_mul(passes), Evidence::Vendor);
    sweep.scheduled(tile, pipeline, share.runs, CODE_BYTES)
}
