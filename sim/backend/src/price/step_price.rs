//! The price of a step.

use std::sync::Arc;

use traces::profile::ProfileStep;
use vertices::cost::{Regions, Work};

use super::tile_bytes::TileBytes;
use crate::ids::VarId;

pub struct StepPrice {
    /// The phases of one execution. They get their names where they stand in the program.
    pub phases: Vec<(ProfileStep, Arc<Cause>)>,
    /// The exchange buffers that each tile holds while the step runs.
    pub buffers: TileBytes,
    pub code: StepCode,
}

/// What a step keeps on the tiles for the whole run.
pub struct StepCode {
    pub vertex_state: TileBytes,
    pub exchange: TileBytes,
    /// The exchange code of a copy over the links, on each IPU that sends or receives.
    pub link_exchange: Vec<(u32, TileBytes)>,
    /// The code that launches its vertices.
    pub control: TileBytes,
    /// The control code that every tile has.
    pub common_bytes: u64,
    /// The codelets by name. A tile holds each once, however many steps use it.
    pub codelets: Vec<(Arc<str>, TileBytes)>,
}

/// What decides a phase's time.
#[derive(Clone, Debug)]
pub enum Cause {
    /// A few of the target's parameters do.
    Plain,
    /// The slowest tile, and its vertices in the order that they run.
    Vertices { tile: u32, work: Vec<(Work, Vec<Regions>)> },
    /// The busiest links, and the bytes that the busiest tile sends or receives.
    Links { load: isa::LinkLoad, tile_bytes: u64 },
    /// The bytes that pass through the machine's gateway while a copy does, from all the IPUs that share it.
    SharedGateway { all_bytes: u64 },
    Exchange {
        /// The tiles with the most words to send and to receive, and those words.
        sender: (u32, u64),
        receiver: (u32, u64),
        latency: u64,
        /// Whether pairs of tiles share their lanes.
        paired: bool,
        /// How many of the receiver's words its partner takes too, in an exchange that is not all paired.
        shared: u64,
        messages: u64,
        /// The bytes that tiles receive of each of the content's variables, most first.
        variables: Vec<(VarId, u64)>,
    },
}

impl StepPrice {
    /// Roughly the host memory that it takes.
    pub fn host_bytes(&self) -> usize {
        let StepCode { vertex_state, exchange, control, .. } = &self.code;
        let phases =
            self.phases.iter().map(|(phase, _)| size_of_val(&*phase.spans) + size_of_val(&*phase.traffic));
        phases.chain([&self.buffers, vertex_state, exchange, control].map(TileBytes::host_bytes)).sum()
    }
}
