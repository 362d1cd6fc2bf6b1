//! Expands a convolution's input along some axes: it is written out again for each element of the kernel.

use backend::error::Result;
use backend::planner::StoredMatrix;
use backend::program::{ProgramNode, Spatial, TensorCopy};
use backend::tensor::Tensor;
use vertices::cost::Work;
use vertices::sliding::{ConvAxis, Meetings};

use super::roles::Source;
use crate::graph::{Graph, Label};

/// The first of the input's three axes for the kernel, and of its three for the field.
const KERNEL: usize = 3;
const FIELD: usize = 6;

impl Graph {
    /// The expanded input, in the layout that the plan prefers.
    pub(super) fn expand(
        &mut self,
        source: &Source,
        spatial: &Spatial,
        stored: StoredMatrix,
    ) -> Result<Tensor> {
        let input = &source.as_read();
        let expanded = self.stored_temporary(Label::after(input, "expanded"), input.ty, stored);
        let axes = || (0..3).filter(|&axis| spatial.expanded[axis]).map(|axis| (axis, spatial.axes[axis]));
        // Poplin first regroups the input by its channels, so it never moves one element at a time.
        let mut copies = vec![TensorCopy::regrouping(expanded.clone(), input.clone())];
        for (number, axis) in axes() {
            copies = copies.iter().flat_map(|copy| copies_along(copy, number, axis)).collect();
        }
        if axes().any(|(_, axis)| axis.has_zeros()) {
            self.op("zero", |graph| graph.set(&expanded, 0, Work::Fill(expanded.ty)))?;
        } else {
            self.block.nodes.push(ProgramNode::Define(expanded.var));
        }
        self.copy_as("expand", copies).map(|()| expanded)
    }
}

/// A copy for each element of the kernel along one axis, or for each output if those are fewer.
fn copies_along(whole: &TensorCopy, number: usize, axis: ConvAxis) -> impl Iterator<Item = TensorCopy> {
    let (axis, fixed, moving) = match axis.kernel <= axis.output {
        true => (axis, KERNEL + number, FIELD + number),
        false => (axis.weight_update(), FIELD + number, KERNEL + number),
    };
    (0..axis.kernel).filter_map(move |element| {
        let Meetings { count, output, output_step, input, input_step } =
            axis.meetings(element, &(0..axis.output))?;
        let dst = stepped(&whole.dst.narrow(fixed, element..element + 1), moving, output, output_step, count);
        let mut order: Vec<usize> = (0..FIELD + 3).collect();
        order.swap(FIELD + number, moving);
        let src = stepped(&whole.src, FIELD + number, input, input_step, count).permute(&order);
        Some(TensorCopy::regrouping(dst, src))
    })
}

/// `count` elements along an axis, from `first` and `step` apart.
pub(super) fn stepped(view: &Tensor, axis: usize, first: u64, step: u64, count: u64) -> Tensor {
    let mut top = view.narrow(axis, first..first + count).top().clone();
    top.strides[axis] *= if count > 1 { step as i64 } else { 1 };
    view.with_top(top)
}
