//! How a convolution's kernel slides over its input: the one description that its values and its cost come from.

use std::ops::Range;

/// One spatial axis. Output `o` meets kernel element `k` at the place `o * stride + k * dilation - padding`,
/// and input `i` lies at the place `i * input_dilation`. Every other place holds zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ConvAxis {
    pub input: u64,
    pub kernel: u64,
    pub output: u64,
    pub stride: u64,
    pub dilation: u64,
    pub input_dilation: u64,
    /// The zeros before the first input. If it is negative, that many places are passed over.
    pub padding: i64,
}

/// The axes along which a kernel slides. Along the others, a tile's input has an element for each pair of an
/// output and a kernel element, so they only add to the rows and the depth of a matrix product.
pub type Windows = [Option<ConvAxis>; 3];

impl ConvAxis {
    /// An axis along which each output reads only the input at its own position.
    pub const fn pointwise(extent: u64) -> Self {
        Self {
            input: extent,
            kernel: 1,
            output: extent,
            stride: 1,
            dilation: 1,
            input_dilation: 1,
            padding: 0,
        }
    }

    pub fn is_pointwise(self) -> bool {
        self == Self::pointwise(self.input)
    }

    /// The axis of the input's gradient, which convolves the result's gradient with the flipped kernel.
    #[must_use]
    pub fn backward(self) -> Self {
        let Self { input, output, stride, input_dilation, .. } = self;
        let padding = ((self.kernel - 1) * self.dilation) as i64 - self.padding;
        Self { input: output, output: input, stride: input_dilation, input_dilation: stride, padding, ..self }
    }

    /// The axis of the weights' gradient, whose kernel is the result's gradient.
    #[must_use]
    pub fn weight_update(self) -> Self {
        let Self { kernel, output, stride, dilation, .. } = self;
        Self { kernel: output, output: kernel, stride: dilation, dilation: stride, ..self }
    }

    /// The axis that gives the same outputs when the input and the kernel change roles, and both are flipped.
    #[must_use]
    pub fn swapped(self) -> Self {
        let Self { input, kernel, dilation, input_dilation, .. } = self;
        let padding = self.padding + ((input - 1) * input_dilation) as i64 - ((kernel - 1) * dilation) as i64;
        Self {
            input: kernel,
            kernel: input,
            dilation: input_dilation,
            input_dilation: dilation,
            padding,
            ..self
        }
    }

    /// Of every so many outputs, one meets an input and the others meet the zeros of its dilation.
    pub fn sparseness(self) -> u64 {
        self.input_dilation / gcd(self.stride, self.input_dilation)
    }

    /// The same axis, with 1 for each step that is never taken.
    #[must_use]
    pub fn simplified(self) -> Self {
        let step = |step, extent| if extent > 1 { step } else { 1 };
        Self { stride: step(self.stride, self.output), dilation: step(self.dilation, self.kernel), ..self }
    }

    fn place(self, output: u64, kernel: u64) -> i64 {
        (output * self.stride + kernel * self.dilation) as i64 - self.padding
    }

    /// The first input at or after a place.
    fn input_from(self, place: i64) -> u64 {
        (place.max(0) as u64).div_ceil(self.input_dilation).min(self.input)
    }

    /// The input that an output multiplies by a kernel element, unless that is a zero.
    fn input_at(self, output: u64, kernel: u64) -> Option<u64> {
        let place = u64::try_from(self.place(output, kernel)).ok()?;
        let input = place / self.input_dilation;
        (place.is_multiple_of(self.input_dilation) && input < self.input).then_some(input)
    }

    /// The inputs from the first to the last that these outputs and kernel elements reach.
    pub fn covered(self, outputs: &Range<u64>, kernel: &Range<u64>) -> Range<u64> {
        let last = self.place(outputs.end - 1, kernel.end - 1);
        self.input_from(self.place(outputs.start, kernel.start))..self.input_from(last + 1)
    }

    /// The outputs that multiply a kernel element by an input, and not by a zero.
    pub fn meetings(self, kernel: u64, outputs: &Range<u64>) -> Option<Meetings> {
        let (stride, spacing, start) = (self.stride, self.input_dilation, self.place(0, kernel));
        let from = (start.min(0).unsigned_abs().div_ceil(stride)).max(outputs.start);
        let room = u64::try_from(((self.input - 1) * spacing) as i64 - start).ok()?;
        let end = (room / stride + 1).min(outputs.end);
        let (output, input) = (from..end.min(from + spacing))
            .find_map(|output| Some((output, self.input_at(output, kernel)?)))?;
        let (output_step, input_step) = (self.sparseness(), stride / gcd(stride, spacing));
        Some(Meetings { count: (end - output).div_ceil(output_step), output, output_step, input, input_step })
    }

    /// The places, zeros included, that so many outputs and kernel elements reach.
    pub fn reach(self, outputs: u64, kernel: u64) -> u64 {
        (outputs - 1) * self.stride + (kernel - 1) * self.dilation + 1
    }

    /// The most inputs that so many outputs and kernel elements cover.
    pub fn span(self, outputs: u64, kernel: u64) -> u64 {
        let reach = self.reach(outputs, kernel);
        self.input.min(if self.input_dilation == 1 { reach } else { reach.div_ceil(self.input_dilation) })
    }

    /// Whether some output meets a zero.
    pub fn has_zeros(self) -> bool {
        self.input_dilation > 1
            || self.padding > 0
            || self.place(self.output - 1, self.kernel - 1) >= self.input as i64
    }
}

/// `count` evenly spaced outputs, and the inputs that they read. Each is given by the first and the step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Meetings {
    pub count: u64,
    pub output: u64,
    pub output_step: u64,
    pub input: u64,
    pub input_step: u64,
}

fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}
