//! The kernels against plain references, on every path that this host has.

mod formulas;
mod matmul;
mod operations;
mod random;
mod reduce;
mod reference;
mod rounding;
mod support;
