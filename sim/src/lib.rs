//! A cycle-approximate simulator of Graphcore's IPU.
//!
//! Build a [`Graph`] with its methods, or load one from a file with [`Program`], and [`run`](Graph::run) it.
//! The [`Run`] has the outputs, the cycles and the memory, and writes traces and reports.
//! [`assert_cycles`] pins those in a test.

#![warn(missing_docs)]

mod advice;
#[doc(hidden)]
pub mod bridge;
mod check;
#[doc(hidden)]
pub mod cli;
mod file;
mod graph;
mod jobs;
mod lowering;
mod ops;
mod optimizers;
mod program_file;
mod run;
mod storage;
mod syntax;
mod target;

pub use backend::array::Array;
pub use backend::cache::Cache;
pub use backend::error::{Error, ErrorKind, Result};
pub use backend::program::Init;
pub use backend::tensor::{Index, Tensor};
pub use check::{CycleCheck, assert_cycles};
pub use graph::{Graph, HalfOverflow, Mapping, Scalar};
pub use isa::ElementType;
pub use ops::{
    Accumulation, Activation, Collective, Convolution, Expr, Function, Listing, LossReduction, MatMul, Norm,
    NormGradients, NormKind, NormTensors, OutOfRange, PlanOptions, PoolWindow, Reduction, Vertex, VertexCost,
};
pub use optimizers::{Group, Hyperparameter, Optimizer, OptimizerHandle};
pub use program_file::Program;
pub use run::{Run, RunOptions, TraceOptions};
pub use target::Target;
