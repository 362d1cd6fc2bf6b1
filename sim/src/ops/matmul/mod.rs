//! `matmul`: a plan, lowered to exchanges, AMP vertices, reductions and casts.

mod lower;
mod op;

pub use self::op::MatMul;
