//! The ops, each lowered to the graph's primitives as PopART and PopLibs lower it. No op has a cost of its own.

mod accumulate;
mod choice;
mod collective;
mod constant;
mod control;
mod copy;
mod execute;
mod expr;
mod function;
mod gather;
mod increment_mod;
mod lookup;
mod loops;
mod map;
mod matmul;
mod merge;
mod reduce;
mod scaled_add;
mod thresholded_relu;

pub use self::accumulate::Accumulation;
pub use self::collective::Collective;
pub(crate) use self::constant::constant_bits;
pub use self::execute::{Listing, Vertex, VertexCost};
pub use self::expr::Expr;
pub use self::function::Function;
pub(crate) use self::function::check_called;
pub use self::gather::OutOfRange;
pub use self::matmul::MatMul;
pub use self::reduce::Reduction;
