//! The windows of convolutions and poolings, and the shapes that they give. Each list has an entry for each axis
//! after the batch and the channels.

use super::types::TensorType;
use crate::error::{Result, ensure};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Convolution {
    pub stride: Vec<usize>,
    pub dilation: Vec<usize>,
    /// Before and after the field.
    pub padding: Vec<(usize, usize)>,
    pub groups: usize,
}

/// A pooling that the vendor's library has. Its padding is the same on both sides, and half of the kernel at most.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pooling {
    pub kernel: Vec<usize>,
    pub stride: Vec<usize>,
    pub padding: Vec<usize>,
    /// Whether an average counts the padding as zeros.
    pub counts_padding: bool,
}

impl Convolution {
    /// How far a kernel of this extent reaches along an axis.
    pub fn reach(&self, axis: usize, kernel: usize) -> usize {
        kernel.saturating_sub(1).saturating_mul(self.dilation[axis]).saturating_add(1)
    }

    pub(super) fn result_shape(&self, x: &TensorType, weights: &TensorType) -> Result<Vec<usize>> {
        let channels = weights.shape[1].saturating_mul(self.groups);
        ensure!(
            x.shape[1] == channels && weights.shape[0].is_multiple_of(self.groups),
            "the weights ({weights}) in {} groups do not suit the {} channels of the input ({x})",
            self.groups,
            x.shape[1]
        );
        let mut shape = vec![x.shape[0], weights.shape[0]];
        for (axis, (&field, &kernel)) in x.shape[2..].iter().zip(&weights.shape[2..]).enumerate() {
            let (padded, reach) =
                (field + self.padding[axis].0 + self.padding[axis].1, self.reach(axis, kernel));
            ensure!(
                reach <= padded,
                "the kernel of the weights ({weights}) is larger than the padded input ({x})"
            );
            shape.push((padded - reach) / self.stride[axis] + 1);
        }
        Ok(shape)
    }
}

impl Pooling {
    pub(super) fn result_shape(&self, x: &TensorType) -> Result<Vec<usize>> {
        let mut shape = x.shape[..2].to_vec();
        for (axis, &field) in x.shape[2..].iter().enumerate() {
            let (padded, kernel) = (field + 2 * self.padding[axis], self.kernel[axis]);
            ensure!(kernel <= padded, "the kernel {:?} is larger than the padded input ({x})", self.kernel);
            shape.push((padded - kernel) / self.stride[axis] + 1);
        }
        Ok(shape)
    }
}
