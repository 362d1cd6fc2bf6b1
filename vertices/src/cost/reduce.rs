//! The reduction vertices, and how a tile's outputs are dealt to its workers.

use isa::Class::{Convert, FAdd, FCmp, FMac, FMul, Load};
use isa::{Bundle, ElementType, Evidence, Pipeline};

use super::regions::Regions;
use super::tile::{LOAD, Schedule, Tile, alu, slower};
use crate::formula::Reduction;

#[derive(Clone, Copy)]
pub struct ReduceVertex {
    pub kind: Reduction,
    pub input: ElementType,
    pub output: ElementType,
}

const STATE_BYTES: u64 = 12;
/// A guess at the size of the three loops and their set-up.
const CODE_BYTES: u64 = 320;

impl ReduceVertex {
    pub fn schedule<'t>(self, tile: &Tile<'t>, regions: &[Regions]) -> Schedule<'t> {
        let direct = self.deal(tile, regions, |each| each);
        let pieces = tile.workers() / direct.workers.max(1);
        if pieces < 2 {
            return direct;
        }
        // Idle workers can each take a piece of a reduction, at the price of a second compute set.
        let partials = if self.input.is_float() { ElementType::F32 } else { self.input };
        let cut = |each: Regions| Regions { len: each.len.div_ceil(pieces), ..each };
        let mut staged = Self { output: partials, ..self }.deal(tile, regions, cut);
        let join =
            Self { input: partials, ..self }.deal(tile, regions, |each| Regions { len: pieces, ..each });
        staged.pipeline.append(&join.pipeline, 1);
        let (workers, vertices) = (staged.workers * pieces, staged.vertices * pieces + join.vertices);
        direct.or_faster(Schedule {
            form: "two-stage",
            workers,
            vertices,
            state_bytes: vertices * STATE_BYTES,
            ..staged
        })
    }

    /// Deals outputs, or vectors of them where they are contiguous, to the workers in turn.
    fn deal<'t>(
        self,
        tile: &Tile<'t>,
        regions: &[Regions],
        shape: impl Fn(Regions) -> Regions,
    ) -> Schedule<'t> {
        let workers = tile.workers();
        let unit = |each: Regions| if each.strided { self.lanes(tile) } else { 1 };
        let (mut slowest, mut busy, mut vertices) = (tile.pipeline(), 0, 0);
        for index in 0..workers {
            let (mut worker, mut first, before) = (tile.pipeline(), 0, vertices);
            for each in Regions::filled(regions).map(&shape) {
                let units = each.count.div_ceil(unit(each));
                let turn = (index + workers - first) % workers;
                let (share, has_last) =
                    (units / workers + u64::from(turn < units % workers), turn == (units - 1) % workers);
                first = (first + units % workers) % workers;
                vertices += u64::from(share > 0);
                // With one group of regions, only the first worker or the one with the last output can be the slowest.
                if share > 0 && (regions.len() > 1 || index == 0 || has_last) {
                    self.run_share(tile, &mut worker, each, share, has_last);
                }
            }
            busy += u64::from(vertices > before);
            slowest = slower(slowest, worker);
        }
        let mut pipeline = tile.launched(0);
        pipeline.append(&slowest, 1);
        let form = if regions.iter().any(|each| each.strided) { "strided" } else { "continuous" };
        Schedule {
            pipeline,
            form,
            vertices,
            workers: busy,
            state_bytes: vertices * STATE_BYTES,
            code_bytes: CODE_BYTES,
        }
    }

    /// Reduces one run of inputs to one value. PopLibs falls back on this where the continuous vertex does
    /// not apply.
    pub fn run_scalar(self, tile: &Tile, pipeline: &mut Pipeline, len: u64) {
        pipeline.run("set-up", &[alu(17)], 1, self.basis());
        self.run_loop(pipeline, len / self.lanes(tile));
        pipeline.run("tail", &[alu(1)], len % tile.lanes(4), self.basis());
        let narrowed = u64::from(self.output == ElementType::F16);
        pipeline.run("store an f16", &[Bundle::one(Convert), alu(4)], narrowed, self.basis());
    }

    /// Reduces each row of `len` inputs to one value.
    pub fn run_continuous(self, tile: &Tile, pipeline: &mut Pipeline, len: u64, outputs: u64) {
        pipeline.run("set-up", &[alu(17 + 2 * (len % 2) as u32)], 1, self.basis());
        pipeline.run("output", &[alu(12)], outputs, self.basis());
        self.run_loop(pipeline, (len / self.lanes(tile)).saturating_mul(outputs));
    }

    /// Reduces each column of `len` inputs to one value, a vector of columns at a time.
    pub fn run_strided(self, tile: &Tile, pipeline: &mut Pipeline, len: u64, outputs: u64) {
        let vectors = outputs.div_ceil(self.lanes(tile));
        pipeline.run("set-up", &[alu(16)], 1, self.basis());
        pipeline.run(
            "output",
            &[alu(if self.input == ElementType::F16 { 12 } else { 10 })],
            vectors,
            self.basis(),
        );
        self.run_loop(pipeline, len.saturating_mul(vectors));
    }

    /// PopLibs has no loop in assembly for a product, or for columns that do not fill a vector.
    fn run_general(self, pipeline: &mut Pipeline, label: &'static str, len: u64, units: u64) {
        pipeline.run("output", &[alu(12)], units, Evidence::Inferred);
        pipeline.run(label, &[LOAD, alu(5)], len.saturating_mul(units), Evidence::Vendor);
    }

    /// One worker's `share` of the outputs, or of the vectors of them. The very last vector may be partial.
    fn run_share(self, tile: &Tile, worker: &mut Pipeline, each: Regions, share: u64, has_last: bool) {
        let lanes = self.lanes(tile);
        if self.kind == Reduction::Product {
            worker.run("set-up", &[alu(17)], 1, Evidence::Inferred);
            self.run_general(worker, "general loop: product", each.len, share);
        } else if each.strided {
            let partial = u64::from(has_last && !each.count.is_multiple_of(lanes));
            self.run_strided(tile, worker, each.len, (share - partial).saturating_mul(lanes));
            self.run_general(worker, "general loop: odd columns", each.len, partial);
        } else {
            self.run_continuous(tile, worker, each.len, share);
        }
    }

    fn run_loop(self, pipeline: &mut Pipeline, trips: u64) {
        let combine = match self.kind {
            Reduction::Sum => FAdd,
            Reduction::SquareSum => FMac,
            Reduction::Max | Reduction::Min => FCmp,
            Reduction::Product => FMul,
        };
        if self.input.is_float() {
            pipeline.run("loop", &[Bundle::pair(Load, combine)], trips, self.basis());
        } else {
            pipeline.run("loop", &[LOAD, alu(1 + u32::from(combine == FMac))], trips, self.basis());
        }
    }

    fn lanes(self, tile: &Tile) -> u64 {
        if self.input.is_float() { tile.width(self.input) } else { 1 }
    }

    fn basis(self) -> Evidence {
        let estimated = self.input.is_float() && matches!(self.kind, Reduction::Sum | Reduction::SquareSum);
        if estimated { Evidence::Vendor } else { Evidence::Inferred }
    }
}
