//! What a vertex computes, with the same bits on every host but for the sign and payload of a NaN.
//!
//! Byte slices hold whole elements. A scalar is a `u32` that holds an element's bytes, zero-extended.

mod bulk;
mod divisor;
mod fault;
mod fuse;
mod fused;
mod hash;
mod lower;
mod math;
pub mod matmul;
mod nan;
mod pass;
pub mod pooling;
mod primitive;
pub mod random;
pub mod reduce;
mod rounding;
pub mod scalar;
mod scratch;
mod simd;
mod surprise;

pub use bulk::{Kernel, Operand};
pub use fault::Fault;
pub use fused::Upcoming;
pub use hash::mix;
pub use nan::canonical_nans;
pub use rounding::FloatMode;
pub use scratch::Scratch;
pub use simd::Simd;
pub use surprise::Surprise;

const _: () = assert!(cfg!(target_endian = "little"), "tensors are held as the IPU's little-endian bytes");
