//! Turns a matmul's plan into steps.
//!
//! The operands are first copied to the [layouts that the plan prefers](StoredMatrix), unless they have them.
//! Then each *slice* of the result is made in turn: a few AMP *passes* along k fill each tile's partials, and
//! those are summed over the tiles that share k, cast to the result's type and put in their place.

use std::ops::Range;
use std::sync::Arc;

use backend::error::Result;
use backend::geometry::Layout;
use backend::planner::{MatMulPlan, MatMulProblem, StoredMatrix, partials_layout};
use backend::program::{Action, Amp, K, Matrix, ProgramNode, Split, TensorCopy};
use backend::tensor::Tensor;
use isa::ElementType;

use crate::graph::{Graph, Label};

/// What all the slices of one matmul share.
struct SlicePlan {
    split: Split,
    partials: ElementType,
    /// Whether the slice is the whole result, and that has the layout which the plan prefers.
    in_place: bool,
    description: Arc<str>,
}

impl Graph {
    pub(super) fn lower_matmul(
        &mut self,
        out: &Tensor,
        a: &Tensor,
        b: &Tensor,
        problem: &MatMulProblem,
        plan: &MatMulPlan,
    ) -> Result<()> {
        let (extents, split) = (problem.extents, plan.split);
        let mut copies = Vec::new();
        let [a, b] = [(Matrix::Left, a), (Matrix::Right, b)].map(|(matrix, operand)| {
            let (order, layout) = self.preferred_layout(matrix, operand, extents, split);
            if self.takes_layout(operand, &order, &layout) && operand.var != out.var {
                return operand.clone();
            }
            let copy = self.temporary_in(
                Label::after(operand, "rearranged"),
                operand.ty,
                operand.shape(),
                &order,
                layout,
            );
            copies.push(TensorCopy::regrouping(copy.clone(), operand.clone()));
            copy
        });
        if !copies.is_empty() {
            self.op("rearrange", |graph| {
                graph.emit(Action::Copy(copies));
                Ok(())
            })?;
        }

        let (order, layout) = self.preferred_layout(Matrix::Product, out, extents, split);
        let is_sliced = plan.slices(problem) > 1;
        let in_place = self.takes_layout(out, &order, &layout) && !is_sliced && out.is_variable();
        if is_sliced && out.covers_variable() {
            self.block.nodes.push(ProgramNode::Define(out.var));
        }
        let shared = SlicePlan {
            split,
            partials: problem.partials,
            in_place,
            description: plan.describe(problem).into(),
        };
        for (number, window) in slices(problem, plan).enumerate() {
            let (out, a, b) = (
                Matrix::Product.within(out, &window),
                Matrix::Left.within(&a, &window),
                Matrix::Right.within(&b, &window),
            );
            // Each slice is the same loop body on the chip, so all of them share their names and their code.
            let steps = self.with_context(
                |context| context.unrolled = number > 0,
                |graph| graph.scope_body(|graph| graph.lower_slice(&out, &a, &b, &shared)),
            )?;
            self.block.nodes.extend(steps);
        }
        Ok(())
    }

    /// The order in which a view stores its axes, and the layout that suits the plan in that order.
    fn preferred_layout(
        &self,
        matrix: Matrix,
        view: &Tensor,
        extents: [u64; 4],
        split: Split,
    ) -> ([usize; 3], Arc<Layout>) {
        let order = view.storage_order();
        let order = std::array::from_fn(|depth| order[depth]);
        (
            order,
            self.cache.of_target(&self.target).matrix_layout(StoredMatrix { matrix, order, extents, split }),
        )
    }

    /// Whether the matrix has this layout, as it comes to have if it was `auto`.
    fn takes_layout(&mut self, matrix: &Tensor, order: &[usize], layout: &Arc<Layout>) -> bool {
        if !matrix.permute(order).is_variable() {
            self.fix_layout(matrix.var);
            return false;
        }
        self.prefer(matrix.var, layout.clone()) == *layout
    }

    fn lower_slice(&mut self, out: &Tensor, a: &Tensor, b: &Tensor, plan: &SlicePlan) -> Result<()> {
        let SlicePlan { split, in_place, .. } = *plan;
        let extents = [a.shape()[0], a.shape()[1], a.shape()[2], b.shape()[2]].map(|extent| extent as u64);
        let tiles_along_k = split.tiles()[K];
        let partials_are_results = tiles_along_k == 1 && out.ty == plan.partials;
        if partials_are_results && in_place {
            self.emit_passes(out, a, b, plan);
            return Ok(());
        }
        let shape = [&[tiles_along_k as usize], out.shape()].concat();
        let layout = partials_layout(extents, &split).into();
        let partials =
            self.temporary_in(Label::after(out, "partials"), plan.partials, &shape, &[0, 1, 2, 3], layout);
        self.emit_passes(&partials, a, b, plan);
        if partials_are_results {
            return self.op("copy", |graph| graph.emit_copy(out, &partials));
        }

        let result = if in_place {
            out.clone()
        } else {
            let stored = StoredMatrix { matrix: Matrix::Product, order: [0, 1, 2], extents, split };
            let layout = self.cache.of_target(&self.target).matrix_layout(stored);
            self.temporary_in(Label::after(out, "result"), out.ty, out.shape(), &stored.order, layout)
        };
        if tiles_along_k == 1 {
            self.op("cast", |graph| graph.evaluate(&result, partials.with_shape(out.shape()).into()))?;
        } else {
            self.op("reduce", |graph| {
                graph.sum_into(&result, &partials);
                Ok(())
            })?;
        }
        if in_place { Ok(()) } else { self.op("copy", |graph| graph.emit_copy(out, &result)) }
    }

    fn emit_passes(&mut self, partials: &Tensor, a: &Tensor, b: &Tensor, plan: &SlicePlan) {
        for pass in 0..plan.split.passes() {
            let (a, b, partials) = (a.clone(), b.clone(), partials.clone());
            let amp = Amp { a, b, partials, split: plan.split, pass, plan: plan.description.clone() };
            // The first pass sets the partials, and all the others are trips of one loop that adds to them.
            self.with_context(
                |context| context.unrolled |= pass > 1,
                |graph| graph.emit(Action::Amp(Box::new(amp))),
            );
        }
    }
}

/// The parts of the problem that are on the chip one after another.
fn slices(problem: &MatMulProblem, plan: &MatMulPlan) -> impl Iterator<Item = [Range<u64>; 4]> {
    let (extents, slice) = (problem.extents, plan.split.slice);
    let counts: [u64; 4] = std::array::from_fn(|axis| extents[axis].div_ceil(slice[axis]));
    (0..plan.slices(problem)).map(move |number| {
        std::array::from_fn(|axis| {
            let start = number / counts[axis + 1..].iter().product::<u64>() % counts[axis] * slice[axis];
            start..extents[axis].min(start + slice[axis])
        })
    })
}
