//! `increment_mod`: PopART's wrapping counter.

use crate::array::{decode, nearest_float, wrap};
use crate::{Error, Expr, Graph, Result, Tensor};

impl Graph {
    /// `(x + increment) % modulus` with C's remainder, in place unless `out` is given.
    pub fn increment_mod(
        &mut self,
        x: &Tensor,
        out: Option<&Tensor>,
        increment: f64,
        modulus: f64,
    ) -> Result<()> {
        self.op("increment_mod", |graph| {
            let out = graph.check_unary(x, out)?;
            if x.ty == isa::ElementType::Bool {
                return Err(Error::invalid(format!(
                    "`increment_mod` does not take bool, which `{}` is",
                    x.name
                ))
                .with_help("use an integer or floating-point tensor")
                .at("x"));
            }
            let increment = graph.truncated("increment", increment, x);
            let modulus = graph.truncated("modulus", modulus, x);
            if modulus == 0.0 && x.ty.is_integer() {
                return Err(Error::invalid(format!("the `modulus` is 0 as {}", x.ty))
                    .with_help("give a modulus that the type can hold, other than 0")
                    .at("modulus"));
            }
            graph.evaluate(out, (Expr::from(x) + increment) % modulus)
        })
    }

    /// Checks an op on `x` whose result goes to `out` or else back to `x`, and returns where it goes.
    pub(super) fn check_unary<'a>(&self, x: &'a Tensor, out: Option<&'a Tensor>) -> Result<&'a Tensor> {
        self.check_operand("x", x)?;
        let out = out.unwrap_or(x);
        self.check_operand("out", out)?;
        x.check_shape_of("out", out)?;
        x.check_type_of("out", out)?;
        Ok(out)
    }

    fn truncated(&mut self, field: &str, value: f64, x: &Tensor) -> f64 {
        let ty = x.ty;
        let kept =
            decode(ty, if ty.is_float() { nearest_float(ty, value, false) } else { wrap(ty, value as i64) });
        // Rounding a decimal fraction to f32 is no surprise.
        if kept as f32 != value as f32 || ty.is_integer() && kept != value {
            let message =
                format!("`increment_mod` of `{}`: the {field} {value} becomes {kept} as {ty}", x.name);
            self.warn("constant_truncated", message);
        }
        kept
    }
}
