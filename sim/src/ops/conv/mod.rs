//! Convolutions and their gradients. Each is a matmul with spatial axes, and shares its planner and its steps.

mod expand;
mod lower;
mod op;
mod roles;
mod shape;

pub use self::shape::Convolution;
