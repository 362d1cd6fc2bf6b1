//! The four ops. Each gives its tensors the roles of the input, the kernel and the result of one convolution.

use backend::error::Result;
use backend::tensor::Tensor;
use vertices::sliding::ConvAxis;

use super::roles::{Convolving, Source};
use super::shape::{Convolution, Operand};
use crate::graph::{Graph, Label};
use crate::ops::expr::Expr;

impl Graph {
    /// Convolves `x`, which is `[batch, channels, ...]` with one to three spatial axes, as PyTorch does.
    /// The weights are `[output channels, input channels / groups, kernel...]`.
    pub fn conv(
        &mut self,
        out: &Tensor,
        x: &Tensor,
        weights: &Tensor,
        bias: Option<&Tensor>,
        options: Convolution,
    ) -> Result<()> {
        self.op("conv", |graph| {
            graph.check_convolution(out, [("x", x), ("weights", weights)], &options)?;
            let axes = options.forward(("x", x), ("weights", weights), ("out", out))?;
            let bias = graph.bias_for(out, bias)?;
            let convolving = Convolving {
                input: Source::new("x", activations(x, options.groups)),
                kernel: Source::new("weights", grouped(weights, 0, options.groups, [0, 2, 1])),
                result: activations(out, options.groups),
                axes,
            };
            graph.convolve(convolving, options.plan)?;
            graph.add_bias(out, bias)
        })
    }

    /// The transpose of [`conv`](Self::conv). The weights are `[input channels, output channels / groups, kernel...]`.
    pub fn conv_transpose(
        &mut self,
        out: &Tensor,
        x: &Tensor,
        weights: &Tensor,
        bias: Option<&Tensor>,
        options: Convolution,
    ) -> Result<()> {
        self.op("conv_transpose", |graph| {
            graph.check_convolution(out, [("x", x), ("weights", weights)], &options)?;
            let axes = options.transposed(x, weights, out)?;
            let bias = graph.bias_for(out, bias)?;
            graph.convolve(backward(("x", x), weights, out, axes, options.groups), options.plan)?;
            graph.add_bias(out, bias)
        })
    }

    /// Writes the gradient of the input of [`conv`](Self::conv) to `out`, from `grad`, which is that of its result.
    pub fn conv_grad(
        &mut self,
        grad: &Tensor,
        weights: &Tensor,
        out: &Tensor,
        options: Convolution,
    ) -> Result<()> {
        self.op("conv_grad", |graph| {
            graph.check_convolution(out, [("grad", grad), ("weights", weights)], &options)?;
            let axes = options.forward(("out", out), ("weights", weights), ("grad", grad))?;
            graph.convolve(backward(("grad", grad), weights, out, axes, options.groups), options.plan)
        })
    }

    /// Writes the gradient of the weights of [`conv`](Self::conv) to `out`, from that of its result and its input.
    pub fn conv_weights_grad(
        &mut self,
        grad: &Tensor,
        x: &Tensor,
        out: &Tensor,
        options: Convolution,
    ) -> Result<()> {
        self.op("conv_weights_grad", |graph| {
            graph.check_convolution(out, [("grad", grad), ("x", x)], &options)?;
            let axes = options.forward(("x", x), ("out", out), ("grad", grad))?;
            // The sum is over the batch, so that takes the place of the input channels, and they take its place.
            let convolving = Convolving {
                input: Source::new("x", grouped(x, 1, options.groups, [1, 2, 0])).transposed(),
                kernel: Source::new("grad", activations(grad, options.groups)).transposed(),
                result: grouped(out, 0, options.groups, [0, 2, 1]),
                axes: axes.into_iter().map(ConvAxis::weight_update).collect(),
            };
            graph.convolve(convolving, options.plan)
        })
    }

    fn check_convolution(
        &mut self,
        out: &Tensor,
        [first, second]: [Operand; 2],
        options: &Convolution,
    ) -> Result<()> {
        for (field, operand) in [("out", out), first, second] {
            self.check_float(field, operand)?;
        }
        first.1.check_type_of(second.0, second.1)?;
        self.check_plan_options("convolution", first.1, options.plan)
    }

    /// The bias, checked and shaped to broadcast. It is copied if writing `out` could change it.
    fn bias_for(&mut self, out: &Tensor, bias: Option<&Tensor>) -> Result<Option<Tensor>> {
        let Some(mut bias) = bias.cloned() else { return Ok(None) };
        self.check_operand("bias", &bias)?;
        out.check_type_of("bias", &bias)?;
        bias.check_shape("bias", &out.shape()[1..2])?;
        if bias.var == out.var {
            let old = self.temporary_like(Label::after(&bias, "old"), bias.ty, &bias)?;
            bias = self.copied_to(&old, &bias)?.clone();
        }
        Ok(Some(bias.with_shape(&[bias.shape(), &[1; 3][..out.shape().len() - 2]].concat())))
    }

    fn add_bias(&mut self, out: &Tensor, bias: Option<Tensor>) -> Result<()> {
        bias.map_or(Ok(()), |bias| self.pass("bias", out, Expr::from(out) + Expr::from(&bias)))
    }
}

/// The convolution that takes the gradient of a result to that of the input, given the forward `axes`.
fn backward(
    (name, grad): (&'static str, &Tensor),
    weights: &Tensor,
    out: &Tensor,
    axes: Vec<ConvAxis>,
    groups: usize,
) -> Convolving {
    Convolving {
        input: Source::new(name, activations(grad, groups)),
        kernel: Source::new("weights", grouped(weights, 0, groups, [0, 1, 2])).flipped(),
        result: activations(out, groups),
        axes: axes.into_iter().map(ConvAxis::backward).collect(),
    }
}

/// The view `[groups, batch, channels of a group, ...]`.
fn activations(tensor: &Tensor, groups: usize) -> Tensor {
    grouped(tensor, 1, groups, [1, 0, 2])
}

/// Splits one of the first two axes into the groups and what each has, and puts the three in this order.
fn grouped(tensor: &Tensor, axis: usize, groups: usize, order: [usize; 3]) -> Tensor {
    // Nothing is convolved if a tensor is empty, and then `groups` is not bounded by its extents.
    if tensor.elements() == 0 {
        return tensor.clone();
    }
    let (outer, inner) = tensor.shape().split_at(axis);
    let shape = [outer, &[groups, inner[0] / groups], &inner[1..]].concat();
    tensor.with_shape(&shape).permute(&Vec::from_iter(order.into_iter().chain(3..shape.len())))
}
