//! `softmax`, `log_softmax` and their gradients, in the passes that PopART makes.

use backend::error::Result;
use backend::tensor::Tensor;
use half::f16;
use isa::ElementType::{F16, F32};
use vertices::formula::{Binary, Unary};

use super::expr::Expr;
use super::reduce::Reduction;
use super::scaled_add::wide;
use crate::graph::{Graph, Label};

impl Graph {
    /// `exp(x) / sum(exp(x))` along an axis, in place unless `out` is given.
    pub fn softmax(&mut self, x: &Tensor, out: Option<&Tensor>, axis: isize) -> Result<()> {
        self.op("softmax", |graph| {
            let (out, axis) = graph.check_softmax(x, out, axis)?;
            graph.unless_empty(x, |graph| graph.softmax_into(out, x, axis))
        })
    }

    /// The logarithm of [`softmax`](Self::softmax), without its underflow.
    pub fn log_softmax(&mut self, x: &Tensor, out: Option<&Tensor>, axis: isize) -> Result<()> {
        self.op("log_softmax", |graph| {
            let (out, axis) = graph.check_softmax(x, out, axis)?;
            graph.unless_empty(x, |graph| {
                let maxima = graph.maxima(out, x, axis)?;
                graph.pass("shift", out, Expr::from(x) - &maxima)?;
                let powers = graph.temporary_like(Label::after(out, "exp"), out.ty, out)?;
                graph.pass("exp", &powers, Expr::from(out).unary(Unary::Exp))?;
                let sums = graph.along(&powers, Reduction::Sum, F32, &[axis])?;
                graph.pass("log", &sums, Expr::from(&sums).unary(Unary::Log))?;
                let logs = graph.as_type(&sums, out.ty)?;
                graph.pass("subtract", out, Expr::from(out) - &logs)
            })
        })
    }

    /// The gradient of a softmax's input, from that of its result `y`.
    pub fn softmax_grad(&mut self, grad: &Tensor, y: &Tensor, out: &Tensor, axis: isize) -> Result<()> {
        self.op("softmax_grad", |graph| {
            graph.check_like_gradient(grad, [("y", y), ("out", out)])?;
            let axis = grad.axis(axis).map_err(|error| error.at("axis"))?;
            graph.unless_empty(grad, |graph| {
                let y = graph.saved_from(out, y)?;
                graph.pass("multiply", out, Expr::from(&y) * grad)?;
                let sums = graph.along(out, Reduction::Sum, out.ty, &[axis])?;
                let shares = graph.temporary_like(Label::after(out, "shares"), out.ty, out)?;
                graph.pass("share", &shares, Expr::from(&y) * &sums)?;
                graph.pass("subtract", out, Expr::from(out) - &shares)
            })
        })
    }

    /// The gradient of a log-softmax's input `x`.
    pub fn log_softmax_grad(&mut self, grad: &Tensor, x: &Tensor, out: &Tensor, axis: isize) -> Result<()> {
        self.op("log_softmax_grad", |graph| {
            graph.check_like_gradient(grad, [("x", x), ("out", out)])?;
            let axis = grad.axis(axis).map_err(|error| error.at("axis"))?;
            graph.unless_empty(grad, |graph| {
                graph.fix_layouts_together(&[out, x, grad]);
                let shares = graph.temporary_like(Label::after(x, "softmax"), x.ty, x)?;
                graph.op("softmax", |graph| graph.softmax_into(&shares, x, axis))?;
                let sums = graph.along(grad, Reduction::Sum, grad.ty, &[axis])?;
                graph.pass("share", &shares, Expr::from(&shares) * &sums)?;
                graph.pass("subtract", out, Expr::from(grad) - &shares)
            })
        })
    }

    fn check_softmax<'t>(
        &self,
        x: &'t Tensor,
        out: Option<&'t Tensor>,
        axis: isize,
    ) -> Result<(&'t Tensor, usize)> {
        self.check_float("x", x)?;
        Ok((self.check_unary(x, out)?, x.axis(axis).map_err(|error| error.at("axis"))?))
    }

    fn unless_empty(&mut self, x: &Tensor, lower: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        if x.elements() == 0 { Ok(()) } else { lower(self) }
    }

    fn softmax_into(&mut self, out: &Tensor, x: &Tensor, axis: usize) -> Result<()> {
        let maxima = self.maxima(out, x, axis)?;
        // A masked score less the maximum may pass the end of `f16`. Its power is 0 either way, so that is no overflow.
        let shifted = (wide(x) - wide(&maxima)).binary(Binary::Maximum, f16::MIN.to_f64());
        self.op("shift", |graph| match x.ty {
            F16 => graph.evaluate_priced_as(out, shifted, &(Expr::from(x) - &maxima)),
            _ => graph.evaluate(out, Expr::from(x) - &maxima),
        })?;
        self.pass("exp", out, Expr::from(out).unary(Unary::Exp))?;
        let sums = self.along(out, Reduction::Sum, F32, &[axis])?;
        self.pass("reciprocal", &sums, Expr::from(&sums).unary(Unary::Reciprocal))?;
        let factors = self.as_type(&sums, out.ty)?;
        self.pass("multiply", out, Expr::from(out) * &factors)
    }

    fn maxima(&mut self, out: &Tensor, x: &Tensor, axis: usize) -> Result<Tensor> {
        self.fix_layouts_together(&[out, x]);
        self.along(x, Reduction::Max, x.ty, &[axis])
    }
}
