//! `ConvPartialHorizontalMac`: the workers share the rows, and take their dot products with one column at a time.

use isa::Class::{FMac, LoadStore};
use isa::ElementType::{self, F16, F32};
use isa::{Bundle, Evidence, Pipeline};

use super::sweep::{Sweep, product};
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

    /// The same dot products, for each element of a kernel that slides.
    pub fn schedule_windows<'t>(self, tile: &Tile<'t>, sweep: &Sweep) -> Schedule<'t> {
        let columns = Self::output_group(self.partials);
        let blocks = sweep.output_channels.div_ceil(columns) * sweep.groups;
        let passes = product([blocks, sweep.kernel[0], sweep.kernel[1]]);
        let (per_pass, per_position) = match (self.input, self.partials) {
            (F32, _) => (16, 14),
            (_, F32) => (10, 13),
            _ => (10, 17),
        };
        let vectors = sweep.input_channels.div_ceil(tile.width(self.input));
        let share = sweep.touched.slowest(tile, 19, u64::from(per_position) + vectors * columns);
        let positions = share.positions.saturating_mul(passes);

        let mut pipeline = tile.pipeline();
        pipeline.run("set-up", &[supervisor(115)], 1, Evidence::Vendor);
        sweep.clear(tile, &mut pipeline, self.partials, blocks, columns);
        pipeline.run("next group", &[supervisor(38)], sweep.groups, Evidence::Vendor);
        pipeline.run("next column", &[supervisor(10), alu(16)], blocks, Evidence::Vendor);
        pipeline.run("next kernel element", &[alu(per_pass)], passes, Evidence::Vendor);
        pipeline.run("run", &[alu(19)], share.runs.saturating_mul(passes), Evidence::Vendor);
        pipeline.run("next output", &[alu(per_position)], positions, Evidence::Vendor);
        self.multiply(&mut pipeline, vectors.saturating_mul(positions));
        sweep.scheduled(tile, pipeline, share.runs, CODE_BYTES)
    }

    fn multiply(self, pipeline: &mut Pipeline, vectors: u64) {
        let columns = Self::output_group(self.partials);
        // The vendor charges a pair of columns as one, but an instruction multiplies only one vector.
        let basis = if columns == 1 { Evidence::Vendor } else { Evidence::Inferred };
        pipeline.run("loop", &[Bundle::pair(LoadStore, FMac).times(columns as u32)], vectors, basis);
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
        self.multiply(&mut pipeline, k.div_ceil(tile.width(self.input)).saturating_mul(rows));
        let (workers, state_bytes) = (m.min(tile.workers()), 32 + 6 * tile.workers());
        Schedule { code_bytes: CODE_BYTES, ..Schedule::single(pipeline, "supervisor", workers, state_bytes) }
    }
}
