//! `ConvPartialVerticalMac`: each lane of a vector is a group, and the workers share the pairs of an output and
//! a row of the kernel.

use isa::Class::{FAdd, FMac, Load};
use isa::ElementType::{self, F16};
use isa::{Bundle, Evidence};

use super::sweep::{Sweep, product};
use super::tile::{LOAD, STORE, Schedule, Tile, alu, supervisor};

/// The groups in a vector.
pub(super) const LANES: u64 = 4;
/// A guess at the supervisor's and the workers' code.
const CODE_BYTES: u64 = 600;

pub fn schedule<'t>(tile: &Tile<'t>, partials: ElementType, sweep: &Sweep) -> Schedule<'t> {
    let blocks = sweep.groups.div_ceil(LANES) * sweep.output_channels;
    let passes = blocks.saturating_mul(sweep.input_channels);
    let share = sweep.touched.positions().saturating_mul(sweep.kernel[0]).div_ceil(tile.workers());
    let pairs = share.saturating_mul(passes);
    let (per_pass, per_pair) = if partials == F16 { (18, 11) } else { (19, 13) };
    let vectors = product([blocks, sweep.outputs.positions(), LANES]).div_ceil(tile.width(partials));

    let mut pipeline = tile.pipeline();
    pipeline.run("set-up", &[supervisor(100)], 1, Evidence::Vendor);
    pipeline.run("next groups", &[supervisor(32)], blocks, Evidence::Vendor);
    pipeline.run("clear the worker's sums", &[STORE], vectors, Evidence::Inferred);
    pipeline.run("next channel", &[supervisor(24), alu(per_pass)], passes, Evidence::Vendor);
    pipeline.run("kernel row", &[alu(per_pair)], pairs, Evidence::Vendor);
    let trip = [LOAD, Bundle::pair(Load, FMac)];
    pipeline.run("loop", &trip, pairs.saturating_mul(sweep.kernel[1]), Evidence::Vendor);
    pipeline.run("add the workers' sums", &[Bundle::pair(Load, FAdd)], vectors, Evidence::Inferred);
    sweep.scheduled(tile, pipeline, share.div_ceil(sweep.kernel[0]), CODE_BYTES)
}
