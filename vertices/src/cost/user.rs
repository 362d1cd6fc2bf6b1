//! A user's own vertices.

use isa::{Cost, Evidence, Pipeline};

use super::tile::{Schedule, Tile, code_bytes, slower};
use super::work::UserVertex;

const STATE_BYTES: u64 = 12;
/// The code size of a vertex that has no listing, which is the vendor's figure for a trivial vertex.
const CODE_BYTES: u64 = 140;

/// Vertices that take the whole tile run in turn. Each of the others goes to the worker that is free first.
pub fn schedule<'t>(tile: &Tile<'t>, vertices: &[UserVertex]) -> Schedule<'t> {
    if vertices.is_empty() {
        return Schedule::idle(tile);
    }
    let mut pipeline = tile.launched(0);
    let mut workers = vec![tile.pipeline(); tile.workers() as usize];
    let (mut busy, mut code) = (0, CODE_BYTES);
    for vertex in vertices {
        let (own, whole_tile) = run(tile, vertex);
        code = code.max(code_bytes(&own));
        busy += if whole_tile { tile.workers() } else { 1 };
        let free_first = workers.iter_mut().min_by_key(|worker| worker.cycles().total());
        free_first.filter(|_| !whole_tile).unwrap_or(&mut pipeline).append(&own, 1);
    }
    pipeline.append(&workers.into_iter().fold(tile.pipeline(), slower), 1);
    let vertices = vertices.len() as u64;
    let workers = busy.min(tile.workers());
    Schedule {
        pipeline,
        form: "user",
        vertices,
        workers,
        state_bytes: STATE_BYTES * vertices,
        code_bytes: code,
    }
}

/// Returns the vertex's own code, and whether it takes the whole tile.
fn run<'t>(tile: &Tile<'t>, vertex: &UserVertex) -> (Pipeline<'t>, bool) {
    let mut pipeline = tile.pipeline();
    let whole_tile = match vertex {
        UserVertex::Cycles(cycles) => {
            pipeline.wait("given cycles", Cost::new(*cycles, Evidence::Inferred));
            true
        }
        UserVertex::WorkerCycles(slots) => {
            pipeline.wait("given worker_cycles", tile.target().worker_slots(*slots, Evidence::Inferred));
            false
        }
        UserVertex::Kernel(listing) => {
            listing.run(&mut pipeline);
            listing.takes_all_workers()
        }
    };
    (pipeline, whole_tile)
}
