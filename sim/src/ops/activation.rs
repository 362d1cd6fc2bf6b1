//! `activation` and its gradient.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use backend::error::Result;
use backend::tensor::Tensor;
use strum::{IntoStaticStr, VariantArray, VariantNames};
use vertices::cost::{NonLinearity, Work};
use vertices::formula::{Binary, Unary};

use super::expr::Expr;
use super::scaled_add::wide;
use crate::graph::Graph;

/// An element-wise function that follows a layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, VariantArray, VariantNames)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Activation {
    /// `max(x, 0)`.
    Relu,
    /// The logistic function.
    Sigmoid,
    /// The hyperbolic tangent.
    Tanh,
    /// GELU in its exact form, with `erf`.
    Gelu,
    /// GELU in its faster form, with `tanh`.
    GeluTanh,
}

super::choice::named_choice!(Activation);

impl Activation {
    /// Whether its gradient is computed from its input. The others' are from their result.
    pub fn keeps_input(self) -> bool {
        matches!(self, Self::Gelu | Self::GeluTanh)
    }
}

const SQRT_2_OVER_PI: f64 = FRAC_2_SQRT_PI * FRAC_1_SQRT_2;
/// The weight of x³ in the tanh form of GELU.
const CUBIC: f64 = 0.044715;

impl Graph {
    /// Applies the function, in place unless `out` is given.
    pub fn activation(&mut self, kind: Activation, x: &Tensor, out: Option<&Tensor>) -> Result<()> {
        self.op("activation", |graph| {
            graph.check_float("x", x)?;
            let out = graph.check_unary(x, out)?;
            // The vendor's vertices for these work in place, on a copy if the input is still needed.
            let x = if kind == Activation::Tanh { x } else { graph.copied_to(out, x)? };
            let function = match kind {
                Activation::Relu => Unary::Relu,
                Activation::Sigmoid => Unary::Sigmoid,
                Activation::Tanh => Unary::Tanh,
                Activation::Gelu => Unary::Gelu,
                Activation::GeluTanh => {
                    let work = Work::NonLinearity(NonLinearity::GeluTanh, x.ty);
                    return graph.evaluate_as(out, wide(x) * 0.5 * (gelu_tanh(x) + 1.0), work);
                }
            };
            graph.evaluate(out, Expr::from(x).unary(function))
        })
    }

    /// The gradient of the input. `kept` is the forward op's [input or result](Activation::keeps_input).
    pub fn activation_grad(
        &mut self,
        kind: Activation,
        grad: &Tensor,
        kept: &Tensor,
        out: &Tensor,
    ) -> Result<()> {
        self.op("activation_grad", |graph| {
            graph.check_like_gradient(
                grad,
                [(if kind.keeps_input() { "x" } else { "y" }, kept), ("out", out)],
            )?;
            let (grad, value) = (wide(grad), || wide(kept));
            let (function, expr) = match kind {
                Activation::Relu => {
                    (NonLinearity::ReluGrad, value().binary(Binary::LessEqual, 0.0).select(0.0, grad))
                }
                Activation::Sigmoid => (NonLinearity::SigmoidGrad, grad * value() * one_minus(value())),
                Activation::Tanh => (NonLinearity::TanhGrad, grad * one_minus(value() * value())),
                Activation::Gelu => {
                    let below = ((value() * FRAC_1_SQRT_2).unary(Unary::Erf) + 1.0) * 0.5;
                    let density = (value() * value() * -0.5).unary(Unary::Exp) * (SQRT_2_OVER_PI / 2.0);
                    (NonLinearity::GeluGrad, grad * (below + value() * density))
                }
                Activation::GeluTanh => {
                    let (tanh, slope) =
                        (gelu_tanh(kept), (value() * value() * (3.0 * CUBIC) + 1.0) * SQRT_2_OVER_PI);
                    let steepness = value() * one_minus(tanh.clone() * tanh.clone()) * slope;
                    (NonLinearity::GeluTanhGrad, grad * 0.5 * (tanh + 1.0 + steepness))
                }
            };
            graph.evaluate_as(out, expr, Work::NonLinearity(function, out.ty))
        })
    }
}

/// The tanh in the tanh form of GELU.
fn gelu_tanh(x: &Tensor) -> Expr {
    (wide(x) * (wide(x) * wide(x) * CUBIC + 1.0) * SQRT_2_OVER_PI).unary(Unary::Tanh)
}

fn one_minus(value: Expr) -> Expr {
    Expr::from(1.0) - value
}
