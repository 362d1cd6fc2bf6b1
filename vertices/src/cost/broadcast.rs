//! `BroadcastVectorOuter` and `BroadcastVectorInner`, which keep the repeating operand in registers.

use isa::Class::{FAdd, FMul, Load, LoadStore};
use isa::{Bundle, ElementType, Evidence, Pipeline};

use super::regions::Regions;
use super::tile::{STORE, Schedule, Tile, alu};
use super::work::Repeating;
use crate::formula::Binary;

/// Each group of equal rows is a vertex, whose workers share the rows.
pub fn schedule<'t>(
    tile: &Tile<'t>,
    op: Binary,
    repeating: Repeating,
    ty: ElementType,
    regions: &[Regions],
) -> Schedule<'t> {
    let (mut pipeline, width) = (tile.launched(11), tile.width(ty));
    let arithmetic = if op == Binary::Multiply { FMul } else { FAdd };
    for Regions { len, count, .. } in Regions::filled(regions) {
        let (rows, vectors) = (count.div_ceil(tile.workers()), len.div_ceil(width));
        pipeline.run("set-up", &[alu(15)], 1, Evidence::Vendor);
        match repeating {
            Repeating::ValueForEachRow => {
                let per_row = if len.is_multiple_of(width) { 7 } else { 25 };
                let body = [Bundle::pair(Load, arithmetic), STORE];
                let run = |rows: u64, vectors: u64| {
                    let mut worker = tile.pipeline();
                    worker.run("row", &[alu(per_row)], rows, Evidence::Vendor);
                    worker.run("loop", &body, rows.saturating_mul(vectors), Evidence::Vendor);
                    worker
                };
                // Where the rows are few and long, the workers share each of them instead.
                let forms: [Pipeline; 2] = [run(rows, vectors), run(count, vectors.div_ceil(tile.workers()))];
                forms
                    .iter()
                    .min_by_key(|form| form.cycles().total())
                    .inspect(|form| pipeline.append(form, 1));
            }
            Repeating::VectorAlongRows => {
                pipeline.run("two vectors of columns", &[alu(15)], vectors.div_ceil(2), Evidence::Vendor);
                let body = [Bundle::pair(LoadStore, arithmetic)];
                pipeline.run("loop", &body, rows.saturating_mul(vectors), Evidence::Vendor);
            }
        }
    }
    let vertices = Regions::filled(regions).count() as u64;
    // The vertices all run one copy of the code.
    let schedule = Schedule::single(pipeline, "1D", tile.workers(), 16 * vertices);
    Schedule { vertices, code_bytes: schedule.code_bytes / vertices.max(1), ..schedule }
}
