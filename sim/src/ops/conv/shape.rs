//! A convolution's options as users give them, and their checks against its tensors.

use backend::error::{Error, Result};
use backend::limits::ELEMENTS;
use backend::tensor::Tensor;
use vertices::sliding::ConvAxis;

use crate::ops::matmul::PlanOptions;

/// The most for a stride, a dilation or a padding, which keeps all their products inside 64 bits.
const LARGEST_STEP: usize = 1 << 24;

/// The options of [`Graph::conv`](crate::Graph::conv) and its relatives.
///
/// Each list has an entry for each spatial axis, or is empty for its default.
#[derive(Clone, Debug)]
pub struct Convolution {
    /// The steps between windows: 1 by default.
    pub stride: Vec<usize>,
    /// The steps between the elements of a window: 1 by default.
    pub dilation: Vec<usize>,
    /// The zeros before and after the input: none by default. A transpose cuts as much from its result.
    pub padding: Vec<(usize, usize)>,
    /// Into how many independent groups the channels fall: 1 by default.
    pub groups: usize,
    /// What a transpose adds at the end of its result: none by default. The other ops take none.
    pub output_padding: Vec<usize>,
    /// The type of the partials, the memory that the plan may take, and the width of the weights' loads.
    pub plan: PlanOptions,
}

impl Default for Convolution {
    fn default() -> Self {
        Self {
            stride: Vec::new(),
            dilation: Vec::new(),
            padding: Vec::new(),
            groups: 1,
            output_padding: Vec::new(),
            plan: PlanOptions::default(),
        }
    }
}

/// A tensor, and the field of the op that it was given in.
pub(super) type Operand<'a> = (&'a str, &'a Tensor);

impl Convolution {
    /// The axes of the convolution of `input` by `weights`, once `result` is known to have its shape.
    pub(super) fn forward(&self, input: Operand, weights: Operand, result: Operand) -> Result<Vec<ConvAxis>> {
        let axes = self.check(input, weights)?;
        if self.output_padding.iter().any(|&padding| padding > 0) {
            return Err(Error::invalid("only `conv_transpose` has `output_padding`").at("output_padding"));
        }
        let (x, w) = (input.1.shape(), weights.1.shape());
        if w[1].checked_mul(self.groups) != Some(x[1]) {
            return Err(self.channels_differ(
                input,
                weights,
                "[output channels, input channels / groups, kernel...]",
            ));
        }
        let with_output = |(number, axis): (usize, ConvAxis)| {
            let (before, after) = self.padding_of(number);
            let reach = u128::from(axis.kernel - 1) * u128::from(axis.dilation) + 1;
            let room = u128::from(axis.input + before + after).checked_sub(reach).ok_or_else(|| {
                Error::invalid(format!(
                    "the kernel of {} does not fit in {}",
                    weights.1.describe(),
                    input.1.describe()
                ))
                .with_help(format!(
                    "along axis {}, it reaches over {reach} elements with its dilation; pad the input",
                    2 + number
                ))
                .at(weights.0)
            })?;
            Ok(ConvAxis { output: room as u64 / axis.stride + 1, ..axis })
        };
        let axes = axes.into_iter().enumerate().map(with_output).collect::<Result<Vec<_>>>()?;
        let shape = [x[0], w[0]].into_iter().chain(axes.iter().map(|axis| axis.output as usize));
        result.1.check_shape(result.0, &Vec::from_iter(shape))?;
        Ok(axes)
    }

    /// The axes of the convolution that takes `out` to `x`, of which the transpose is the gradient.
    pub(super) fn transposed(&self, x: &Tensor, weights: &Tensor, out: &Tensor) -> Result<Vec<ConvAxis>> {
        let (input, kernel) = (("x", x), ("weights", weights));
        let axes = self.check(input, kernel)?;
        if weights.shape()[0] != x.shape()[1] {
            return Err(self.channels_differ(
                input,
                kernel,
                "[input channels, output channels / groups, kernel...]",
            ));
        }
        let reversed = |(number, axis): (usize, ConvAxis)| {
            let ((before, after), extra) =
                (self.padding_of(number), self.output_padding.get(number).map_or(0, |&n| n as u64));
            if extra >= axis.stride.max(axis.dilation) {
                return Err(Error::invalid(format!(
                    "the `output_padding` cannot be {:?}",
                    self.output_padding
                ))
                .with_help("along each axis it must be less than the stride or the dilation")
                .at("output_padding"));
            }
            let reach = (axis.input - 1)
                .saturating_mul(axis.stride)
                .saturating_add((axis.kernel - 1).saturating_mul(axis.dilation));
            match reach.saturating_add(1 + extra).saturating_sub(before + after) {
                0 => Err(Error::invalid(format!(
                    "the `padding` leaves nothing of the result along axis {}",
                    2 + number
                ))
                .with_help("a transpose cuts its padding from the result, so use less")
                .at("padding")),
                extent if extent > ELEMENTS => {
                    Err(Error::limit("the result would have more than 2^48 elements").at("stride"))
                }
                extent => Ok(ConvAxis { input: extent, output: axis.input, ..axis }),
            }
        };
        let axes = axes.into_iter().enumerate().map(reversed).collect::<Result<Vec<_>>>()?;
        let channels = weights.shape()[1].saturating_mul(self.groups);
        let shape = [x.shape()[0], channels].into_iter().chain(axes.iter().map(|axis| axis.input as usize));
        out.check_shape("out", &Vec::from_iter(shape))?;
        Ok(axes)
    }

    /// Checks what both directions need. The axes that it returns have no outputs yet.
    fn check(&self, (input, x): Operand, (field, weights): Operand) -> Result<Vec<ConvAxis>> {
        let Some(rank @ 1..=3) = x.shape().len().checked_sub(2) else {
            return Err(Error::invalid(format!("{} does not suit a convolution", x.describe()))
                .with_help(
                    "its axes must be the batch, the channels, and 1 to 3 more; `x[None]` adds a batch",
                )
                .at(input));
        };
        if weights.shape().len() != x.shape().len() {
            return Err(Error::invalid(format!(
                "{} and {} differ in their number of axes",
                x.describe(),
                weights.describe()
            ))
            .with_help(format!("the weights need two axes of channels, and {rank} for the kernel"))
            .at(field));
        }
        for (field, tensor) in [(input, x), (field, weights)] {
            if tensor.shape()[2..].contains(&0) {
                return Err(
                    Error::invalid(format!("{} has an empty spatial axis", tensor.describe())).at(field)
                );
            }
        }
        let padding = self.padding.iter().map(|&(before, after)| before.max(after)).collect();
        let lists = [
            ("stride", &self.stride, 1),
            ("dilation", &self.dilation, 1),
            ("padding", &padding, 0),
            ("output_padding", &self.output_padding, 0),
        ];
        for (field, list, least) in lists {
            if !list.is_empty() && list.len() != rank {
                return Err(Error::invalid(format!(
                    "the `{field}` is for {} axes, but {} has {rank} spatial ones",
                    list.len(),
                    x.describe()
                ))
                .with_help("give an entry for each axis after the channels")
                .at(field));
            } else if let Some(wrong) = list.iter().find(|&number| !(least..=LARGEST_STEP).contains(number)) {
                return Err(Error::invalid(format!("the `{field}` cannot be {wrong}"))
                    .with_help(format!("give numbers from {least} to 2^24"))
                    .at(field));
            }
        }
        if self.groups == 0 || !weights.shape()[0].is_multiple_of(self.groups) {
            return Err(Error::invalid(format!(
                "{} does not fall into {} groups",
                weights.describe(),
                self.groups
            ))
            .with_help("`groups` must be 1 or more, and divide the first extent of the weights")
            .at("groups"));
        }
        let step = |list: &[usize], axis: usize| list.get(axis).map_or(1, |&step| step as u64);
        let axis = |axis: usize| ConvAxis {
            input: x.shape()[2 + axis] as u64,
            kernel: weights.shape()[2 + axis] as u64,
            output: 0,
            stride: step(&self.stride, axis),
            dilation: step(&self.dilation, axis),
            input_dilation: 1,
            padding: self.padding_of(axis).0 as i64,
        };
        Ok((0..rank).map(axis).collect())
    }

    fn padding_of(&self, axis: usize) -> (u64, u64) {
        self.padding.get(axis).map_or((0, 0), |&(before, after)| (before as u64, after as u64))
    }

    fn channels_differ(&self, (_, x): Operand, (field, weights): Operand, wanted: &str) -> Error {
        Error::invalid(format!(
            "the channels of {} do not match those of {}",
            weights.describe(),
            x.describe()
        ))
        .with_help(format!("the weights must be {wanted}, where `groups` is {}", self.groups))
        .at(field)
    }
}
