//! Turns the plan of a matmul or a convolution into steps.
//!
//! The operands are first [laid out](super::layouts) for the plan.
//! Each step in time is a whole multiply: it slices the operands, fills fresh partials, sums those over the tiles
//! that share k, and adds its result to the others or puts it in its place.

use std::ops::Range;
use std::sync::Arc;

use backend::error::Result;
use backend::planner::{MatMulPlan, reduction_stages};
use backend::program::{
    Action, Amp, K, KeptBlocks, Matrix, ProgramNode, Reduce, ReductionInputs, ReductionStage,
};
use backend::tensor::Tensor;
use isa::ElementType;
use vertices::cost::Work;
use vertices::formula::Reduction;

use super::layouts::{BY_COLUMNS, BY_ROWS};
use crate::graph::{Graph, Label, Scalar};

/// One matmul or convolution on its way into a graph.
struct Lowering<'a> {
    plan: &'a MatMulPlan,
    description: Arc<str>,
    /// The user's result, after which the temporaries are named.
    out: &'a Tensor,
    /// The order in which the result and the partials store their axes.
    order: Vec<usize>,
}

impl Graph {
    pub(super) fn lower_matmul(
        &mut self,
        out: &Tensor,
        a: &Tensor,
        b: &Tensor,
        plan: &MatMulPlan,
    ) -> Result<()> {
        let [a, b] = self.lay_out_operands(out, [a, b], plan)?;
        let order = if out.storage_order() == BY_COLUMNS { BY_COLUMNS } else { BY_ROWS };
        self.lower_product([out, &a, &b], plan, plan.describe(["a", "b"]), order.into())
    }

    /// The steps that follow the rearranging of the operands. The result is made with its axes in this `order`.
    pub(in crate::ops) fn lower_product(
        &mut self,
        [out, a, b]: [&Tensor; 3],
        plan: &MatMulPlan,
        description: String,
        order: Vec<usize>,
    ) -> Result<()> {
        let stored = plan.stored(Matrix::Product, out.storage_order(), plan.extents);
        let in_place = self.takes_layout(out, stored)
            && out.permute(&order).is_variable()
            && ![a.var, b.var].contains(&out.var);
        let lowering = Lowering { plan, description: description.into(), out, order };
        let result =
            if in_place { out.clone() } else { lowering.product(self, "result", out.ty, plan.extents) };
        match plan.serial_axis() {
            None => lowering.multiply(self, &result, [a.clone(), b.clone()], None)?,
            Some(K) => lowering.sum_over_steps(self, &result, [a, b])?,
            Some(_) => lowering.fill_in_steps(self, &result, [a, b])?,
        }
        if in_place { Ok(()) } else { self.op("copy", |graph| graph.emit_copy(out, &result)) }
    }
}

impl Lowering<'_> {
    /// Steps along k, whose results are added up in the type of the partials.
    fn sum_over_steps(&self, graph: &mut Graph, result: &Tensor, operands: [&Tensor; 2]) -> Result<()> {
        let (ty, extents) = (self.plan.vertex.partials, self.plan.extents);
        let sum = if result.ty == ty { result.clone() } else { self.product(graph, "sum", ty, extents) };
        self.each_step(graph, operands, |graph, slices, _, is_first| {
            let part = self.product(graph, "part", ty, extents);
            self.multiply(graph, &part, slices, None)?;
            graph.op("add", |graph| match is_first {
                true => graph.emit_copy(&sum, &part),
                false => graph.axpy(&sum, &part, &Scalar::Constant(1.0)),
            })
        })?;
        if result.ty == ty { Ok(()) } else { graph.op("cast", |graph| graph.evaluate(result, sum.into())) }
    }

    /// Steps along the weights' other axis, each of which makes a slice of the result.
    fn fill_in_steps(&self, graph: &mut Graph, result: &Tensor, operands: [&Tensor; 2]) -> Result<()> {
        let kept = self.plan.keeps_streamed.then(|| {
            let streamed = operands[usize::from(self.plan.split.swapped)];
            let layout = self.plan.kept_layout();
            let shape = [layout.elements() as usize];
            graph.temporary_in(Label::after(streamed, "kept"), streamed.ty, &shape, &[0], layout.into())
        });
        graph.block.nodes.push(ProgramNode::Define(result.var));
        self.each_step(graph, operands, |graph, slices, window, is_first| {
            let part = self.product(graph, "part", result.ty, extents_of(window));
            let kept = kept.clone().map(|blocks| KeptBlocks { blocks, is_filled: !is_first });
            self.multiply(graph, &part, slices, kept)?;
            let work = Work::DynamicSlice { ty: result.ty, slices: 1, update: true };
            graph.op("update", |graph| {
                graph.evaluate_as(&Matrix::Product.within(result, window), part.into(), work)
            })
        })
    }

    /// Calls `body` with each step's operands and window, and with whether it is the first.
    fn each_step(
        &self,
        graph: &mut Graph,
        [a, b]: [&Tensor; 2],
        body: impl Fn(&mut Graph, [Tensor; 2], &[Range<u64>; 4], bool) -> Result<()>,
    ) -> Result<()> {
        for (number, window) in self.plan.windows().enumerate() {
            let step = |graph: &mut Graph| {
                let slices = [
                    self.slice(graph, Matrix::Left, a, &window)?,
                    self.slice(graph, Matrix::Right, b, &window)?,
                ];
                body(graph, slices, &window, number == 0)
            };
            // Each step is the same loop body on the chip, so all of them share their names and their code.
            let nodes = graph
                .with_context(|context| context.unrolled = number > 0, |graph| graph.scope_body(step))?;
            graph.block.nodes.extend(nodes);
        }
        Ok(())
    }

    /// The loop's code has fixed addresses, so each tile copies its part of a slice to the same place.
    fn slice(
        &self,
        graph: &mut Graph,
        matrix: Matrix,
        whole: &Tensor,
        window: &[Range<u64>; 4],
    ) -> Result<Tensor> {
        let part = matrix.within(whole, window);
        if part.shape() == whole.shape() {
            return Ok(part);
        }
        let stored = self.plan.stored(matrix, whole.storage_order(), extents_of(window));
        let slice = graph.stored_temporary(Label::after(whole, "slice"), whole.ty, stored);
        let work = Work::DynamicSlice { ty: whole.ty, slices: 1, update: false };
        graph.op("slice", |graph| graph.evaluate_as(&slice, part.into(), work))?;
        Ok(slice)
    }

    /// `result` is a whole variable with the plan's layout.
    fn multiply(
        &self,
        graph: &mut Graph,
        result: &Tensor,
        [a, b]: [Tensor; 2],
        kept: Option<KeptBlocks>,
    ) -> Result<()> {
        let MatMulPlan { split, vertex, .. } = *self.plan;
        let mut amp =
            Amp { a, b, partials: result.clone(), kept, split, vertex, plan: self.description.clone() };
        if split.tiles()[K] == 1 && result.ty == vertex.partials {
            graph.emit(Action::Amp(Box::new(amp)));
            return Ok(());
        }
        let extents = amp.extents();
        let depth = split.depth(extents);
        let mut partials = self.partials(graph, extents, depth);
        amp.partials = partials.clone();
        graph.emit(Action::Amp(Box::new(amp)));
        if depth == 1 {
            return graph
                .op("cast", |graph| graph.evaluate(result, partials.with_shape(result.shape()).into()));
        }
        for left in reduction_stages(depth) {
            let dst = if left == 1 { result.clone() } else { self.partials(graph, extents, left) };
            let src = std::mem::replace(&mut partials, dst.clone());
            // The stage numbers the outputs in the order in which they are stored.
            let [dst, src] = [dst, src].map(|sums| sums.permute(&sums.storage_order()));
            let (layout, kept) = (graph.fix_layout(src.var), [&[1], &src.shape()[1..]].concat());
            let inputs = Arc::new(ReductionInputs { layers: src.layers.to_vec(), layout, kept });
            let stage = ReductionStage::OfMatMul;
            let reduce = Reduce { kind: Reduction::Sum, dst, src, inputs, stage, moves_only: false };
            graph.op("reduce", |graph| {
                graph.emit(Action::Reduce(vec![reduce]));
                Ok(())
            })?;
        }
        Ok(())
    }

    fn product(&self, graph: &mut Graph, role: &'static str, ty: ElementType, extents: [u64; 4]) -> Tensor {
        let stored = self.plan.stored(Matrix::Product, self.order.clone(), extents);
        graph.stored_temporary(Label::after(self.out, role), ty, stored)
    }

    fn partials(&self, graph: &mut Graph, extents: [u64; 4], depth: u64) -> Tensor {
        let stored = self.plan.partials(self.order.clone(), extents, depth);
        let (shape, layout) =
            ([&[depth as usize][..], &stored.shape()].concat(), graph.stored_layout(stored));
        let label = Label::after(self.out, "partials");
        let order: Vec<usize> = [0].into_iter().chain(self.order.iter().map(|axis| axis + 1)).collect();
        graph.temporary_in(label, self.plan.vertex.partials, &shape, &order, layout)
    }
}

fn extents_of(window: &[Range<u64>; 4]) -> [u64; 4] {
    window.each_ref().map(|range| range.end - range.start)
}
