//! `matmul`: a plan, lowered to exchanges, AMP vertices, reductions and casts.

mod attention;
mod layouts;
mod lower;
mod op;
mod options;

pub use self::op::MatMul;
pub use self::options::PlanOptions;
