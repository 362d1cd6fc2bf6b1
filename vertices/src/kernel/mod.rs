//! What a vertex computes, with the same bits on every host but for the sign and payload of a NaN.
//!
//! Byte slices hold whole elements. A scalar is a `u32` that holds an element's bytes, zero-extended.

mod bulk;
mod fuse;
mod fused;
mod hash;
mod lower;
mod math;
pub mod matmul;
mod pass;
mod primitive;
pub mod random;
pub mod reduce;
mod rounding;
pub mod scalar;
mod simd;
mod surprise;

use isa::ElementType;

pub use bulk::{Kernel, Operand};
pub use hash::mix;
pub use rounding::FloatMode;
pub use simd::Simd;
pub use surprise::Surprise;

const _: () = assert!(cfg!(target_endian = "little"), "tensors are held as the IPU's little-endian bytes");

/// What stops a vertex.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("integer division by zero")]
    DivisionByZero,
}

/// One thread's working memory. It grows to what the kernels need, and is then reused.
#[derive(Debug, Default)]
pub struct Scratch(Vec<u8>);

impl Scratch {
    /// Starts on a cache line, so that no vector straddles two.
    #[inline]
    fn bytes(&mut self, count: usize) -> &mut [u8] {
        const LINE: usize = 64;
        if self.0.len() < count + LINE {
            self.0.resize(count + LINE, 0);
        }
        let start = self.0.as_ptr().addr().wrapping_neg() % LINE;
        &mut self.0[start..start + count]
    }
}

/// Gives every NaN the bits of the positive quiet one. Apply it to whatever leaves the simulator:
/// hosts disagree on which NaN an operation returns, though no other result depends on that.
pub fn canonical_nans(ty: ElementType, bytes: &mut [u8]) {
    match ty {
        ElementType::F32 => {
            for element in bytes.as_chunks_mut().0 {
                let is_nan = f32::from_le_bytes(*element).is_nan();
                *element = if is_nan { 0x7fc0_0000_u32.to_le_bytes() } else { *element };
            }
        }
        ElementType::F16 => {
            for element in bytes.as_chunks_mut().0 {
                let is_nan = half::f16::from_le_bytes(*element).is_nan();
                *element = if is_nan { 0x7e00_u16.to_le_bytes() } else { *element };
            }
        }
        _ => {}
    }
}
