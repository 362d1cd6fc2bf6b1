//! `DynamicSlice1D` and `DynamicUpdateSlice1D`: the workers share each row that is copied.

use isa::{ElementType, Evidence, Pipeline};

use super::regions::Regions;
use super::tile::{LOAD, STORE, Schedule, Tile, alu};

pub fn schedule<'t>(tile: &Tile<'t>, ty: ElementType, slices: u64, regions: &[Regions]) -> Schedule<'t> {
    let mut pipeline = tile.pipeline();
    for Regions { len, count, .. } in Regions::filled(regions) {
        pipeline.append(&run(tile, ty, len, slices.saturating_mul(count)), 1);
    }
    let vertices = Regions::filled(regions).count() as u64;
    Schedule { vertices, ..Schedule::single(pipeline, "1D", tile.workers(), 24 * vertices) }
}

/// Runs one vertex that copies `slices` rows of `len`.
pub fn run<'t>(tile: &Tile<'t>, ty: ElementType, len: u64, slices: u64) -> Pipeline<'t> {
    let (share, width) = (len.div_ceil(tile.workers()), tile.width(ty));
    // The vendor's estimate leaves out a last partial vector, which a run counts.
    let trips = if tile.in_vendors_terms() { share / width } else { share.div_ceil(width) };
    let mut pipeline = tile.launched(25);
    pipeline.run("set-up", &[alu(39)], 1, Evidence::Vendor);
    pipeline.run("slice", &[alu(24)], slices, Evidence::Vendor);
    pipeline.run("loop", &[LOAD, STORE], trips.saturating_mul(slices), Evidence::Vendor);
    pipeline
}
