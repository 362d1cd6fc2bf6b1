//! `ConvPartialHorizontalMac`: the workers share the rows, and take their dot products with one column at a time.

use isa::Class::{FMac, LoadStore};
use isa::ElementType::{self, F16, F32};
use isa::{Bundle, Evidence};

use super::tile::{STORE, Schedule, Tile, alu, supervisor};

#[derive(Clone, Copy)]
pub struct HmacVertex {
    pub input: ElementType,
    pub partials: ElementType,
}

/// A guess at the supervisor's and the workers' code.
const CODE_BYTES: u64 = 600;

impl HmacVertex {
    /// Partials of `f16` are made in pairs, which fill a word.
    pub fn output_group(partials: ElementType) -> u64 {
        if partials == F16 { 2 } else { 1 }
    }

    pub fn schedule<'t>(self, tile: &Tile<'t>, [groups, m, k, n]: [u64; 4]) -> Schedule<'t> {
        let columns = Self::output_group(self.partials);
        let passes = n.div_ceil(columns).saturating_mul(groups);
        let rows = m.div_ceil(tile.workers()).saturating_mul(passes);
        // These are a worker's slots outside its loop, for each pass and for each row.
        let (per_pass, per_row) = match (self.input, self.partials) {
            (F32, _) => (51, 14),
            (_, F32) => (31, 8),
            _ => (45, 17),
        };
        let cleared = (m * columns).div_ceil(tile.workers()).div_ceil(tile.width(self.partials));

        let mut pipeline = tile.pipeline();
        pipeline.run("set-up", &[supervisor(115)], 1, Evidence::Vendor);
        pipeline.run("start clearing", &[alu(5)], passes, Evidence::Vendor);
        pipeline.run("clear partials", &[STORE], cleared.saturating_mul(passes), Evidence::Vendor);
        pipeline.run("next group", &[supervisor(38)], groups, Evidence::Vendor);
        pipeline.run("next column", &[supervisor(10), alu(per_pass)], passes, Evidence::Vendor);
        pipeline.run("next row", &[alu(per_row)], rows, Evidence::Vendor);
        // The vendor charges a pair of columns as one, but an instruction multiplies only one vector.
        let basis = if columns == 1 { Evidence::Vendor } else { Evidence::Inferred };
        let vectors = k.div_ceil(tile.width(self.input)).saturating_mul(rows);
        pipeline.run("loop", &[Bundle::pair(LoadStore, FMac).times(columns as u32)], vectors, basis);
        let (workers, state_bytes) = (m.min(tile.workers()), 32 + 6 * tile.workers());
        Schedule { code_bytes: CODE_BYTES, ..Schedule::single(pipeline, "supervisor", workers, state_bytes) }
    }
}
