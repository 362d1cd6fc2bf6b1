//! Plans one convolution, and brings its operands to where the plan wants them. The rest is a matmul's steps.

use backend::error::Result;
use backend::planner::{MatMulPlan, Pass};
use backend::program::{K, Matrix, TensorCopy};
use backend::tensor::Tensor;
use vertices::cost::Work;
use vertices::sliding::ConvAxis;

use super::expand::stepped;
use crate::graph::{Graph, Label, Mapping};
use crate::ops::matmul::PlanOptions;

/// Poplin copies an operand to the plan's layout before it broadcasts a block to more tiles than this.
const MOST_DIRECT_SHARERS: u64 = 7;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Direction {
    Forward,
    /// The kernel is flipped, and has its channels transposed.
    Backward,
    /// Both operands are transposed.
    WeightUpdate,
}

/// One convolution. After their first three axes, its tensors have one for each of `axes`.
pub(super) struct Convolving {
    /// `[groups, batch, input channels, ...]`.
    pub input: Tensor,
    /// `[groups, input channels, output channels, ...]`.
    pub kernel: Tensor,
    /// `[groups, batch, output channels, ...]`.
    pub result: Tensor,
    pub axes: Vec<ConvAxis>,
    pub direction: Direction,
    /// The op's fields for the input and the kernel.
    pub names: [&'static str; 2],
}

impl Graph {
    pub(super) fn convolve(&mut self, convolving: Convolving, options: PlanOptions) -> Result<()> {
        let Convolving { input, kernel, result, axes, direction, names } = &convolving;
        if [input, kernel, result].iter().any(|tensor| tensor.elements() == 0) {
            return self.set(result, 0, Work::Fill(result.ty));
        } else if axes.iter().any(|axis| only_spreads(*axis)) {
            return self.dilate_afterwards(convolving, options);
        }
        let axes = flattened(axes);
        let shaped = |tensor: &Tensor, ones: &[usize], extent: fn(ConvAxis) -> u64| {
            tensor.with_shape(&[&tensor.shape()[..3], ones, &axes.map(|axis| extent(axis) as usize)].concat())
        };
        let input = shaped(input, &[1; 3], |axis| axis.input);
        let (kernel, result) =
            (shaped(kernel, &[], |axis| axis.kernel), shaped(result, &[], |axis| axis.output));
        let pass = if *direction == Direction::WeightUpdate { Pass::WeightUpdate } else { Pass::Activations };
        let plan = self.plan_product([&result, &input, &kernel], Some((axes, pass)), options);

        let mut copies = Vec::new();
        let input = self.lay_out(Matrix::Left, &input, *direction, &plan, &mut copies)?;
        let kernel = self.lay_out(Matrix::Right, &kernel, *direction, &plan, &mut copies)?;
        self.rearrange(copies)?;
        self.lower_product([&result, &input, &kernel], &plan, plan.describe(*names), result.storage_order())
    }

    /// The operand as the tiles will fetch it. Adds to `copies` if it must be rearranged.
    fn lay_out(
        &mut self,
        matrix: Matrix,
        operand: &Tensor,
        direction: Direction,
        plan: &MatMulPlan,
        copies: &mut Vec<TensorCopy>,
    ) -> Result<Tensor> {
        let mut stored = plan.stored(matrix, operand.storage_order(), plan.extents);
        let is_laid_out = self.takes_layout(operand, stored.clone().unexpanded());
        let flips = direction == Direction::Backward && matrix == Matrix::Right;
        let transposes = flips || direction == Direction::WeightUpdate;
        if transposes {
            stored.order = channels_last(matrix);
        }
        if let Some(spatial) =
            plan.split.spatial.filter(|spatial| matrix == Matrix::Left && spatial.expanded.contains(&true))
        {
            return self.expand(operand, &spatial, stored);
        }
        let is_sliced = plan.serial_axis().is_some_and(|axis| axis != matrix.shared_axis());
        let has_few_sharers = plan.split.tiles()[matrix.shared_axis()] <= MOST_DIRECT_SHARERS;
        if !transposes && (is_laid_out || has_few_sharers && !is_sliced) {
            return Ok(operand.clone());
        }
        let copy = self.stored_temporary(Label::after(operand, "rearranged"), operand.ty, stored);
        let source = if flips { (3..6).fold(operand.clone(), flipped) } else { operand.clone() };
        copies.push(TensorCopy::regrouping(copy.clone(), source));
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
            convolving.input = convolving.input.narrow(number, met.input..met.input + met.count);
            written = stepped(&written, number, met.output, met.output_step, met.count);
            *axis = ConvAxis::pointwise(met.count);
        }
        // It is stored in the order of the whole, so that the copy transposes nothing.
        let order = whole.storage_order();
        let shape = written.permute(&order).shape().to_vec();
        let compact = self.temporary(Label::after(&whole, "compact"), whole.ty, &shape, Mapping::Auto)?;
        let places: Vec<usize> =
            (0..order.len()).filter_map(|axis| order.iter().position(|&own| own == axis)).collect();
        let compact = compact.permute(&places);
        self.convolve(Convolving { result: compact.clone(), ..convolving }, options)?;
        self.op("zero", |graph| graph.set(&whole, 0, Work::Fill(whole.ty)))?;
        self.op("dilate", |graph| graph.emit_copy(&written, &compact))
    }
}

fn only_spreads(axis: ConvAxis) -> bool {
    axis.kernel == 1 && axis.input_dilation > 1
}

/// Three axes, in which neighbours that need no window are merged into one that can be split more evenly.
fn flattened(axes: &[ConvAxis]) -> [ConvAxis; 3] {
    // The kernel covers such an axis once, as in the weights' gradient of a pointwise convolution.
    let summed = |extent| ConvAxis::pointwise(extent).weight_update();
    let mut merged = vec![ConvAxis::pointwise(1); 3];
    for axis in axes.iter().map(|axis| axis.simplified()) {
        let last = merged.len() - 1;
        let fits =
            |form: &fn(u64) -> ConvAxis| [merged[last], axis].iter().all(|each| *each == form(each.input));
        match [ConvAxis::pointwise, summed].into_iter().find(fits) {
            Some(form) => merged[last] = form(merged[last].input * axis.input),
            None => merged.push(axis),
        }
    }
    std::array::from_fn(|axis| merged[merged.len() - 3 + axis])
}

/// The order of the axes that the vertices read, in which the input channels lie side by side.
fn channels_last(matrix: Matrix) -> Vec<usize> {
    let rank = if matrix == Matrix::Left { 9 } else { 6 };
    let mut order: Vec<usize> = (0..rank).collect();
    order.sort_by_key(|&own| matrix.axes().get(own) == Some(&K));
    order
}

fn flipped(view: Tensor, axis: usize) -> Tensor {
    let mut top = view.top().clone();
    top.offset += (top.shape[axis] as i64 - 1) * top.strides[axis];
    top.strides[axis] *= -1;
    view.with_top(top)
}
