//! `Fill`, which stores a vector each slot. It has no form that shares a region among workers.

use isa::{ElementType, Evidence, Pipeline};

use super::regions::Regions;
use super::streaming::{StateBytes, Streaming, only_region};
use super::tile::{STORE, Tile, alu};

pub struct Fill(pub ElementType);

impl Fill {
    /// Runs `Fill2d`, which shares some of the set-up among its regions.
    pub fn run_list(&self, tile: &Tile, pipeline: &mut Pipeline, regions: &[Regions]) {
        let (set_up, shared) = if self.0.size() == 4 { (6, 3) } else { (5, 2) };
        pipeline.run("set-up", &[alu(set_up)], 1, Evidence::Vendor);
        for Regions { len, count, .. } in Regions::filled(regions) {
            self.run_region(tile, pipeline, len, count, shared);
        }
    }

    fn run_region(&self, tile: &Tile, pipeline: &mut Pipeline, len: u64, count: u64, shared: u32) {
        let width = tile.width(self.0);
        let (ends, stores) = match (self.0.size(), len) {
            (4, _) => (23, len.div_ceil(width)),
            (2, 1) => (15, 0),
            (2, 2) => (21, 0),
            (2, _) => (26, len / width),
            // A short run of bytes is not worth aligning for the wide store.
            (_, ..64) => (28, len / (width / 2)),
            _ => (39, len / width),
        };
        pipeline.run("unaligned ends", &[alu(ends - shared)], count, Evidence::Vendor);
        pipeline.run("loop", &[STORE], stores.saturating_mul(count), Evidence::Vendor);
    }
}

impl Streaming for Fill {
    fn grain(&self, tile: &Tile) -> u64 {
        tile.width(self.0)
    }

    fn state(&self) -> StateBytes {
        StateBytes { vertex: 12, region: 8 }
    }

    fn run_2d(&self, tile: &Tile, pipeline: &mut Pipeline, regions: &[Regions]) {
        match only_region(regions) {
            Some(len) => self.run_region(tile, pipeline, len, 1, 0),
            None => self.run_list(tile, pipeline, regions),
        }
    }
}
