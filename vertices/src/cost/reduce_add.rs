//! `ReduceAdd`: poplin's vertex that sums a matmul's partials, and casts the sums for nothing.

use isa::Class::{FAdd, Load};
use isa::ElementType::{self, F16, F32};
use isa::{Bundle, Evidence};

use super::regions::Regions;
use super::tile::{LOAD, Schedule, Tile, alu};

/// Up to this many received bytes lie in one buffer, so that the loop loads no pointers.
const ONE_BUFFER_BYTES: u64 = 32 << 10;

/// There is a region for each output, as long as its partials are deep.
pub fn schedule<'t>(
    tile: &Tile<'t>,
    partials: ElementType,
    output: ElementType,
    regions: &[Regions],
) -> Schedule<'t> {
    let outputs = Regions::sum(regions, |_| 1);
    let depth = Regions::elements(regions).div_ceil(outputs);
    // A trip adds two vectors. Poplin pads the channels, so that none is ever partly filled.
    let pairs = outputs.div_ceil(2 * tile.width(partials));
    let share = pairs.div_ceil(tile.workers());
    let ends = 6 + u32::from(output == F32) + 2 * u32::from(partials == F16);
    let add = Bundle::pair(Load, FAdd).times(2);
    let in_one_buffer = outputs.saturating_mul((depth - 1) * partials.size() as u64) <= ONE_BUFFER_BYTES;
    let (form, launch, set_up, ends, trip) = if in_one_buffer {
        ("one buffer", 33, 20, ends - 1, &[add][..])
    } else {
        ("2D", 0, 32, ends, &[LOAD, add][..])
    };

    let mut pipeline = tile.launched(launch);
    pipeline.run("set-up", &[alu(set_up)], 1, Evidence::Vendor);
    pipeline.run("output", &[alu(ends)], share, Evidence::Vendor);
    pipeline.run("loop", trip, share.saturating_mul(depth), Evidence::Vendor);
    let pointers = if in_one_buffer { 3 } else { 2 + depth };
    Schedule::single(pipeline, form, pairs.min(tile.workers()), 4 * pointers)
}
