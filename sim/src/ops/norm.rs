//! `norm`, in the steps that PopART takes.

use backend::error::{Error, Result};
use backend::tensor::Tensor;
use isa::ElementType::F32;
use vertices::cost::Work;
use vertices::formula::{Binary, Unary};

use super::constant::constant_bits;
use super::expr::Expr;
use super::norm_shape::{Norm, NormKind, NormShape, check_apart};
use super::reduce::Reduction;
use super::scaled_add::wide;
use crate::graph::{Graph, Label};

/// The operands of a norm that may be left out.
#[derive(Clone, Copy, Debug, Default)]
pub struct NormTensors<'t> {
    /// What the normalised values are multiplied by.
    pub scale: Option<&'t Tensor>,
    /// What is then added.
    pub bias: Option<&'t Tensor>,
    /// Gets the mean, which the gradient needs.
    pub mean: Option<&'t Tensor>,
    /// Gets 1 / sqrt(variance + eps), which the gradient needs.
    pub inv_std: Option<&'t Tensor>,
    /// A batch norm's running mean, which training updates.
    pub running_mean: Option<&'t Tensor>,
    /// Its running variance.
    pub running_var: Option<&'t Tensor>,
}

/// Both are in `f32`. An RMS norm has no mean.
struct Moments {
    mean: Option<Tensor>,
    variance: Tensor,
}

impl Graph {
    /// A layer, RMS, group or batch norm, as PyTorch defines them.
    pub fn norm(&mut self, norm: Norm, x: &Tensor, out: &Tensor, tensors: NormTensors) -> Result<()> {
        self.op("norm", |graph| {
            let shape = graph.check_norm(&norm, x, out, &tensors)?;
            let statistic = |field, tensor: Option<&Tensor>| {
                tensor.map(|tensor| shape.statistic(field, tensor)).transpose()
            };
            let parameter = |field, tensor: Option<&Tensor>| {
                tensor.map(|tensor| shape.parameter(field, tensor)).transpose()
            };
            let (scale, bias) = (parameter("scale", tensors.scale)?, parameter("bias", tensors.bias)?);
            let running = statistic("running_mean", tensors.running_mean)?
                .zip(statistic("running_var", tensors.running_var)?);
            let kept = [statistic("mean", tensors.mean)?, statistic("inv_std", tensors.inv_std)?];
            graph.fix_layouts_together(&[out, x]);
            let (x, out) = (x.with_shape(&shape.whole), out.with_shape(&shape.whole));

            let moments = match &running {
                Some((mean, variance)) if !norm.training => {
                    Moments { mean: Some(graph.as_type(mean, F32)?), variance: graph.as_type(variance, F32)? }
                }
                _ => graph.moments(&norm, &shape, &x)?,
            };
            let inv_std = graph.inverse_deviation(&moments.variance, norm.eps)?;
            if let Some(running) = running.filter(|_| norm.training) {
                graph.update_running(running, &moments, norm.momentum, shape.population())?;
            }
            for (kept, statistic) in kept.iter().zip([moments.mean.as_ref(), Some(&inv_std)]) {
                if let (Some(kept), Some(statistic)) = (kept, statistic) {
                    graph.pass("keep", kept, statistic.into())?;
                }
            }
            match (norm.kind, moments.mean) {
                (NormKind::Batch, Some(mean)) => {
                    graph.scale_and_shift(&out, &x, [&mean, &inv_std], [scale, bias])
                }
                (_, mean) => {
                    graph.whiten(&out, &x, mean.as_ref(), &inv_std)?;
                    graph.apply("scale", &out, Binary::Multiply, scale.as_ref())?;
                    graph.apply("bias", &out, Binary::Add, bias.as_ref())
                }
            }
        })
    }

    fn check_norm(&self, norm: &Norm, x: &Tensor, out: &Tensor, tensors: &NormTensors) -> Result<NormShape> {
        let &NormTensors { scale, bias, mean, inv_std, running_mean, running_var } = tensors;
        self.check_float("x", x)?;
        self.check_unary(x, Some(out))?;
        let results = [
            ("mean", mean),
            ("inv_std", inv_std),
            ("running_mean", running_mean),
            ("running_var", running_var),
        ];
        for (field, tensor) in results.into_iter().chain([("scale", scale), ("bias", bias)]) {
            tensor.map_or(Ok(()), |tensor| self.check_float(field, tensor))?;
        }
        // Outside training the running statistics are only read, so they may be one tensor with the bias.
        check_apart(&results[..if norm.training { 4 } else { 2 }], &[Some(x), Some(out), scale, bias])?;
        check_apart(&results[..2], &[running_mean, running_var])?;
        check_apart(&[("out", Some(out))], &[scale, bias, running_mean, running_var])?;
        constant_bits("`eps`", norm.eps, F32).map_err(|error| error.at("eps"))?;

        let shape = NormShape::of(norm, x)?;
        let (field, problem) = match (norm.kind, running_mean.is_some(), running_var.is_some()) {
            _ if norm.eps < 0.0 || norm.eps.is_nan() => ("eps", "`eps` must not be negative"),
            (NormKind::Rms, ..) if mean.is_some() => ("mean", "an `rms` norm has no `mean`"),
            (NormKind::Batch, false, false) if !norm.training => {
                ("training", "outside training, a `batch` norm needs `running_mean` and `running_var`")
            }
            (NormKind::Batch, ..) if norm.training && shape.population() < 2.0 => {
                ("x", "in training, a `batch` norm needs more than one element in each channel")
            }
            (_, false, false) | (NormKind::Batch, true, true) => return Ok(shape),
            (_, has_mean, _) => (
                if has_mean { "running_mean" } else { "running_var" },
                "`running_mean` and `running_var` go together, and only in a `batch` norm",
            ),
        };
        Err(Error::invalid(problem).at(field))
    }

    fn moments(&mut self, norm: &Norm, shape: &NormShape, x: &Tensor) -> Result<Moments> {
        let (axes, share) = (shape.statistic_axes, 1.0 / shape.population());
        let variance = self.reduced_like(x, "variance", F32, axes)?;
        let mean_square = |graph: &mut Self, x: &Tensor| {
            graph.reduce_along(&variance, x, Reduction::SquareSum, axes)?;
            graph.pass("average", &variance, Expr::from(&variance) * share)
        };
        if norm.kind == NormKind::Rms {
            self.op("statistics", |graph| mean_square(graph, x))?;
            return Ok(Moments { mean: None, variance });
        }
        let mean = self.reduced_like(x, "mean", F32, axes)?;
        let average = |graph: &mut Self| {
            graph.reduce_along(&mean, x, Reduction::Sum, axes)?;
            graph.pass("average", &mean, Expr::from(&mean) * share)
        };
        self.op("statistics", |graph| {
            if norm.stable {
                average(graph)?;
                let centred = graph.temporary_like(Label::after(x, "centred"), x.ty, x)?;
                let mean = graph.as_type(&mean, x.ty)?;
                graph.pass("centre", &centred, Expr::from(x) - &mean)?;
                return mean_square(graph, &centred);
            }
            graph.merged(2, |graph, part| if part == 0 { average(graph) } else { mean_square(graph, x) })?;
            // Rounding can leave the difference a little below 0.
            let difference = Expr::from(&variance) - Expr::from(&mean) * &mean;
            graph.pass("variance", &variance, difference.binary(Binary::Maximum, 0.0))
        })?;
        if norm.has_exact_variance {
            self.uncounted(|graph| {
                let centred = graph.temporary_like(Label::after(x, "centred"), F32, x)?;
                graph.evaluate_as(&centred, wide(x) - &mean, Work::Copy(F32))?;
                mean_square(graph, &centred)
            })?;
        }
        Ok(Moments { mean: Some(mean), variance })
    }

    fn inverse_deviation(&mut self, variance: &Tensor, eps: f64) -> Result<Tensor> {
        self.fix_layout(variance.var);
        let inv_std = self.temporary_like(Label::after(variance, "inv_std"), F32, variance)?;
        self.pass("inv_std", &inv_std, (Expr::from(variance) + eps).unary(Unary::Rsqrt))?;
        Ok(inv_std)
    }

    /// The running variance is the unbiased one.
    fn update_running(
        &mut self,
        running: (Tensor, Tensor),
        moments: &Moments,
        momentum: f64,
        population: f64,
    ) -> Result<()> {
        let updates = [
            (running.0, moments.mean.as_ref(), 1.0),
            (running.1, Some(&moments.variance), population / (population - 1.0)),
        ];
        for (running, statistic, correction) in updates {
            let Some(statistic) = statistic else { continue };
            let mixed = wide(&running) * (1.0 - momentum) + Expr::from(statistic) * (momentum * correction);
            self.pass("running", &running, mixed).map_err(|error| error.at("momentum"))?;
        }
        Ok(())
    }

    /// `out = (x - mean) * inv_std`, in two passes.
    pub(super) fn whiten(
        &mut self,
        out: &Tensor,
        x: &Tensor,
        mean: Option<&Tensor>,
        inv_std: &Tensor,
    ) -> Result<()> {
        let mut centred = x;
        if let Some(mean) = mean {
            let mean = self.as_type(mean, x.ty)?;
            self.pass("centre", out, Expr::from(x) - &mean)?;
            centred = out;
        }
        let inv_std = self.as_type(inv_std, x.ty)?;
        self.pass("whiten", out, Expr::from(centred) * &inv_std)
    }

    /// Combines `out` with an operand in place, if there is one.
    pub(super) fn apply(
        &mut self,
        label: &str,
        out: &Tensor,
        op: Binary,
        operand: Option<&Tensor>,
    ) -> Result<()> {
        let Some(operand) = operand else { return Ok(()) };
        let operand = self.as_type(operand, out.ty)?;
        self.pass(label, out, Expr::from(out).binary(op, &operand))
    }

    /// A batch norm has one statistic for each parameter, so it combines those first and then needs two passes.
    fn scale_and_shift(
        &mut self,
        out: &Tensor,
        x: &Tensor,
        [mean, inv_std]: [&Tensor; 2],
        [scale, bias]: [Option<Tensor>; 2],
    ) -> Result<()> {
        let factor = scale.map_or_else(|| inv_std.into(), |scale| wide(&scale) * inv_std);
        let shift = bias.map_or_else(|| 0.0.into(), |bias| wide(&bias)) - factor.clone() * mean;
        let mut combined = |purpose, expr| {
            let tensor = self.temporary_like(Label::after(x, purpose), x.ty, inv_std)?;
            self.pass(purpose, &tensor, expr).map(|()| tensor)
        };
        let (factor, shift) = (combined("factor", factor)?, combined("shift", shift)?);
        self.pass("scale", out, Expr::from(x) * &factor)?;
        self.apply("bias", out, Binary::Add, Some(&shift))
    }
}
