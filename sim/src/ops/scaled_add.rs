//! PopLibs' scaled adds, which work in `f32` and round once.

use backend::array::{decode, encode};
use backend::error::{Error, Result};
use backend::tensor::Tensor;
use isa::ElementType::{self, F16, F32};
use vertices::cost::Work;

use super::expr::Expr;
use crate::graph::{Graph, Scalar};

impl Graph {
    /// `dst += scale * src`.
    pub fn scaled_add(&mut self, dst: &Tensor, src: &Tensor, scale: impl Into<Scalar>) -> Result<()> {
        let scale = scale.into();
        self.op("scaled_add", |graph| {
            graph.check_operand("dst", dst)?;
            graph.check_operand("src", src)?;
            dst.check_shape_of("src", src)?;
            if dst.ty.is_float() {
                graph.check_float("src", src)?;
                graph.check_float_scalar("scale", &scale)?;
            } else if dst.ty.is_integer() {
                dst.check_type_of("src", src)?;
                if let Scalar::Tensor(scale) = &scale {
                    graph.check_single("scale", scale)?;
                }
            } else {
                return Err(Error::invalid(format!("cannot add to {}", dst.describe())).at("dst"));
            }
            graph.axpy(dst, src, &scale).map_err(|error| error.at("scale"))
        })
    }

    /// `x += scale * y`
    pub(crate) fn axpy(&mut self, x: &Tensor, y: &Tensor, scale: &Scalar) -> Result<()> {
        let work = Work::ScaledAdd { x: x.ty, y: y.ty, scale: scale_type(x.ty, scale) };
        self.evaluate_as(x, axpy_expr(x, y, scale), work)
    }

    /// `out = x * factor`, priced as a map in the type of `x`. The product is made in `f32`, where a factor
    /// that was computed, such as the one that clips gradients, keeps its range.
    pub(crate) fn scale(&mut self, out: &Tensor, x: &Tensor, factor: &Scalar) -> Result<()> {
        let priced = match *factor {
            _ if x.ty != F16 => return self.evaluate(out, Expr::from(x) * in_f32(factor)),
            // Every constant but 1 has one price, so any that f16 holds can stand in for it.
            Scalar::Constant(_) if scale_type(F16, factor) != F16 => Expr::from(3.0),
            _ => in_f32(factor),
        };
        self.evaluate_priced_as(out, wide(x) * in_f32(factor), &(Expr::from(x) * priced))
    }

    /// `x = a * x + b * y`
    pub(crate) fn axpby(&mut self, x: &Tensor, a: &Scalar, y: &Tensor, b: &Scalar) -> Result<()> {
        let scale = if [a, b].iter().all(|scale| scale_type(x.ty, scale) == F16) { F16 } else { F32 };
        let expr = in_f32(a) * wide(x) + in_f32(b) * wide(y);
        self.evaluate_as(x, expr, Work::AxPlusBy { x: x.ty, y: y.ty, scale })
    }
}

pub(super) fn axpy_expr(x: &Tensor, y: &Tensor, scale: &Scalar) -> Expr {
    if scale.is(1.0) {
        return wide(x) + wide(y);
    }
    let scale = if x.ty.is_float() { in_f32(scale) } else { scale.into() };
    wide(x) + scale * wide(y)
}

pub(super) fn wide(tensor: &Tensor) -> Expr {
    if tensor.ty == F16 { Expr::from(tensor).cast(F32) } else { tensor.into() }
}

pub(super) fn in_f32(scalar: &Scalar) -> Expr {
    match scalar {
        Scalar::Tensor(tensor) if tensor.ty != F32 => Expr::from(scalar).cast(F32),
        _ => scalar.into(),
    }
}

/// A constant is stored in the data's type if that keeps it exact, and otherwise in `f32`.
fn scale_type(data: ElementType, scale: &Scalar) -> ElementType {
    match *scale {
        Scalar::Tensor(ref tensor) if data == F16 => tensor.ty,
        Scalar::Constant(value)
            if data == F16 && encode(F16, value).map(|bits| decode(F16, bits)) != Some(value) =>
        {
            F32
        }
        _ => data,
    }
}
