//! The pieces that the layers of networks are made of. A *pass* is one element-wise step over a whole tensor.

use backend::error::Result;
use backend::tensor::Tensor;
use isa::ElementType;

use super::expr::Expr;
use super::reduce::Reduction;
use crate::graph::{Graph, Label, Mapping};

impl Graph {
    pub(super) fn pass(&mut self, label: &str, out: &Tensor, expr: Expr) -> Result<()> {
        self.op(label, |graph| graph.evaluate(out, expr))
    }

    /// Reduces along some axes, to a temporary that keeps them with extent 1.
    pub(super) fn along(
        &mut self,
        x: &Tensor,
        kind: Reduction,
        ty: ElementType,
        axes: &[usize],
    ) -> Result<Tensor> {
        let result = self.reduced_like(x, kind.name(), ty, axes)?;
        self.reduce_along(&result, x, kind, axes)?;
        Ok(result)
    }

    pub(super) fn reduce_along(
        &mut self,
        out: &Tensor,
        x: &Tensor,
        kind: Reduction,
        axes: &[usize],
    ) -> Result<()> {
        let axes: Vec<isize> = axes.iter().map(|&axis| axis as isize).collect();
        self.reduce(out, x, kind, Some(&axes))
    }

    /// A temporary for a reduction of `x`, with each element on the tile of its first input. A sum over the batch
    /// has inputs on most tiles, and would crowd the first, so it is dithered.
    pub(super) fn reduced_like(
        &mut self,
        x: &Tensor,
        purpose: &'static str,
        ty: ElementType,
        axes: &[usize],
    ) -> Result<Tensor> {
        self.fix_layout(x.var);
        let first = axes.iter().fold(x.clone(), |view, &axis| view.narrow(axis, 0..1));
        let is_over_batch = axes.len() > 1 && axes.contains(&0);
        let mapping =
            if is_over_batch { self.dithered((purpose, x.shape())) } else { Mapping::Like(first.clone()) };
        self.temporary(Label::after(x, purpose), ty, first.shape(), mapping)
    }

    /// The tensor itself if it has this type, and otherwise a cast of it.
    pub(super) fn as_type(&mut self, tensor: &Tensor, ty: ElementType) -> Result<Tensor> {
        if tensor.ty == ty {
            return Ok(tensor.clone());
        }
        self.fix_layout(tensor.var);
        let cast = self.temporary_like(Label::after(tensor, "cast"), ty, tensor)?;
        self.pass("cast", &cast, tensor.into())?;
        Ok(cast)
    }

    /// `out`, once it has the values of `x`. Nothing is copied if they are the same view.
    pub(super) fn copied_to<'t>(&mut self, out: &'t Tensor, x: &Tensor) -> Result<&'t Tensor> {
        self.op("copy", |graph| graph.emit_copy(out, x))?;
        Ok(out)
    }

    /// Checks that a gradient is of floats, and that these operands have its type and shape.
    pub(super) fn check_like_gradient<const N: usize>(
        &self,
        grad: &Tensor,
        others: [(&str, &Tensor); N],
    ) -> Result<()> {
        self.check_float("grad", grad)?;
        others.into_iter().try_for_each(|(field, other)| {
            self.check_operand(field, other)?;
            grad.check_shape_of(field, other)?;
            grad.check_type_of(field, other)
        })
    }
}
