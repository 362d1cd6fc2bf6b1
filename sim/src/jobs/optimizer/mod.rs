//! Optimizer steps over a checkpoint's weights, as a generated program.

mod checkpoint;
mod program;
mod roles;

pub(crate) use self::checkpoint::Checkpoint;
pub(super) use self::program::{chosen_kind, program, program_key};
pub use self::roles::Roles;
