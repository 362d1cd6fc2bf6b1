//! `ForLoopCounter`: the supervisor steps a counter and tests it against a limit.

use isa::Class::{SupervisorBranch, SupervisorLoad};
use isa::{Bundle, Evidence};

use super::tile::{Schedule, Tile, supervisor};

pub fn schedule<'t>(tile: &Tile<'t>) -> Schedule<'t> {
    const CODE: &[Bundle] =
        &[Bundle::one(SupervisorLoad).times(4), supervisor(13), Bundle::one(SupervisorBranch)];
    let mut pipeline = tile.pipeline();
    pipeline.run("step and test", CODE, 1, Evidence::Vendor);
    Schedule::single(pipeline, "supervisor", 0, 16)
}
