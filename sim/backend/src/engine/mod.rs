//! The engine computes values and finds the path through control flow. Time is not its business, so it is
//! free to reorder work, and to leave out what `--timing-only` does not need. It reads prices only to stop a
//! loop that must pass `--max-cycles`.

mod arrays;
mod assemble;
mod bounds;
mod code;
mod collective;
mod context;
mod counters;
mod endless;
mod indexed;
mod load;
mod lower_bound;
mod machine;
mod memory;
mod needed;
mod options;
mod perform;
mod plan_store;
mod queue;
mod region;
mod rounding_keys;
mod simulate;
mod spare;
mod storage;
mod strided;
mod surprises;
mod task;
mod tiles;
mod trips;
mod workers;

pub use self::options::EngineOptions;
pub use self::simulate::{Simulated, simulate};
