//! How to run a graph.

use std::num::NonZeroUsize;
use std::sync::Arc;

use backend::engine::EngineOptions;

/// How to run a graph. Only the seed changes any result.
#[derive(Clone, Default)]
pub struct RunOptions {
    pub(crate) threads: Option<NonZeroUsize>,
    pub(crate) allow_oversize: bool,
    pub(crate) engine: EngineOptions,
}

impl RunOptions {
    /// How many host threads to use. 0, the default, is all of them.
    #[must_use]
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: NonZeroUsize::new(threads), ..self }
    }

    /// Computes only the values that steer control flow: the same cycles, and no outputs.
    #[must_use]
    pub fn timing_only(self, timing_only: bool) -> Self {
        Self { engine: EngineOptions { timing_only, ..self.engine }, ..self }
    }

    /// Runs a program that does not fit as if it did.
    #[must_use]
    pub fn allow_oversize(self, allow_oversize: bool) -> Self {
        Self { allow_oversize, ..self }
    }

    /// Fails once the run is known to take more cycles than this.
    #[must_use]
    pub fn max_cycles(self, max_cycles: u64) -> Self {
        Self { engine: EngineOptions { max_cycles: Some(max_cycles), ..self.engine }, ..self }
    }

    /// The seed of stochastic rounding and the random ops, in place of a program file's; 0 by default.
    #[must_use]
    pub fn seed(self, seed: u64) -> Self {
        Self { engine: EngineOptions { seed: Some(seed), ..self.engine }, ..self }
    }

    /// Uses the portable kernels even where the host has faster ones. The values are the same.
    #[must_use]
    pub fn portable(self, portable: bool) -> Self {
        Self { engine: EngineOptions { portable, ..self.engine }, ..self }
    }

    /// Runs every step on its tiles, with each message that it is priced by. It is slower, and the values are the same.
    #[must_use]
    pub fn tile_by_tile(self, tile_by_tile: bool) -> Self {
        Self { engine: EngineOptions { tile_by_tile, ..self.engine }, ..self }
    }

    /// Reports how many trips of an outermost loop are done, and how many it has if that is known.
    #[must_use]
    pub fn on_progress(self, progress: impl Fn(u64, Option<u64>) + Send + Sync + 'static) -> Self {
        Self { engine: EngineOptions { progress: Some(Arc::new(progress)), ..self.engine }, ..self }
    }
}

impl std::fmt::Debug for RunOptions {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("RunOptions")
            .field("timing_only", &self.engine.timing_only)
            .field("seed", &self.engine.seed)
            .finish_non_exhaustive()
    }
}
