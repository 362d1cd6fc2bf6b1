//! Where the matrices of a matmul or a convolution lie, and the copies that bring a matmul's operands there.
//!
//! The AMP units read both operands along k, and write the result along the other axis of the weights. `a` is
//! usually the weights, so a result has its columns in runs, and must be transposed to be the next matmul's `a`.

use std::sync::Arc;

use backend::error::Result;
use backend::geometry::Layout;
use backend::planner::{MatMulPlan, StoredMatrix};
use backend::program::{Matrix, TensorCopy};
use backend::tensor::Tensor;
use isa::ElementType;
use vertices::cost::Work;

use super::options::PlanOptions;
use crate::graph::{Graph, Label};

/// The two orders in which a batch of matrices is stored.
pub(super) const BY_ROWS: [usize; 3] = [0, 1, 2];
pub(super) const BY_COLUMNS: [usize; 3] = [0, 2, 1];

impl Graph {
    /// A `[batch, m, n]` temporary that lies as poplin leaves the result of a matmul of these `[batch, m, k, n]`.
    pub(crate) fn product_temporary(
        &mut self,
        label: impl Into<Label>,
        [input, output]: [ElementType; 2],
        extents: [u64; 4],
        options: PlanOptions,
    ) -> Tensor {
        let plan = self.plan_extents(extents, None, [input, output], options);
        let order = if plan.split.swapped { BY_COLUMNS } else { BY_ROWS };
        self.stored_temporary(label.into(), output, plan.stored(Matrix::Product, order.into(), extents))
    }

    /// A matmul's operands in the layouts that its plan prefers. One that has its layout already is not copied.
    pub(super) fn lay_out_operands(
        &mut self,
        out: &Tensor,
        [a, b]: [&Tensor; 2],
        plan: &MatMulPlan,
    ) -> Result<[Tensor; 2]> {
        let (mut spread, mut transposed, mut rearranged) = (Vec::new(), Vec::new(), Vec::new());
        let operands = [(Matrix::Left, a), (Matrix::Right, b)].map(|(matrix, operand)| {
            if self.is_read_in_place(operand, matrix, plan) && operand.var != out.var {
                return operand.clone();
            }
            let (stored, mut source) =
                (plan.stored(matrix, operand.order_in_memory(), plan.extents), operand.clone());
            if !has_k_innermost(operand, matrix) {
                let [before, after] = self.transposing_buffers(operand, &stored);
                spread.push(TensorCopy::regrouping(before.clone(), source));
                transposed.push((after.clone(), before));
                source = after;
            }
            let copy = self.stored_temporary(Label::after(operand, "rearranged"), operand.ty, stored);
            rearranged.push(TensorCopy::regrouping(copy.clone(), source));
            copy
        });
        self.copy_as("spread", spread)?;
        self.transpose_blocks(&transposed)?;
        self.copy_as("rearrange", rearranged).map(|()| operands)
    }

    /// Each pair is a result and its source. Only the multiply reads the result, and its price does not depend on the
    /// order. So the elements keep their places here, which spares the host the work.
    fn transpose_blocks(&mut self, pairs: &[(Tensor, Tensor)]) -> Result<()> {
        if pairs.is_empty() {
            return Ok(());
        }
        let transpose = |graph: &mut Self, at: usize| {
            let (result, source) = &pairs[at];
            graph.evaluate_as(result, source.into(), Work::Transpose(source.ty))
        };
        self.op("transpose", |graph| graph.merged(pairs.len(), transpose))
    }

    /// An `auto` operand is made for the plan, so on the chip it has k innermost, however it is stored here.
    fn is_read_in_place(&mut self, operand: &Tensor, matrix: Matrix, plan: &MatMulPlan) -> bool {
        let stored = plan.stored(matrix, operand.storage_order(), plan.extents);
        let (was_auto, layout) =
            (self.known_layout(operand.var).is_none(), self.stored_layout(stored.clone()));
        if !self.takes_layout(operand, stored) {
            return false;
        } else if was_auto {
            self.layouts.made_for_operands.insert(layout.clone());
        }
        self.layouts.made_for_operands.contains(&layout) || has_k_innermost(operand, matrix)
    }

    /// PopLibs deals out the blocks to transpose from a dithered tile, so they are exchanged both before and after.
    fn transposing_buffers(&mut self, operand: &Tensor, stored: &StoredMatrix) -> [Tensor; 2] {
        let (tiles, shape) = (self.target.tiles(), stored.shape());
        let layout = Arc::new(self.stored_layout(stored.clone()).rotated(tiles / 2, tiles));
        ["spread", "transposed"].map(|role| {
            self.temporary_in(Label::after(operand, role), operand.ty, &shape, &stored.order, layout.clone())
        })
    }

    pub(super) fn stored_layout(&self, stored: StoredMatrix) -> Arc<Layout> {
        self.cache.of_target(&self.target).matrix_layout(stored)
    }

    pub(in crate::ops) fn stored_temporary(
        &mut self,
        label: Label,
        ty: ElementType,
        stored: StoredMatrix,
    ) -> Tensor {
        let (shape, order) = (stored.shape(), stored.order.clone());
        self.temporary_in(label, ty, &shape, &order, self.stored_layout(stored))
    }

    /// Whether the matrix has the layout that suits the plan, as it comes to have if it was `auto`.
    pub(in crate::ops) fn takes_layout(&mut self, matrix: &Tensor, stored: StoredMatrix) -> bool {
        if !matrix.permute(&stored.order).is_variable() {
            self.fix_layout(matrix.var);
            return false;
        }
        let layout = self.stored_layout(stored);
        self.prefer(matrix.var, layout.clone()) == layout
    }
}

fn has_k_innermost(operand: &Tensor, matrix: Matrix) -> bool {
    operand.is_innermost(if matrix == Matrix::Left { 2 } else { 1 })
}
