//! `Transpose`: the workers share square blocks, and move each a few rows and columns at a time.

use isa::{Bundle, Class, ElementType, Evidence};

use super::regions::Regions;
use super::tile::{Schedule, Tile, alu};

pub fn schedule<'t>(tile: &Tile<'t>, ty: ElementType, regions: &[Regions]) -> Schedule<'t> {
    // The side of a block, and the slots round its loads and stores, which make 71 and 98 slots a block.
    let (side, set_up, per_block): (u64, _, _) = if ty.size() == 4 { (8, 27, 39) } else { (16, 29, 34) };
    let blocks = Regions::elements(regions).div_ceil(side * side);
    let share = blocks.div_ceil(tile.workers());
    let vectors = (side * side).div_ceil(tile.width(ty));

    let mut pipeline = tile.launched(7);
    pipeline.run("set-up", &[alu(set_up)], 1, Evidence::Vendor);
    pipeline.run("block", &[alu(per_block)], share, Evidence::Vendor);
    pipeline.run("loop", &[Bundle::one(Class::LoadStore)], share.saturating_mul(vectors), Evidence::Vendor);
    Schedule::single(pipeline, "1D", blocks.min(tile.workers()), 16)
}
