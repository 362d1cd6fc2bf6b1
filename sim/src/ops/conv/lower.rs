//! Plans one convolution, and brings its operands to where the plan wants them. The rest is a matmul's steps.

use backend::error::Result;
use backend::planner::MatMulPlan;
use backend::program::{K, Matrix, TensorCopy};
use backend::tensor::Tensor;
use vertices::cost::Work;
use vertices::sliding::ConvAxis;

use super::expand::stepped;
use super::roles::{Convolving, Source};
use crate::graph::{Graph, Label, Mapping};
use crate::ops::matmul::PlanOptions;

/// Poplin copies an operand to the plan's layout before it broadcasts a block to more tiles than this.
const MOST_DIRECT_SHARERS: u64 = 7;

impl Graph {
    pub(super) fn convolve(&mut self, convolving: Convolving, options: PlanOptions) -> Result<()> {
        let Convolving { input, kernel, result, axes } = &convolving;
        if [&input.view, &kernel.view, result].iter().any(|tensor| tensor.elements() == 0) {
            return self.set(result, 0, Work::Fill(result.ty));
        } else if axes.iter().any(|axis| only_spreads(*axis)) {
            return self.dilate_afterwards(convolving, options);
        }
        let planned = |form: Convolving| {
            let (form, axes) = form.flattened();
            let tensors = [&form.result, &form.input.view, &form.kernel.view];
            (self.plan_product(tensors, Some((axes, form.pass())), options), form)
        };
        let rank =
            |(plan, _): &(MatMulPlan, Convolving)| (plan.budget, plan.cycles.saturating_add(plan.surcharge));
        let swapped = convolving.has_larger_kernel().then(|| planned(convolving.swapped()));
        let as_given = planned(convolving);
        let (plan, Convolving { input, kernel, result, .. }) =
            swapped.filter(|swapped| rank(swapped) < rank(&as_given)).unwrap_or(as_given);
        self.warn_if_over_budget(&result, &plan, options);

        let (mut copies, description) = (Vec::new(), plan.describe([input.name, kernel.name]));
        let input = self.lay_out(Matrix::Left, &input, &plan, &mut copies)?;
        let kernel = self.lay_out(Matrix::Right, &kernel, &plan, &mut copies)?;
        self.copy_as("rearrange", copies)?;
        self.lower_product([&result, &input, &kernel], &plan, description, result.storage_order())
    }

    /// The operand as the tiles will fetch it. Adds to `copies` if it must be rearranged.
    fn lay_out(
        &mut self,
        matrix: Matrix,
        source: &Source,
        plan: &MatMulPlan,
        copies: &mut Vec<TensorCopy>,
    ) -> Result<Tensor> {
        let mut stored = plan.stored(matrix, source.view.storage_order(), plan.extents);
        let is_laid_out = self.takes_layout(&source.view, stored.clone().unexpanded());
        if source.is_transposed {
            stored.order = channels_last(matrix);
        }
        if let Some(spatial) =
            plan.split.spatial.filter(|spatial| matrix == Matrix::Left && spatial.expanded.contains(&true))
        {
            return self.expand(source, &spatial, stored);
        }
        let operand = source.as_read();
        let is_sliced = plan.serial_axis().is_some_and(|axis| axis != matrix.shared_axis());
        let has_few_sharers = plan.split.tiles()[matrix.shared_axis()] <= MOST_DIRECT_SHARERS;
        if !source.is_transposed && (is_laid_out || has_few_sharers && !is_sliced) {
            return Ok(operand);
        }
        let copy = self.stored_temporary(Label::after(&operand, "rearranged"), operand.ty, stored);
        copies.push(TensorCopy::regrouping(copy.clone(), operand));
        Ok(copy)
    }

    /// Where a kernel of 1 meets a dilated input, it convolves the inputs alone, and puts the zeros into the result.
    fn dilate_afterwards(&mut self, mut convolving: Convolving, options: PlanOptions) -> Result<()> {
        let whole = convolving.result.clone();
        let mut written = whole.clone();
        for (number, axis) in (3..).zip(&mut convolving.axes).filter(|(_, axis)| only_spreads(**axis)) {
            let Some(met) = axis.meetings(0, &(0..axis.output)) else {
                return self.set(&whole, 0, Work::Fill(whole.ty));
            };
            convolving.input.view =
                stepped(&convolving.input.view, number, met.input, met.input_step, met.count);
            written = stepped(&written, number, met.output, met.output_step, met.count);
            *axis = ConvAxis::pointwise(met.count);
        }
        // It is stored in the order of the whole, so that the copy transposes nothing.
        let compact =
            self.temporary(Label::after(&whole, "compact"), whole.ty, written.shape(), Mapping::Auto)?;
        let compact = compact.stored_in(&whole.storage_order());
        self.convolve(Convolving { result: compact.clone(), ..convolving }, options)?;
        self.op("zero", |graph| graph.set(&whole, 0, Work::Fill(whole.ty)))?;
        // Poplin's result has its channels innermost, so it never moves one element at a time.
        self.copy_as("dilate", vec![TensorCopy::regrouping(written, compact)])
    }
}

fn only_spreads(axis: ConvAxis) -> bool {
    axis.kernel == 1 && axis.input_dilation > 1
}

/// The order of the axes that the vertices read, in which the input channels lie side by side.
fn channels_last(matrix: Matrix) -> Vec<usize> {
    let rank = if matrix == Matrix::Left { 9 } else { 6 };
    let mut order: Vec<usize> = (0..rank).collect();
    order.sort_by_key(|&own| matrix.axes().get(own) == Some(&K));
    order
}
