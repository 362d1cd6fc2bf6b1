//! `MultiUpdateAdd`: workers own different rows of the destination, and each one scans every index.

use isa::Class::{FMac, Load};
use isa::ElementType::{self, F16, F32};
use isa::{Bundle, Evidence, Pipeline};

use super::regions::Regions;
use super::tile::{BRANCH, LOAD, MERGE_SLOTS, STORE, Schedule, Tile, alu};

/// Indices are known only at run time, so this prices the worst case, in which all of them hit one worker's
/// rows.
pub fn schedule<'t>(tile: &Tile<'t>, ty: ElementType, offsets: u64, regions: &[Regions]) -> Schedule<'t> {
    let mut pipeline = tile.pipeline();
    for Regions { len, count, .. } in Regions::filled(regions) {
        pipeline.append(&run(tile, ty, len, offsets, offsets), count);
    }
    let vertices = Regions::sum(regions, |_| 1);
    let workers = regions.iter().map(|each| each.rows).max().unwrap_or(1).clamp(1, tile.workers());
    Schedule { vertices, ..Schedule::single(pipeline, "1D", workers, vertices.saturating_mul(36)) }
}

/// Runs one vertex on rows of `len`, with `hits` of its `offsets` in the busiest worker's rows.
pub fn run<'t>(tile: &Tile<'t>, ty: ElementType, len: u64, offsets: u64, hits: u64) -> Pipeline<'t> {
    const WORD: &[Bundle] = &[LOAD, Bundle::pair(Load, FMac), STORE];
    const ELEMENT: &[Bundle] = &[LOAD.times(2), alu(2), STORE];
    const PART_WORD: &[Bundle] = &[LOAD.times(2), alu(2 + MERGE_SLOTS), STORE];
    // The loop moves half a vector at a time, but rows of one or two vectors have loops of their own.
    let half_vectors = |len: u64| len.saturating_mul(2).div_ceil(tile.width(ty));
    let (set_up, per_hit, body, trips, basis) = match (ty, len) {
        (F32, 2) => (37, 5, WORD, 1, Evidence::Vendor),
        (F32, 4) => (37, 10, WORD, 2, Evidence::Vendor),
        (F16, 4) => (36, 6, WORD, 1, Evidence::Vendor),
        (F32, _) => (38, 8, WORD, half_vectors(len), Evidence::Vendor),
        (F16, _) if len.is_multiple_of(2) => (37, 10, WORD, half_vectors(len), Evidence::Vendor),
        _ => (38, 10, if ty.size() == 4 { ELEMENT } else { PART_WORD }, len, Evidence::Inferred),
    };
    let mut pipeline = tile.launched(0);
    pipeline.run("set-up", &[alu(set_up)], 1, basis);
    pipeline.run("index that misses", &[LOAD, alu(3), BRANCH], offsets.saturating_sub(hits), basis);
    pipeline.run("index that hits", &[LOAD, alu(per_hit - 2), BRANCH], hits, basis);
    let label = if ty.size() < 4 && len % 2 == 1 { "loop for rows of odd length" } else { "loop" };
    pipeline.run(label, body, trips.saturating_mul(hits), basis);
    pipeline
}
