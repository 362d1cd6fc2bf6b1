//! A lowered program as plain data: variables, the few primitive steps, and the control flow round them.

mod action;
mod amp;
mod generate;
mod init;
mod lowered;
mod node;
mod pooling;
mod reduce;
mod requirement;
mod spatial;
mod variable;

pub use self::action::{
    Action, CollectiveKind, CollectiveStep, Indexed, LinkCopy, Map, Origin, Step, TensorCopy, UserWork,
};
pub use self::amp::{Amp, K, KeptBlocks, M, Matrix, N, Split};
pub(crate) use self::amp::{BATCH, parts_of};
pub use self::generate::{Distribution, Generate, Sequence};
pub use self::init::{Init, Initial};
pub use self::lowered::{Layouts, LoweredProgram};
pub use self::node::{Callee, Counter, LoopIndex, ProgramNode, Size, While, source_of, walk};
pub use self::pooling::Pooling;
pub use self::reduce::{Reduce, ReductionInputs, ReductionStage};
pub use self::requirement::Requirement;
pub use self::spatial::Spatial;
pub(crate) use self::spatial::{SpatialBlock, SpatialSplit, inputs_read, windows_of};
pub use self::variable::{Named, Role, Variable};
