//! `MultiSlice`: the workers share the indices, and each copies the rows that its own indices pick.

use isa::{ElementType, Evidence};

use super::regions::Regions;
use super::tile::{LOAD, STORE, Schedule, Tile, alu};

/// Indices are known only at run time, so this prices the worst case, in which all of them hit.
pub fn schedule<'t>(tile: &Tile<'t>, ty: ElementType, offsets: u64, regions: &[Regions]) -> Schedule<'t> {
    // Narrow elements are moved a word at a time, and bytes take a further slot.
    let lanes = tile.lanes(if ty.size() == 1 { 4 } else { 2 });
    let body = [LOAD, STORE, alu(1)];
    let body = &body[..if ty.size() == 1 { 3 } else { 2 }];
    let (hits, rows) = (offsets.div_ceil(tile.workers()), Regions::sum(regions, |_| 1));
    let vectors = Regions::sum(regions, |len| len.div_ceil(lanes));
    // A lone index has its row shared out instead.
    let trips = if offsets == 1 { vectors.div_ceil(tile.workers()) } else { vectors.saturating_mul(hits) };

    let mut pipeline = tile.launched(0);
    pipeline.run("set-up", &[alu(30)], rows, Evidence::Vendor);
    pipeline.run("index that hits", &[alu(19)], hits.saturating_mul(rows), Evidence::Vendor);
    pipeline.run("loop", body, trips, Evidence::Vendor);
    let workers = if offsets == 1 { vectors } else { offsets }.min(tile.workers());
    Schedule { vertices: rows, ..Schedule::single(pipeline, "1D", workers, rows.saturating_mul(28)) }
}
