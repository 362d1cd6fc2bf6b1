//! `norm_grad`, in the passes and reductions that PopART makes.

use backend::error::{Error, Result};
use backend::tensor::Tensor;
use isa::ElementType::F32;
use vertices::formula::Binary;

use super::expr::Expr;
use super::norm::NormTensors;
use super::norm_shape::{Norm, NormKind, NormShape, check_apart};
use super::reduce::Reduction;
use crate::graph::{Graph, Label, Scalar};

/// Where the gradients of a norm's operands go.
#[derive(Clone, Copy, Debug)]
pub struct NormGradients<'t> {
    /// That of the input.
    pub x: &'t Tensor,
    /// That of the scale, if it is wanted.
    pub scale: Option<&'t Tensor>,
    /// That of the bias, if it is wanted.
    pub bias: Option<&'t Tensor>,
}

impl Graph {
    /// The gradients of a [`norm`](Self::norm), of whose `tensors` it reads `scale`, `mean` and `inv_std`.
    pub fn norm_grad(
        &mut self,
        norm: Norm,
        grad: &Tensor,
        x: &Tensor,
        tensors: NormTensors,
        out: NormGradients,
    ) -> Result<()> {
        self.op("norm_grad", |graph| {
            let NormTensors { scale, mean, inv_std, .. } = tensors;
            graph.check_like_gradient(grad, [("x", x), ("out", out.x)])?;
            let results = [("scale_grad", out.scale), ("bias_grad", out.bias)];
            for (field, tensor) in
                results.into_iter().chain([("scale", scale), ("mean", mean), ("inv_std", inv_std)])
            {
                tensor.map_or(Ok(()), |tensor| graph.check_float(field, tensor))?;
            }
            check_apart(&results, &[Some(x), Some(grad), Some(out.x), scale, mean, inv_std])?;
            check_apart(&[("out", Some(out.x))], &[scale, mean, inv_std])?;
            let shape = NormShape::of(&norm, x)?;
            let Some(inv_std) = inv_std.filter(|_| mean.is_some() != (norm.kind == NormKind::Rms)) else {
                let wanted = if norm.kind == NormKind::Rms {
                    "`inv_std` and no `mean`"
                } else {
                    "`mean` and `inv_std`"
                };
                return Err(Error::invalid(format!(
                    "the gradient of a `{}` norm takes {wanted}",
                    norm.kind.name()
                ))
                .with_help("give the forward op those keys too, and it writes them"));
            };
            let inv_std = shape.statistic("inv_std", inv_std)?;
            let mean = mean.map(|mean| shape.statistic("mean", mean)).transpose()?;
            let parameter = |field, tensor: Option<&Tensor>| {
                tensor.map(|tensor| shape.parameter(field, tensor)).transpose()
            };
            let (scale, wanted) = (
                parameter("scale", scale)?,
                [parameter("scale_grad", out.scale)?, parameter("bias_grad", out.bias)?],
            );
            graph.fix_layouts_together(&[out.x, x, grad]);
            let [grad, x, out] = [grad, x, out.x].map(|tensor| tensor.with_shape(&shape.whole));

            let inv_std = graph.as_type(&inv_std, x.ty)?;
            let whitened = graph.temporary_like(Label::after(&x, "whitened"), x.ty, &x)?;
            graph.whiten(&whitened, &x, mean.as_ref(), &inv_std)?;
            graph
                .op("parameters", |graph| graph.correlate(&grad, &whitened, wanted, shape.parameter_axes))?;
            graph.copied_to(&out, &grad)?;
            graph.apply("scale", &out, Binary::Multiply, scale.as_ref())?;
            if norm.training {
                graph.subtract_projection(&out, &whitened, &shape, mean.is_some())?;
            }
            graph.apply("unwhiten", &out, Binary::Multiply, Some(&inv_std))
        })
    }

    /// Takes from a gradient what would only move the statistics. This uses up `whitened`.
    fn subtract_projection(
        &mut self,
        grad: &Tensor,
        whitened: &Tensor,
        shape: &NormShape,
        has_mean: bool,
    ) -> Result<()> {
        let axes = shape.statistic_axes;
        let along_whitened = self.reduced_like(grad, "correlation", F32, axes)?;
        let along_ones = has_mean.then(|| self.reduced_like(grad, "mean", F32, axes)).transpose()?;
        self.op("statistics", |graph| {
            graph.correlate(grad, whitened, [Some(along_whitened.clone()), along_ones.clone()], axes)?;
            let sums: Vec<&Tensor> = along_ones.iter().chain([&along_whitened]).collect();
            graph.merged(sums.len(), |graph, at| {
                graph.pass("average", sums[at], Expr::from(sums[at]) * (1.0 / shape.population()))
            })
        })?;
        self.apply("project", whitened, Binary::Multiply, Some(&along_whitened))?;
        self.apply("shift", whitened, Binary::Add, along_ones.as_ref())?;
        self.op("subtract", |graph| graph.axpy(grad, whitened, &Scalar::Constant(-1.0)))
    }

    /// Sums `grad * whitened` and `grad` itself along some axes, as far as each is wanted, in shared steps.
    fn correlate(
        &mut self,
        grad: &Tensor,
        whitened: &Tensor,
        [of_product, of_grad]: [Option<Tensor>; 2],
        axes: &[usize],
    ) -> Result<()> {
        let mut sums = Vec::from_iter(of_grad.map(|sum| (sum, grad.clone())));
        if let Some(sum) = of_product {
            let product = self.temporary_like(Label::after(grad, "product"), grad.ty, grad)?;
            self.pass("multiply", &product, Expr::from(grad) * whitened)?;
            sums.push((sum, product));
        }
        self.merged(sums.len(), |graph, at| {
            graph.reduce_along(&sums[at].0, &sums[at].1, Reduction::Sum, axes)
        })
    }
}
