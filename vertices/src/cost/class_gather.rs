//! `ReduceMaxClassGather` and its twin for minima: a vertex for each region, whose workers each find the best
//! element of their own part and its position.

use isa::{ElementType, Evidence};

use super::regions::Regions;
use super::tile::{Schedule, Tile, alu, supervisor};

pub fn schedule<'t>(tile: &Tile<'t>, ty: ElementType, regions: &[Regions]) -> Schedule<'t> {
    let vertices = Regions::sum(regions, |_| 1);
    // Integers have a compiled vertex, which runs on one worker.
    let (workers, set_up, per_element) = if ty.is_float() { (tile.workers(), 27, 3) } else { (1, 47, 6) };
    let mut pipeline = tile.launched(9);
    pipeline.run("further vertex", &[supervisor(9)], vertices - 1, Evidence::Vendor);
    pipeline.run("set-up", &[alu(set_up)], vertices, Evidence::Vendor);
    let trips = Regions::sum(regions, |len| len.div_ceil(workers));
    pipeline.run("loop", &[alu(per_element)], trips, Evidence::Vendor);
    Schedule { vertices, ..Schedule::single(pipeline, "1D", workers, vertices.saturating_mul(24)) }
}
