//! How the engine is to run a program.

use std::sync::Arc;

use traces::text::grouped;

use crate::error::{Error, ErrorKind};

/// This is told how many trips of an outermost loop are done, and how many it has if that is known.
pub type ProgressReport = Arc<dyn Fn(u64, Option<u64>) + Send + Sync>;

#[derive(Clone, Default)]
pub struct EngineOptions {
    pub timing_only: bool,
    pub max_cycles: Option<u64>,
    /// It takes the place of the program's own.
    pub seed: Option<u64>,
    pub portable: bool,
    /// Whether every step runs on its tiles, with all its messages, and none on whole arrays.
    pub tile_by_tile: bool,
    pub progress: Option<ProgressReport>,
}

impl EngineOptions {
    pub fn past_the_limit(&self) -> Error {
        let limit = grouped(self.max_cycles.unwrap_or(u64::MAX));
        Error::new(ErrorKind::MaxCycles, format!("the run takes more than {limit} cycles"))
            .with_help("raise `--max-cycles`, or check that its loops end")
    }
}
