//! The back end of `ipusim`. It takes a [lowered program](program::LoweredProgram), which is plain data, and
//! gives its prices, its memory and its values. It knows nothing of the ops that the program came from.
//!
//! This crate is no public API. The few types that `ipusim` exports hide what only the two crates use.

pub mod array;
pub mod buffer;
pub mod cache;
pub mod compile;
pub mod engine;
pub mod error;
pub mod geometry;
pub mod ids;
pub mod interrupt;
pub mod limits;
mod memo;
pub mod planner;
pub mod pool;
pub mod price;
pub mod program;
pub mod tensor;
mod tiling;
