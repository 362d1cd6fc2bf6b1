//! One convolution's tensors in the roles of input, kernel and result, and the views that change its form.

use backend::planner::Pass;
use backend::tensor::Tensor;
use vertices::sliding::ConvAxis;

/// One convolution. After their first three axes, its tensors have one for each of `axes`.
#[derive(Clone)]
pub(super) struct Convolving {
    /// `[groups, batch, input channels, ...]`.
    pub input: Source,
    /// `[groups, input channels, output channels, ...]`.
    pub kernel: Source,
    /// `[groups, batch, output channels, ...]`.
    pub result: Tensor,
    pub axes: Vec<ConvAxis>,
}

/// An operand, and what must be done to it on its way to the tiles.
#[derive(Clone)]
pub(super) struct Source {
    /// The op's field.
    pub name: &'static str,
    pub view: Tensor,
    /// Whether it was laid out with other channels innermost than those that are summed here.
    pub is_transposed: bool,
    /// Whether its spatial axes are read backwards. Only a transposed one's are.
    pub is_flipped: bool,
}

impl Source {
    pub fn new(name: &'static str, view: Tensor) -> Self {
        Self { name, view, is_transposed: false, is_flipped: false }
    }

    pub fn transposed(self) -> Self {
        Self { is_transposed: true, ..self }
    }

    pub fn flipped(self) -> Self {
        Self { is_flipped: !self.is_flipped, ..self.transposed() }
    }

    /// The view as the convolution reads it.
    pub fn as_read(&self) -> Tensor {
        let mut top = self.view.top().clone();
        for (&extent, stride) in top.shape.iter().zip(&mut top.strides).skip(3).filter(|_| self.is_flipped) {
            top.offset += (extent as i64 - 1) * *stride;
            *stride *= -1;
        }
        self.view.with_top(top)
    }
}

impl Convolving {
    pub fn pass(&self) -> Pass {
        if self.input.is_transposed { Pass::Transposed } else { Pass::Activations }
    }

    /// The same sums with the operands in each other's roles. That is less work if the kernel is the larger.
    pub fn swapped(&self) -> Self {
        let turned =
            |view: &Tensor| view.permute(&Vec::from_iter([0, 2, 1].into_iter().chain(3..view.shape().len())));
        let [input, kernel] = [&self.kernel, &self.input]
            .map(|source| Source { view: turned(&source.view), ..source.clone() }.flipped());
        Self {
            input,
            kernel,
            result: turned(&self.result),
            axes: self.axes.iter().map(|axis| axis.swapped()).collect(),
        }
    }

    pub fn has_larger_kernel(&self) -> bool {
        let volume = |extent: fn(&ConvAxis) -> u64| self.axes.iter().map(extent).product::<u64>();
        volume(|axis| axis.kernel) > volume(|axis| axis.input)
    }

    /// The form that the planner takes. It has three spatial axes, and the input has three more for the kernel.
    pub fn flattened(mut self) -> (Self, [ConvAxis; 3]) {
        let axes = merged(&self.axes);
        let reshape = |view: &mut Tensor, ones: &[usize], extent: fn(ConvAxis) -> u64| {
            *view = view
                .with_shape(&[&view.shape()[..3], ones, &axes.map(|axis| extent(axis) as usize)].concat());
        };
        reshape(&mut self.input.view, &[1; 3], |axis| axis.input);
        reshape(&mut self.kernel.view, &[], |axis| axis.kernel);
        reshape(&mut self.result, &[], |axis| axis.output);
        (Self { axes: axes.into(), ..self }, axes)
    }
}

/// Three axes, in which neighbours that need no window are merged into one that can be split more evenly.
fn merged(axes: &[ConvAxis]) -> [ConvAxis; 3] {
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
