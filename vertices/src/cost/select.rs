//! `Select` and `Clamp`: three operands, an element at a time, on each worker's own regions.

use isa::{ElementType, Evidence, Pipeline};

use super::regions::Regions;
use super::streaming::{StateBytes, Streaming};
use super::tile::{LOAD, STORE, Tile, alu};

pub struct Select {
    pub ty: ElementType,
    /// Whether the vertex clamps between two bounds. Otherwise it selects by a condition.
    pub clamp: bool,
}

impl Streaming for Select {
    fn grain(&self, tile: &Tile) -> u64 {
        tile.width(self.ty)
    }

    fn state(&self) -> StateBytes {
        StateBytes { vertex: 20, region: 20 }
    }

    fn run_2d(&self, _: &Tile, pipeline: &mut Pipeline, regions: &[Regions]) {
        let packing = if self.ty.size() < 4 { 2 } else { 0 };
        let choice = if self.clamp && !self.ty.is_float() { 2 } else { 1 };
        let basis = if packing > 0 || self.clamp { Evidence::Inferred } else { Evidence::Vendor };
        pipeline.run("set-up", &[alu(5)], 1, basis);
        pipeline.run("region", &[alu(6)], Regions::sum(regions, |_| 1), basis);
        pipeline.run(
            "loop",
            &[LOAD.times(3), alu(choice + packing), STORE],
            Regions::elements(regions),
            basis,
        );
    }
}
