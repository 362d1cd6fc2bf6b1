//! A copy within a tile. The vendor's is not published; this follows a measured hand-written one.

use isa::{Bundle, Class, ElementType, Evidence, Parameter, Pipeline};

use super::regions::Regions;
use super::streaming::{StateBytes, Streaming, only_region};
use super::tile::{MERGE_SLOTS, Schedule, Tile, alu};

/// The supervisor copies up to this many bytes itself, without starting the workers.
const SUPERVISOR_BYTES: u64 = 8;

pub fn schedule<'t>(tile: &Tile<'t>, ty: ElementType, regions: &[Regions]) -> Schedule<'t> {
    let mut pipeline = tile.pipeline();
    if Regions::elements(regions) <= SUPERVISOR_BYTES / ty.size() as u64 {
        pipeline.wait("supervisor vertex", tile.target().cycles(Parameter::SupervisorVertexCycles));
        return Schedule::single(pipeline, "supervisor", 0, 8);
    }
    pipeline.wait("launch and set-up", tile.target().cycles(Parameter::CopyLaunchCycles));
    let copy = LocalCopy(ty);
    if let Some(len) = only_region(regions) {
        let vectors = len.div_ceil(tile.width(ty));
        pipeline.run("loop", &[MOVE], vectors.div_ceil(tile.workers()), Evidence::Vendor);
        return Schedule::single(pipeline, "1D", vectors.min(tile.workers()), copy.state().vertex);
    }
    // An element on its own takes many times longer than one in a run, so the workers share each sort separately.
    let (strided, runs): (Vec<Regions>, Vec<Regions>) =
        Regions::filled(regions).partition(Regions::are_single_elements);
    if strided.is_empty() {
        return copy.share_out(tile, pipeline, regions);
    }
    let elements = Regions::elements(&strided);
    one_at_a_time(tile, &mut pipeline, ty, elements.div_ceil(tile.workers()));
    let (rest, workers) = (copy.share_out(tile, pipeline, &runs), elements.min(tile.workers()));
    Schedule {
        vertices: rest.vertices + workers,
        workers: rest.workers.max(workers),
        state_bytes: rest.state_bytes
            + workers * copy.state().vertex
            + copy.state().region * strided.len() as u64,
        ..rest
    }
}

/// A worker's part of a strided copy, such as a transposition for which no library vertex was called.
fn one_at_a_time(tile: &Tile, pipeline: &mut Pipeline, ty: ElementType, elements: u64) {
    if ty.size() == 4 {
        pipeline.run("one element at a time", &[alu(1), MOVE], elements, Evidence::Inferred);
    } else {
        let slots = tile.target().setting(Parameter::NarrowCopySlots);
        let body = [alu(slots.value as u32 - 1), MOVE];
        pipeline.run("part of a word at a time", &body, elements, slots.evidence);
    }
}

const MOVE: Bundle = Bundle::one(Class::LoadStore);

struct LocalCopy(ElementType);

impl Streaming for LocalCopy {
    fn grain(&self, tile: &Tile) -> u64 {
        tile.width(self.0)
    }

    fn state(&self) -> StateBytes {
        StateBytes { vertex: 12, region: 12 }
    }

    /// A strided copy keeps one descriptor, however many rows it has.
    fn state_2d(&self, regions: &[Regions]) -> u64 {
        self.state().vertex + self.state().region * regions.len() as u64
    }

    fn run_2d(&self, tile: &Tile, pipeline: &mut Pipeline, regions: &[Regions]) {
        let (width, per_word) = (tile.width(self.0), 4 / self.0.size() as u64);
        // Equal regions are one strided copy, which only steps its pointers between them.
        pipeline.run("descriptor", &[alu(6)], Regions::filled(regions).count() as u64, Evidence::Inferred);
        pipeline.run("region", &[alu(1)], Regions::sum(regions, |_| 1), Evidence::Inferred);
        pipeline.run("loop", &[MOVE], Regions::sum(regions, |len| len.div_ceil(width)), Evidence::Vendor);
        let part_words = Regions::sum(regions, |len| u64::from(len % per_word != 0));
        pipeline.run("part of a word", &[alu(MERGE_SLOTS)], part_words, Evidence::Inferred);
    }
}
