//! The ops. Each is a primitive, or else one that the vendor's library runs as a whole, which decides its cycles.

use super::term::{Term, ValueId};
use super::window::{Convolution, Pooling};

/// An op has one result, unless it says otherwise. A gradient's first input is that of the forward op's result.
#[derive(Clone, Debug, PartialEq)]
pub enum Op {
    Reshape(Vec<usize>),
    Permute(Vec<usize>),
    /// A span for each axis.
    Slice(Vec<Span>),
    Broadcast(Vec<usize>),
    /// The opposite of a slice: a tensor of this shape, which has the input in these spans and `value` elsewhere.
    Embed {
        shape: Vec<usize>,
        spans: Vec<Span>,
        value: f64,
    },
    Concat {
        axis: usize,
    },
    Map(Term<usize>),
    /// The axes stay, with extent 1.
    Reduce {
        kind: Reduction,
        axes: Vec<usize>,
    },
    /// The first position of the greatest or the least element. The axis stays, with extent 1.
    ArgBest {
        axis: usize,
        least: bool,
    },
    CumSum {
        axis: usize,
        reverse: bool,
    },
    /// Of a table and indices, none of which is negative.
    Gather {
        axis: usize,
    },
    /// Of a gradient and the indices. The table has this many rows along the axis.
    GatherGrad {
        axis: usize,
        rows: usize,
    },
    /// Both operands are matrices, and their leading axes broadcast.
    MatMul,
    /// Of an input and weights.
    Conv(Convolution),
    /// Of an input and weights, to a result of this shape. It is also the gradient of a convolution's input.
    ConvTranspose(Convolution, Vec<usize>),
    /// Of a gradient and the input, for weights of this shape.
    ConvWeightsGrad(Convolution, Vec<usize>),
    MaxPool(Pooling),
    /// Of a gradient and the input.
    MaxPoolGrad(Pooling),
    AveragePool(Pooling),
    /// For an input of this shape.
    AveragePoolGrad(Pooling, Vec<usize>),
    Softmax {
        axis: usize,
        log: bool,
    },
    /// Of a gradient and the result, or for the logarithm the input.
    SoftmaxGrad {
        axis: usize,
        log: bool,
    },
    Activation(Activation),
    /// Of a gradient and the [input or the result](Activation::keeps_input).
    ActivationGrad(Activation),
    /// Of the input, then those of a scale, a bias, a running mean and a running variance that it has. The results
    /// are the normalised input, the mean unless it is an RMS norm, and 1 / sqrt(variance + eps).
    Norm(Norm),
    /// Of a gradient, the input, any scale, and the norm's other results. The results are the gradients of the
    /// input, and of the scale and the bias that it has.
    NormGrad(Norm),
    /// Of the input and a key, which decides the mask. It is its own gradient.
    Dropout {
        p: f64,
    },
    /// Of log-probabilities, whose classes are on axis 1, and labels.
    Nll(Nll),
    /// Of a gradient, the labels and the log-probabilities, whose values it does not read.
    NllGrad(Nll),
    /// Gives its inputs to this stored tensor. It has no result.
    HandOver(HandOver, ValueId),
}

/// What a run leaves to a stored tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HandOver {
    /// A part of a weight's gradient. There is one for each reader of the weight.
    Gradient,
    /// The same for a gather along this axis, as the gradient of its result and its indices.
    Rows { axis: usize },
    /// A batch norm's new running statistic.
    Statistic,
}

/// `len` positions along an axis, from `start` on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub start: usize,
    pub len: usize,
    pub step: isize,
}

impl Span {
    pub fn run(start: usize, len: usize) -> Self {
        Self { start, len, step: 1 }
    }

    pub fn position(self, number: usize) -> usize {
        self.start.wrapping_add_signed(number as isize * self.step)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reduction {
    Sum,
    Mean,
    Max,
    Min,
    Product,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activation {
    Relu,
    Sigmoid,
    Tanh,
    Gelu,
    GeluTanh,
}

impl Activation {
    /// Whether its gradient is computed from its input. The others' are from their result.
    pub fn keeps_input(self) -> bool {
        matches!(self, Self::Gelu | Self::GeluTanh)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Norm {
    pub kind: NormKind,
    pub eps: f64,
    pub has_scale: bool,
    pub has_bias: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NormKind {
    /// Over the axes from this one on.
    Layer(usize),
    /// The same, without subtracting the mean.
    Rms(usize),
    /// Over each of this many groups of a sample's channels.
    Group(usize),
    /// Over each channel of the whole batch.
    Batch,
    /// A batch norm outside training, which is given its statistics.
    Running,
}

impl Norm {
    /// The shapes of the statistics, and of the scale and the bias.
    pub fn shapes(&self, x: &[usize]) -> (Vec<usize>, Vec<usize>) {
        match self.kind {
            NormKind::Layer(axis) | NormKind::Rms(axis) => (x[..axis].to_vec(), x[axis..].to_vec()),
            NormKind::Group(groups) => (vec![x[0], groups], vec![x[1]]),
            NormKind::Batch | NormKind::Running => (vec![x[1]], vec![x[1]]),
        }
    }

    pub fn has_mean(&self) -> bool {
        !matches!(self.kind, NormKind::Rms(_))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Nll {
    pub reduction: LossReduction,
    /// The label that stands for no label.
    pub ignored: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LossReduction {
    None,
    Sum,
    Mean,
}

impl Op {
    /// Whether its result is its input's own elements, so that it costs nothing.
    pub fn is_view(&self) -> bool {
        matches!(self, Self::Reshape(_) | Self::Permute(_) | Self::Slice(_) | Self::Broadcast(_))
    }

    pub fn is_hand_over(&self) -> bool {
        matches!(self, Self::HandOver(..))
    }
}
