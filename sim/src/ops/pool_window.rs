//! A pooling's window as users give it, and its checks.

use backend::error::{Error, Result};
use backend::limits::ELEMENTS;
use backend::tensor::Tensor;
use vertices::window::{PoolKind, Window, WindowAxis};

/// The window of a pooling. Each list has a number for each of the last one to three axes of the input.
#[derive(Clone, Debug)]
pub struct PoolWindow {
    kernel: Vec<usize>,
    stride: Vec<usize>,
    padding: Vec<usize>,
    pub(super) counts_padding: bool,
}

impl PoolWindow {
    /// Windows of these extents that lie side by side, with no padding.
    pub fn new(kernel: &[usize]) -> Self {
        let padding = vec![0; kernel.len()];
        Self { kernel: kernel.to_vec(), stride: kernel.to_vec(), padding, counts_padding: true }
    }

    /// How far each window is from the one before it.
    #[must_use]
    pub fn stride(self, stride: &[usize]) -> Self {
        Self { stride: stride.to_vec(), ..self }
    }

    /// The padding on both sides, which is at most half of the kernel.
    #[must_use]
    pub fn padding(self, padding: &[usize]) -> Self {
        Self { padding: padding.to_vec(), ..self }
    }

    /// Whether an average counts the padding as zeros. It does by default, as in PyTorch.
    #[must_use]
    pub fn count_include_pad(self, counts_padding: bool) -> Self {
        Self { counts_padding, ..self }
    }

    /// Checks it against `x`. Returns the vertex's window, and the shape of `x` once it is pooled.
    pub(super) fn over(&self, x: &Tensor, kind: PoolKind) -> Result<(Window, Vec<usize>)> {
        let rank = self.kernel.len();
        if !(1..=3).contains(&rank) {
            return Err(
                Error::invalid(format!("the `kernel` must have 1 to 3 extents, not {rank}")).at("kernel")
            );
        }
        for (field, list, least) in
            [("kernel", &self.kernel, 1), ("stride", &self.stride, 1), ("padding", &self.padding, 0)]
        {
            if list.len() != rank || !list.iter().all(|&number| (least..=ELEMENTS).contains(&(number as u64)))
            {
                return Err(Error::invalid(format!("the `{field}` cannot be {list:?}"))
                    .with_help(format!(
                        "give a number from {least} to 2^48 for each axis of the kernel, which has {rank}"
                    ))
                    .at(field));
            }
        }
        if self.kernel.iter().fold(1_u64, |all, &extent| all.saturating_mul(extent as u64)) > ELEMENTS {
            return Err(Error::limit(format!("the kernel {:?} has more than 2^48 elements", self.kernel))
                .at("kernel"));
        }
        let Some(leading @ (1 | 2)) = x.shape().len().checked_sub(rank) else {
            return Err(Error::invalid(format!(
                "{} does not suit the kernel {:?}",
                x.describe(),
                self.kernel
            ))
            .with_help(format!("its axes must be the batch (if any), the channels, and {rank} more"))
            .at("x"));
        };
        let (mut axes, mut pooled) = ([WindowAxis::ABSENT; 3], x.shape()[..leading].to_vec());
        for (number, &field) in x.shape()[leading..].iter().enumerate() {
            let (kernel, stride, padding) = (self.kernel[number], self.stride[number], self.padding[number]);
            if padding > kernel / 2 {
                let problem = format!(
                    "the `padding` {:?} is more than half of the kernel {:?}",
                    self.padding, self.kernel
                );
                return Err(Error::invalid(problem).at("padding"));
            } else if field == 0 || field + 2 * padding < kernel {
                let problem =
                    format!("the kernel {:?} does not fit in {} with its padding", self.kernel, x.describe());
                return Err(Error::invalid(problem).at("kernel"));
            }
            let axis = WindowAxis { field, kernel, stride, padding };
            axes[3 - rank + number] = axis;
            pooled.push(axis.windows());
        }
        Ok((Window { kind, axes }, pooled))
    }

    /// The view with the vertex's five axes: batch, channels, depth, height and width.
    pub(super) fn with_five_axes(&self, view: &Tensor) -> Tensor {
        let (leading, field) = view.shape().split_at(view.shape().len() - self.kernel.len());
        view.with_shape(&[&[1; 2][leading.len()..], leading, &[1; 3][field.len()..], field].concat())
    }
}
