//! A cycle-approximate simulator of Graphcore's IPU.
//!
//! Build a [`Graph`] with its methods, or load one from a file with [`Program`], and [`run`](Graph::run) it.
//! The [`Run`] has the outputs, the cycles and the memory, and writes traces and reports.
//! [`assert_cycles`] pins those in a test.

#![warn(missing_docs)]

mod advice;
mod array;
#[doc(hidden)]
pub mod bridge;
mod buffer;
mod check;
#[doc(hidden)]
pub mod cli;
mod compile;
mod engine;
mod error;
mod file;
mod geometry;
mod graph;
mod interrupt;
mod jobs;
mod limits;
mod ops;
mod optimizers;
mod plan;
mod run;
mod storage;
mod syntax;
mod target;

pub use array::Array;
pub use check::{CycleCheck, assert_cycles};
pub use error::{Error, ErrorKind, Result};
pub use file::program::Program;
pub use file::results::TraceOptions;
pub use graph::{Graph, HalfOverflow, Index, Init, Mapping, Scalar, Tensor};
pub use isa::ElementType;
pub use ops::{
    Accumulation, Collective, Expr, Function, Listing, MatMul, OutOfRange, Reduction, Vertex, VertexCost,
};
pub use optimizers::{Group, Hyperparameter, Optimizer, OptimizerHandle};
pub use run::{Run, RunOptions};
pub use target::Target;
