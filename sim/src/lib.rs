//! A cycle-approximate simulator of Graphcore's IPU.

mod array;
mod error;
mod file;
mod syntax;
mod target;

pub use array::Array;
pub use error::{Error, ErrorKind, Result};
pub use isa::ElementType;
pub use target::Target;
