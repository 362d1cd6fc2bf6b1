//! Max and average pooling, and their gradients: one compute set over a planned grid, or else a reduction.

use backend::error::Result;
use backend::geometry::Layout;
use backend::planner::plan_pooling;
use backend::program::{Action, Pooling};
use backend::tensor::Tensor;
use isa::ElementType::{F16, F32, I32};
use vertices::formula::Binary;
use vertices::window::{PoolKind, Window};

use super::expr::Expr;
use super::pool_window::PoolWindow;
use super::reduce::Reduction;
use crate::graph::{Graph, Label};

const FIELD_AXES: &[isize] = &[2, 3, 4];

impl Graph {
    /// The greatest element of each window. The axes of `x` are the batch (if any), the channels and the window's.
    pub fn max_pool(&mut self, out: &Tensor, x: &Tensor, window: &PoolWindow) -> Result<()> {
        self.op("max_pool", |graph| {
            let (window, [x, out]) = graph.check_pooling(window, PoolKind::Max, x, ("out", out))?;
            if is_whole_field(&window) {
                return graph.reduce(&out, &x, Reduction::Max, Some(FIELD_AXES));
            }
            graph.pool(window, &out, vec![x])
        })
    }

    /// The mean of each window. The axes are as for [`max_pool`](Self::max_pool).
    pub fn avg_pool(&mut self, out: &Tensor, x: &Tensor, window: &PoolWindow) -> Result<()> {
        self.op("avg_pool", |graph| {
            let kind = PoolKind::Average { counts_padding: window.counts_padding };
            let (window, [x, out]) = graph.check_pooling(window, kind, x, ("out", out))?;
            if !is_whole_field(&window) {
                return graph.pool(window, &out, vec![x]);
            }
            let sums = graph.temporary_like(Label::after(&out, "sums"), F32, &out)?;
            graph.reduce(&sums, &x, Reduction::Sum, Some(FIELD_AXES))?;
            graph.op("scale", |graph| graph.evaluate(&out, shared_out(&sums, &window)))
        })
    }

    /// The gradient of [`max_pool`](Self::max_pool). At a tie, the first of a window's greatest elements gets it all.
    pub fn max_pool_grad(
        &mut self,
        grad: &Tensor,
        x: &Tensor,
        out: &Tensor,
        window: &PoolWindow,
    ) -> Result<()> {
        self.op("max_pool_grad", |graph| {
            graph.check_unary(x, Some(out))?;
            let (checked, [x, grad]) = graph.check_pooling(window, PoolKind::MaxGrad, x, ("grad", grad))?;
            let out = window.with_five_axes(out);
            if !is_whole_field(&checked) {
                return graph.pool(checked, &out, vec![grad, x]);
            }
            let in_rows = |view: &Tensor| {
                view.with_shape(&[x.shape()[0], x.shape()[1], view.shape()[2..].iter().product()])
            };
            let [grad, x, out] = [&grad, &x, &out].map(in_rows);
            graph.fix_layouts_together(&[&out, &x]);
            let winners = graph.temporary_like(Label::after(&x, "winners"), I32, &grad)?;
            graph.argmax(&winners, &x, Some(2))?;
            let wins = Expr::from(graph.positions(&out, 2, I32)?).binary(Binary::Equal, &winners);
            let routed = wins.select(&grad, 0.0);
            graph.op("select", |graph| graph.evaluate_priced_as(&out, routed.clone(), &routed))
        })
    }

    /// The gradient of [`avg_pool`](Self::avg_pool). Only the shape of `x` is used.
    pub fn avg_pool_grad(
        &mut self,
        grad: &Tensor,
        x: &Tensor,
        out: &Tensor,
        window: &PoolWindow,
    ) -> Result<()> {
        self.op("avg_pool_grad", |graph| {
            graph.check_unary(x, Some(out))?;
            let kind = PoolKind::AverageGrad { counts_padding: window.counts_padding };
            let (checked, [_, grad]) = graph.check_pooling(window, kind, x, ("grad", grad))?;
            let scaled = graph.temporary_like(Label::after(&grad, "scaled"), grad.ty, &grad)?;
            graph.op("scale", |graph| graph.evaluate(&scaled, shared_out(&grad, &checked)))?;
            let out = window.with_five_axes(out);
            if is_whole_field(&checked) {
                return graph.copy(&out, &scaled);
            }
            graph.pool(checked, &out, vec![scaled])
        })
    }

    /// Checks `x` and the operand that has the pooled shape, and returns them with five axes.
    fn check_pooling(
        &self,
        window: &PoolWindow,
        kind: PoolKind,
        x: &Tensor,
        (field, pooled): (&str, &Tensor),
    ) -> Result<(Window, [Tensor; 2])> {
        self.check_float("x", x)?;
        self.check_operand(field, pooled)?;
        let (checked, shape) = window.over(x, kind)?;
        pooled.check_shape(field, &shape)?;
        x.check_type_of(field, pooled)?;
        Ok((checked, [x, pooled].map(|view| window.with_five_axes(view))))
    }

    fn pool(&mut self, window: Window, out: &Tensor, operands: Vec<Tensor>) -> Result<()> {
        if out.elements() == 0 {
            return Ok(());
        }
        for operand in &operands {
            self.fix_layout(operand.var);
        }
        let planes = [0, 1].map(|axis| out.shape()[axis] as u64);
        let cuts = plan_pooling(&self.target, &window, out.ty, planes);
        let tile_of = |block: &[usize]| {
            block.iter().zip(&cuts).fold(0, |tile, (number, cuts)| tile * (cuts.len() - 1) + number) as u32
        };
        let layout = self.layouts.intern(Layout::blocks(&cuts, tile_of));
        let is_apart = out.is_variable() && operands.iter().all(|operand| operand.var != out.var);
        let result = if is_apart && self.prefer(out.var, layout.clone()) == layout {
            out.clone()
        } else {
            self.temporary_in(Label::after(out, "result"), out.ty, out.shape(), &[0, 1, 2, 3, 4], layout)
        };
        self.emit(Action::Pooling(Box::new(Pooling { window, out: result.clone(), operands, cuts })));
        if result.var == out.var { Ok(()) } else { self.copy(out, &result) }
    }
}

fn is_whole_field(window: &Window) -> bool {
    window.axes.iter().all(|axis| axis.kernel == axis.field && axis.padding == 0)
}

/// The tensor divided by the kernel's size.
fn shared_out(tensor: &Tensor, window: &Window) -> Expr {
    // The reciprocal of anything larger is subnormal in `f16`.
    const LARGEST_IN_HALF: u64 = 1 << 14;
    let (value, widens) = (Expr::from(tensor), tensor.ty == F16 && window.size() > LARGEST_IN_HALF);
    (if widens { value.cast(F32) } else { value }) * (1.0 / window.size() as f64)
}
