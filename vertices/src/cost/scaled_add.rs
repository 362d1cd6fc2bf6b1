//! `ScaledAdd` and `aXPlusbY`, which both run on the `axpy` instruction.

use isa::Class::{Convert, FMac, Load, Store};
use isa::ElementType::{self, F16, F32};
use isa::{Bundle, Evidence, Pipeline};

use super::regions::Regions;
use super::streaming::{StateBytes, Streaming};
use super::tile::{LOAD, STORE, Tile, alu, slower, supervisor};

#[derive(Clone, Copy)]
pub struct ScaledAdd {
    pub kind: ScaledAddKind,
    pub x: ElementType,
    pub y: ElementType,
    pub scale: ElementType,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ScaledAddKind {
    Add,
    Subtract,
    AxPlusBy,
}

/// The loop that a combination of types runs. A list of tails gives the slots for each number of leftovers.
struct AxpyLoop {
    body: &'static [Bundle],
    /// The slots that fill the pipeline before the first trip of the 1D vertex.
    fill: u32,
    tails_1d: &'static [u32],
    tails_2d: &'static [u32],
    basis: Evidence,
}

const LOAD_AXPY: Bundle = Bundle::pair(Load, FMac);
const SINGLES: AxpyLoop = AxpyLoop {
    body: &[LOAD, LOAD_AXPY, STORE],
    fill: 3,
    tails_1d: &[0, 8],
    tails_2d: &[0, 7],
    basis: Evidence::Vendor,
};
const HALVES: AxpyLoop = AxpyLoop { tails_1d: &[0, 5, 12, 18], tails_2d: &[0, 11, 10, 17], ..SINGLES };
const SINGLES_FROM_HALVES: AxpyLoop =
    AxpyLoop { body: &[Bundle::pair(Load, Convert), LOAD_AXPY, STORE], ..SINGLES };
const HALVES_FROM_SINGLES: AxpyLoop = AxpyLoop {
    body: &[LOAD.times(2), Bundle::pair(Load, Convert), Bundle::one(FMac), STORE],
    fill: 4,
    tails_1d: &[0, 10, 9, 15],
    ..HALVES
};
/// An `f32` scale may not fit in `f16`, so the data is widened, two elements at a time.
const HALVES_WIDENED: AxpyLoop = AxpyLoop {
    body: &[Bundle::pair(Load, Convert).times(2), Bundle::one(FMac).times(2), Bundle::pair(Store, Convert)],
    ..SINGLES
};
const PRECISION_CHECK_SLOTS: u32 = 24;
const INTEGERS: AxpyLoop = AxpyLoop {
    body: &[LOAD.times(2), alu(3), STORE],
    fill: 0,
    tails_1d: &[0],
    tails_2d: &[0],
    basis: Evidence::Inferred,
};

impl ScaledAdd {
    pub fn add(x: ElementType, y: ElementType, scale: ElementType) -> Self {
        Self { kind: ScaledAddKind::Add, x, y, scale }
    }

    pub fn ax_plus_by(x: ElementType, y: ElementType, scale: ElementType) -> Self {
        Self { kind: ScaledAddKind::AxPlusBy, x, y, scale }
    }

    fn checks_precision(self) -> bool {
        self.kind == ScaledAddKind::AxPlusBy && (self.x, self.y, self.scale) == (F16, F16, F32)
    }

    fn inner_loop(self) -> AxpyLoop {
        match (self.x, self.y) {
            _ if self.checks_precision() => HALVES_WIDENED,
            (F32, F32) if self.kind == ScaledAddKind::AxPlusBy => AxpyLoop { tails_1d: &[0, 5], ..SINGLES },
            (F32, F32) => SINGLES,
            (F16, F16) => HALVES,
            (F32, F16) => SINGLES_FROM_HALVES,
            (F16, F32) => HALVES_FROM_SINGLES,
            _ => INTEGERS,
        }
    }

    fn worker<'t>(self, tile: &Tile<'t>, set_up: u32, trips: u64, tail: u32) -> Pipeline<'t> {
        let AxpyLoop { body, fill, basis, .. } = self.inner_loop();
        let mut worker = tile.pipeline();
        worker.run("set-up", &[alu(set_up + if trips > 0 { fill } else { 0 })], 1, basis);
        worker.run("loop", body, trips, basis);
        worker.run("tail", &[alu(tail)], 1, basis);
        worker
    }
}

impl Streaming for ScaledAdd {
    fn grain(&self, tile: &Tile) -> u64 {
        tile.width(self.x)
    }

    fn state(&self) -> StateBytes {
        StateBytes { vertex: if self.kind == ScaledAddKind::AxPlusBy { 16 } else { 12 }, region: 8 }
    }

    fn run_1d<'t>(&self, tile: &Tile<'t>, len: u64) -> Option<Pipeline<'t>> {
        let (vectors, tail) = tile.trips_and_tail(len, self.inner_loop().tails_1d);
        let scales = match self.kind {
            ScaledAddKind::Add => 0,
            ScaledAddKind::Subtract => 7,
            ScaledAddKind::AxPlusBy => 12,
        };
        let mut pipeline = tile.launched(57);
        pipeline.run(
            "read the scales",
            &[supervisor(scales + if tail > 0 { 6 } else { 0 })],
            1,
            Evidence::Vendor,
        );

        let (fewest, most) = (vectors / tile.workers(), vectors.div_ceil(tile.workers()));
        let worker = match (self.x, self.y) {
            _ if self.checks_precision() => self.worker(tile, 19 + PRECISION_CHECK_SLOTS, most, 0),
            (F16, F32) => slower(self.worker(tile, 20, fewest, tail), self.worker(tile, 19, most, 0)),
            _ => {
                let set_up = if (self.kind, self.x) == (ScaledAddKind::AxPlusBy, F32) { 18 } else { 19 };
                // The vendor's estimate leaves out the vectors that do not divide evenly among the workers.
                // Silicon has to run them, so a run counts them.
                self.worker(tile, set_up, if tile.in_vendors_terms() { fewest } else { most }, tail)
            }
        };
        pipeline.append(&worker, 1);
        Some(pipeline)
    }

    fn run_2d(&self, tile: &Tile, pipeline: &mut Pipeline, regions: &[Regions]) {
        let AxpyLoop { body, tails_2d, basis, .. } = self.inner_loop();
        let check = if self.checks_precision() { PRECISION_CHECK_SLOTS } else { 0 };
        pipeline.run(
            "set-up",
            &[alu(check + if self.kind == ScaledAddKind::AxPlusBy { 16 } else { 10 })],
            1,
            basis,
        );
        for Regions { len, count, .. } in Regions::filled(regions) {
            let (trips, tail) = tile.trips_and_tail(len, tails_2d);
            pipeline.run("region", &[alu(if trips > 0 { 20 } else { 15 })], count, basis);
            pipeline.run("loop", body, trips.saturating_mul(count), basis);
            pipeline.run("tail", &[alu(tail)], count, basis);
        }
    }
}
