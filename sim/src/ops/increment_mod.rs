//! `increment_mod`: PopART's wrapping counter.

use backend::error::{Error, Result};
use backend::tensor::Tensor;

use super::constant::constant_bits;
use super::expr::Expr;
use crate::graph::Graph;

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
            // Adding a negative number to an unsigned one subtracts, as in `map`.
            let is_unsigned = x.ty.is_integer() && !x.ty.is_signed_integer();
            for (field, value) in
                [("increment", if is_unsigned { increment.abs() } else { increment }), ("modulus", modulus)]
            {
                constant_bits(&format!("the `{field}`"), value, x.ty).map_err(|error| error.at(field))?;
            }
            if modulus == 0.0 && x.ty.is_integer() {
                return Err(Error::invalid("the `modulus` is 0")
                    .with_help("an integer cannot be divided by 0")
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
}
