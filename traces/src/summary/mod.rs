//! A run in figures: what `--json` prints, and what the terminal shows.

mod figures;
mod ipus;
mod loops;
mod model;
pub(crate) mod steps;
mod terminal;
#[cfg(test)]
mod tests;

pub use self::figures::{Cycles, FORMAT, FullestTile, MemorySummary, Summary, TargetSummary};
pub use self::ipus::IpuSummary;
pub use self::loops::LoopSummary;
pub use self::model::{ModelSummary, rate};
pub use self::steps::StepSummary;
pub use self::terminal::memory_breakdown;
pub use crate::timeline::ScopeTiming;
