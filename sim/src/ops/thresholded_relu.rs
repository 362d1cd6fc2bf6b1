//! `thresholded_relu` and its gradient.

use backend::error::Result;
use backend::tensor::Tensor;
use vertices::formula::Binary;

use super::constant::constant_bits;
use super::expr::Expr;
use crate::graph::Graph;

impl Graph {
    /// `where(x <= alpha, 0, x)`, in place unless `out` is given.
    pub fn thresholded_relu(&mut self, x: &Tensor, out: Option<&Tensor>, alpha: f64) -> Result<()> {
        self.op("thresholded_relu", |graph| {
            graph.check_float("x", x)?;
            let result = graph.check_unary(x, out)?;
            if out.is_some() {
                graph.op("copy", |graph| graph.emit_copy(result, x))?;
            }
            graph.evaluate(result, is_cut(result, alpha)?.select(0.0, result))
        })
    }

    /// `out = where(x <= alpha, 0, 1) * grad`
    pub fn thresholded_relu_grad(
        &mut self,
        grad: &Tensor,
        x: &Tensor,
        out: &Tensor,
        alpha: f64,
    ) -> Result<()> {
        self.op("thresholded_relu_grad", |graph| {
            graph.check_float("grad", grad)?;
            graph.check_float("x", x)?;
            graph.check_float("out", out)?;
            x.check_shape_of("grad", grad)?;
            x.check_shape_of("out", out)?;
            graph.evaluate(out, is_cut(x, alpha)?.select(0.0, 1.0) * grad)
        })
    }
}

fn is_cut(x: &Tensor, alpha: f64) -> Result<Expr> {
    constant_bits("`alpha`", alpha, x.ty).map_err(|error| error.at("alpha"))?;
    Ok(Expr::from(x).binary(Binary::LessEqual, alpha))
}
