//! The library's casts.

use isa::Class::{Convert, Load, LoadStore, Store};
use isa::ElementType::{self, F16, F32, I8, U8};
use isa::{Bundle, Evidence, Pipeline};
use smallvec::smallvec;

use super::arithmetic::{Arithmetic, Instructions};
use super::regions::Regions;
use super::streaming::{StateBytes, Streaming, only_region};
use super::tile::{LOAD, MERGE_SLOTS, STORE, Schedule, Tile, alu};
use crate::formula::Op;

pub struct Cast {
    wider: ElementType,
    body: Instructions,
    /// The slots before the loop, and the slots taken instead when there are too few elements to enter it.
    set_up: (u32, u32),
    /// The slots for each number of leftover elements.
    tails: &'static [u32],
    basis: Evidence,
}

/// A cast of at most this many vectors is not worth sharing among the workers.
const SINGLE_WORKER_VECTORS: u64 = 6;

impl Cast {
    pub fn new(from: ElementType, to: ElementType) -> Self {
        let convert = Bundle::one(Convert);
        let (body, set_up, tails): (Instructions, _, &[u32]) = match (from, to) {
            (F32, F16) => (
                smallvec![Bundle::pair(Load, Convert), Bundle::pair(LoadStore, Convert)],
                (21, 21),
                &[0, 2, 2, 4],
            ),
            (F16, F32) => (smallvec![Bundle::pair(LoadStore, Convert)], (20, 20), &[0, 2]),
            (U8 | I8, F16) => (
                smallvec![LOAD, alu(2), convert.times(5), Bundle::pair(Store, Convert)],
                (9, 4),
                &[2, 12, 14, 22],
            ),
            (F16, U8 | I8) => (smallvec![LOAD, convert.times(8), alu(6), STORE], (11, 8), &[2, 14, 21, 29]),
            _ => return Self::scalar(from, to),
        };
        Self { wider: wider(from, to), body, set_up, tails, basis: Evidence::Vendor }
    }

    /// A cast that takes one element at a time. The vendor only guesses at its cost, so it is compiled like a
    /// generated codelet.
    fn scalar(from: ElementType, to: ElementType) -> Self {
        let mut body: Instructions = smallvec![LOAD];
        body.extend(Arithmetic { ty: from, lanes: 1, varying: 1 }.code(Op::Cast(0), to));
        body.extend([alu(if to.size() < 4 { MERGE_SLOTS } else { 0 }), STORE]);
        Self { wider: wider(from, to), body, set_up: (10, 10), tails: &[0], basis: Evidence::Inferred }
    }

    /// Runs `Cast1DSingleWorker`, without the launch.
    pub fn run_single(&self, tile: &Tile, pipeline: &mut Pipeline, len: u64) {
        pipeline.run("set-up", &[alu(5)], 1, self.basis);
        self.run_core(tile, pipeline, len, 1);
    }

    fn run_core(&self, tile: &Tile, pipeline: &mut Pipeline, len: u64, count: u64) {
        let (trips, tail) = tile.trips_and_tail(len, self.tails);
        let set_up = if trips > 0 { self.set_up.0 } else { self.set_up.1 };
        pipeline.run("prologue", &[alu(set_up)], count, self.basis);
        pipeline.run("loop", &self.body, trips.saturating_mul(count), self.basis);
        pipeline.run("tail", &[alu(tail)], count, self.basis);
    }
}

impl Streaming for Cast {
    fn grain(&self, tile: &Tile) -> u64 {
        tile.lanes(4)
    }

    fn state(&self) -> StateBytes {
        StateBytes { vertex: 12, region: 12 }
    }

    fn run_1d<'t>(&self, tile: &Tile<'t>, len: u64) -> Option<Pipeline<'t>> {
        let mut pipeline = tile.launched(12);
        pipeline.run("set-up", &[alu(18)], 1, self.basis);
        self.run_core(tile, &mut pipeline, len.div_ceil(tile.workers()), 1);
        Some(pipeline)
    }

    fn run_2d(&self, tile: &Tile, pipeline: &mut Pipeline, regions: &[Regions]) {
        pipeline.run("set-up", &[alu(5)], 1, self.basis);
        for Regions { len, count, .. } in Regions::filled(regions) {
            pipeline.run("region", &[alu(11)], count, self.basis);
            self.run_core(tile, pipeline, len, count);
        }
    }

    fn schedule<'t>(&self, tile: &Tile<'t>, regions: &[Regions]) -> Schedule<'t> {
        match only_region(regions) {
            Some(len) if len <= SINGLE_WORKER_VECTORS * tile.width(self.wider) => {
                let mut pipeline = tile.launched(0);
                self.run_single(tile, &mut pipeline, len);
                Schedule::single(pipeline, "single-worker", 1, self.state().vertex)
            }
            _ => self.schedule_1d(tile, regions).unwrap_or_else(|| self.schedule_2d(tile, regions)),
        }
    }
}

fn wider(a: ElementType, b: ElementType) -> ElementType {
    if a.size() >= b.size() { a } else { b }
}
