//! `argmax` and `argmin`: a reduction finds the best value, and a search the first position that has it.

use backend::error::{Error, Result};
use backend::tensor::Tensor;
use isa::ElementType::{Bool, I32, U32};
use vertices::cost::Work;
use vertices::formula::{Binary, Unary};

use super::expr::Expr;
use super::reduce::Reduction;
use crate::graph::{Graph, Label};

impl Graph {
    /// The first position of the greatest element along `axis`, or else in all of `x`. A NaN counts as greatest.
    ///
    /// `out` is `i32` or `u32`, and drops the axis or keeps it with extent 1.
    pub fn argmax(&mut self, out: &Tensor, x: &Tensor, axis: Option<isize>) -> Result<()> {
        self.op("argmax", |graph| graph.first_best(out, x, axis, Reduction::Max))
    }

    /// As [`argmax`](Self::argmax), for the least element. A NaN counts as least.
    pub fn argmin(&mut self, out: &Tensor, x: &Tensor, axis: Option<isize>) -> Result<()> {
        self.op("argmin", |graph| graph.first_best(out, x, axis, Reduction::Min))
    }

    fn first_best(&mut self, out: &Tensor, x: &Tensor, axis: Option<isize>, kind: Reduction) -> Result<()> {
        self.check_operand("x", x)?;
        self.check_operand("out", out)?;
        if x.ty == Bool {
            return Err(Error::invalid(format!("`x` must hold numbers, but is {}", x.describe())).at("x"));
        } else if ![I32, U32].contains(&out.ty) {
            return Err(
                Error::invalid(format!("`out` must be i32 or u32, but is {}", out.describe())).at("out")
            );
        }
        let (x, axis) = match axis {
            Some(axis) => (x.clone(), x.axis(axis).map_err(|error| error.at("axis"))?),
            None => (x.flatten(), 0),
        };
        let mut kept = x.shape().to_vec();
        let extent = std::mem::replace(&mut kept[axis], 1);
        if !(1..=i32::MAX as usize).contains(&extent) {
            return Err(Error::invalid(format!("`{}` has {extent} elements to choose from", x.name))
                .with_help(format!("there must be from 1 to {}", i32::MAX))
                .at("x"));
        }
        if out.shape() != kept && !(kept.len() == 1 && out.elements() == 1) {
            out.check_shape("out", &[&kept[..axis], &kept[axis + 1..]].concat())
                .map_err(|error| error.with_help(format!("or {kept:?}, to keep the axis")))?;
        }

        let (out, axes) = (out.with_shape(&kept), [axis as isize]);
        let best = self.temporary_like(Label::after(&x, "best"), x.ty, &out)?;
        self.named("best").reduce(&best, &x, kind, Some(&axes))?;
        // A NaN makes the best value a NaN, which equals nothing.
        let mut is_best = Expr::from(&x).binary(Binary::Equal, &best);
        if x.ty.is_float() {
            is_best = is_best | Expr::from(&x).unary(Unary::IsNan);
        }
        let choice = is_best.select(self.positions(&x, axis, out.ty)?, extent as f64);
        let candidates = self.in_registers("candidates", out.ty, &x)?;
        let vertex = Work::ClassGather { ty: x.ty, least: kind == Reduction::Min };
        self.op("search", |graph| graph.evaluate_as(&candidates, choice, vertex))?;
        // On the chip the positions travel with the values, whose reduction has been paid for.
        self.uncounted(|graph| graph.reduce(&out, &candidates, Reduction::Min, Some(&axes)))
    }
}
