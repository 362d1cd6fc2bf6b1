//! Work that any level of vector instructions can run.

use super::vector::Vector;

/// Work written once for all levels. Whatever handles vectors must be `#[inline(always)]`, closures too,
/// since only code that lands inside the level's entry point is compiled with its instructions.
pub trait SimdTask {
    type Output;

    fn run<V: Vector>(self) -> Self::Output;
}
