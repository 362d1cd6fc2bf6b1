//! Lowers each node to the op that a program would use.

use backend::error::Result;
use backend::tensor::Tensor;
use isa::ElementType::{F16, F32};
use model::ir::{self, Op, ValueId};

use super::operands::sliced;
use super::sources::saturated;
use super::state::Lowering;
use crate::graph::{Graph, Mapping};
use crate::ops::{
    Accumulation, Activation, Convolution, Expr, LossReduction, MatMul, Norm, NormGradients, NormKind,
    NormTensors, PlanOptions, PoolWindow, Reduction,
};

impl Lowering<'_> {
    pub fn node(&mut self, graph: &mut Graph, position: usize) -> Result<()> {
        let (node, first_step) = (&self.model.nodes[position], graph.steps.len());
        let is_empty = node.outputs.first().is_some_and(|&result| self.model.type_of(result).elements() == 0);
        let lowered = match &node.op {
            _ if is_empty => (0..node.outputs.len())
                .try_for_each(|at| self.new_result(graph, position, at, Mapping::Linear).map(drop)),
            Op::Map(term) => self.map(graph, position, term),
            op => self.tensors_of(graph, &node.inputs).and_then(|inputs| match *op {
                Op::HandOver(kind, target) => self.hand_over(graph, kind, target, &inputs),
                Op::MatMul
                | Op::Conv(_)
                | Op::ConvTranspose(..)
                | Op::ConvWeightsGrad(..)
                | Op::Gather { .. } => self.planned(graph, position, &inputs),
                _ => {
                    inputs.iter().for_each(|input| self.spread_out(graph, input));
                    self.unplanned(graph, position, &inputs)
                }
            }),
        };
        self.steps_of[position] = first_step..graph.steps.len();
        lowered.map_err(|error| error.reworded(|why| format!("{}: {why}", node.origin)))
    }

    /// The ops whose planner lays out their result, and those of their operands that are still `auto`.
    fn planned(&mut self, graph: &mut Graph, position: usize, inputs: &[Tensor]) -> Result<()> {
        let (a, b) = (&inputs[0], &inputs[1]);
        let out = &match self.model.nodes[position].op {
            Op::Conv(_) | Op::ConvTranspose(..) => self.result_with_channels_last(graph, position)?,
            Op::MatMul => self.result_of_matmul(graph, position)?,
            _ => self.new_result(graph, position, 0, Mapping::Auto)?,
        };
        let plan = self.plan_options(graph, position);
        match &self.model.nodes[position].op {
            Op::Conv(window) => graph.conv(out, a, b, None, convolution(window, plan)),
            Op::ConvTranspose(window, _) => {
                graph.named("conv_transpose").conv_grad(a, b, out, convolution(window, plan))
            }
            Op::ConvWeightsGrad(window, _) => graph.conv_weights_grad(a, b, out, convolution(window, plan)),
            Op::Gather { axis } => graph.gather(out, a, b, *axis as isize),
            _ => graph.matmul(out, a, b, MatMul::with_plan(plan)),
        }
    }

    fn unplanned(&mut self, graph: &mut Graph, position: usize, inputs: &[Tensor]) -> Result<()> {
        let (op, x) = (&self.model.nodes[position].op, &inputs[0]);
        let anywhere = self.anywhere(graph, position, 0);
        let out = &match op {
            // In PopART these are views, so they transpose nothing.
            Op::Embed { .. } | Op::Concat { .. } => {
                self.result_in_order(graph, position, anywhere, &x.order_in_memory())?
            }
            Op::Reduce { axes, .. } => {
                self.new_result(graph, position, 0, with_first_inputs(x, axes).unwrap_or(anywhere))?
            }
            Op::ArgBest { axis, .. } => {
                self.new_result(graph, position, 0, with_first_inputs(x, &[*axis]).unwrap_or(anywhere))?
            }
            Op::NllGrad(_) => self.new_result(graph, position, 0, like(&inputs[2]).unwrap_or(anywhere))?,
            Op::GatherGrad { .. }
            | Op::MaxPool(_)
            | Op::MaxPoolGrad(_)
            | Op::AveragePool(_)
            | Op::AveragePoolGrad(..)
            | Op::Nll(_) => self.new_result(graph, position, 0, Mapping::Auto)?,
            _ => self.result_over(graph, position, 1)?,
        };
        match *op {
            Op::Embed { ref spans, value, .. } => embed(graph, out, x, spans, saturated(value, out.ty)),
            Op::Concat { axis } => graph.concat(out, &Vec::from_iter(inputs), axis as isize),
            Op::Reduce { kind, ref axes } => reduce(graph, out, x, kind, axes),
            Op::ArgBest { axis, least: false } => graph.argmax(out, x, Some(axis as isize)),
            Op::ArgBest { axis, least: true } => graph.argmin(out, x, Some(axis as isize)),
            Op::CumSum { axis, reverse } => graph.cumsum(x, Some(out), axis as isize, reverse),
            Op::GatherGrad { axis, .. } => graph.op("gather_grad", |graph| {
                graph.named("zero").fill(out, 0.0)?;
                graph.sparse_accumulate(Accumulation::Add, out, x, &inputs[1], axis as isize, 1.0)
            }),
            Op::MaxPool(ref window) => graph.max_pool(out, x, &pool_window(window)),
            Op::MaxPoolGrad(ref window) => graph.max_pool_grad(x, &inputs[1], out, &pool_window(window)),
            Op::AveragePool(ref window) => graph.avg_pool(out, x, &pool_window(window)),
            Op::AveragePoolGrad(ref window, _) => graph.avg_pool_grad(x, out, out, &pool_window(window)),
            Op::Softmax { axis, log: false } => graph.softmax(x, Some(out), axis as isize),
            Op::Softmax { axis, log: true } => graph.log_softmax(x, Some(out), axis as isize),
            Op::SoftmaxGrad { axis, log: false } => graph.softmax_grad(x, &inputs[1], out, axis as isize),
            Op::SoftmaxGrad { axis, log: true } => graph.log_softmax_grad(x, &inputs[1], out, axis as isize),
            Op::Activation(kind) => {
                graph.named(activation(kind).name()).activation(activation(kind), x, Some(out))
            }
            Op::ActivationGrad(kind) => {
                let kind = activation(kind);
                graph.named(&format!("{}_grad", kind.name())).activation_grad(kind, x, &inputs[1], out)
            }
            Op::Norm(norm) => self.norm(graph, position, norm, inputs, out),
            Op::NormGrad(norm) => self.norm_grad(graph, position, norm, inputs, out),
            Op::Dropout { p } => graph.dropout_with_key(x, out, p, &inputs[1]),
            Op::Nll(nll) => graph.nll_loss(out, x, &inputs[1], loss_reduction(nll), nll.ignored),
            Op::NllGrad(nll) => {
                graph.nll_loss_grad(x, out, &inputs[1], out, loss_reduction(nll), nll.ignored)
            }
            _ => unreachable!("views, maps and planned ops are lowered elsewhere"),
        }
    }

    /// The results after the first, each only if something reads it.
    fn further_results(&mut self, graph: &mut Graph, position: usize) -> Result<Vec<Option<Tensor>>> {
        let further = self.model.nodes[position].outputs.iter().enumerate().skip(1);
        let result = |(number, &value): (usize, &ValueId)| {
            self.last_reads[value]
                .map(|_| self.new_result(graph, position, number, self.anywhere(graph, position, number)))
                .transpose()
        };
        further.map(result).collect()
    }

    fn norm(
        &mut self,
        graph: &mut Graph,
        position: usize,
        norm: ir::Norm,
        inputs: &[Tensor],
        out: &Tensor,
    ) -> Result<()> {
        let (statistics, mut given) = (self.further_results(graph, position)?, inputs[1..].iter());
        let tensors = NormTensors {
            scale: norm.has_scale.then(|| given.next()).flatten(),
            bias: norm.has_bias.then(|| given.next()).flatten(),
            running_mean: given.next(),
            running_var: given.next(),
            mean: statistics[0].as_ref().filter(|_| norm.has_mean()),
            inv_std: statistics[statistics.len() - 1].as_ref(),
        };
        graph.norm(norm_options(norm), &inputs[0], out, tensors)
    }

    fn norm_grad(
        &mut self,
        graph: &mut Graph,
        position: usize,
        norm: ir::Norm,
        inputs: &[Tensor],
        out: &Tensor,
    ) -> Result<()> {
        let parameters = self.further_results(graph, position)?;
        let tensors = NormTensors {
            scale: norm.has_scale.then(|| &inputs[2]),
            mean: norm.has_mean().then(|| &inputs[inputs.len() - 2]),
            inv_std: inputs.last(),
            ..NormTensors::default()
        };
        let scale = parameters.first().filter(|_| norm.has_scale).and_then(Option::as_ref);
        let bias = parameters.last().filter(|_| norm.has_bias).and_then(Option::as_ref);
        graph.norm_grad(
            norm_options(norm),
            &inputs[0],
            &inputs[1],
            tensors,
            NormGradients { x: out, scale, bias },
        )
    }
}

fn like(tensor: &Tensor) -> Option<Mapping> {
    (!tensor.repeats()).then(|| Mapping::Like(tensor.clone()))
}

/// Each element of a reduction's result goes on the tile of its first input. A sum over the batch would crowd those.
fn with_first_inputs(x: &Tensor, axes: &[usize]) -> Option<Mapping> {
    let first = (x.elements() > 0 && !axes.contains(&0))
        .then(|| axes.iter().fold(x.clone(), |view, &axis| view.narrow(axis, 0..1)));
    like(&first?)
}

fn embed(graph: &mut Graph, out: &Tensor, x: &Tensor, spans: &[ir::Span], value: f64) -> Result<()> {
    if spans.iter().all(|span| span.step == 1) {
        let before = Vec::from_iter(spans.iter().map(|span| span.start));
        let after = spans.iter().zip(out.shape()).map(|(span, extent)| extent - span.start - span.len);
        return graph.pad(out, x, &before, &Vec::from_iter(after), value);
    }
    graph.op("pad", |graph| graph.fill(out, value).and_then(|()| graph.copy(&sliced(out, spans)?, x)))
}

fn reduce(graph: &mut Graph, out: &Tensor, x: &Tensor, kind: ir::Reduction, axes: &[usize]) -> Result<()> {
    let signed = Vec::from_iter(axes.iter().map(|&axis| axis as isize));
    let kind = match kind {
        ir::Reduction::Sum => Reduction::Sum,
        ir::Reduction::Max => Reduction::Max,
        ir::Reduction::Min => Reduction::Min,
        ir::Reduction::Product => Reduction::Product,
        ir::Reduction::Mean => {
            return graph.op("mean", |graph| {
                // The sum may overflow `f16` where the mean does not.
                let sums = if out.ty == F16 { graph.temporary_like("sums", F32, out)? } else { out.clone() };
                graph.reduce(&sums, x, Reduction::Sum, Some(&signed))?;
                graph.named("divide").map(out, Expr::from(&sums) / (x.elements() / out.elements()) as f64)
            });
        }
    };
    graph.named(kind.name()).reduce(out, x, kind, Some(&signed))
}

fn convolution(window: &ir::Convolution, plan: PlanOptions) -> Convolution {
    let ir::Convolution { stride, dilation, padding, groups } = window.clone();
    Convolution { stride, dilation, padding, groups, output_padding: Vec::new(), plan }
}

fn pool_window(window: &ir::Pooling) -> PoolWindow {
    PoolWindow::new(&window.kernel)
        .stride(&window.stride)
        .padding(&window.padding)
        .count_include_pad(window.counts_padding)
}

fn activation(kind: ir::Activation) -> Activation {
    match kind {
        ir::Activation::Relu => Activation::Relu,
        ir::Activation::Sigmoid => Activation::Sigmoid,
        ir::Activation::Tanh => Activation::Tanh,
        ir::Activation::Gelu => Activation::Gelu,
        ir::Activation::GeluTanh => Activation::GeluTanh,
    }
}

fn norm_options(norm: ir::Norm) -> Norm {
    let options = match norm.kind {
        ir::NormKind::Layer(axis) => Norm::new(NormKind::Layer).axis(axis as isize),
        ir::NormKind::Rms(axis) => Norm::new(NormKind::Rms).axis(axis as isize),
        ir::NormKind::Group(groups) => Norm::new(NormKind::Group).groups(groups),
        ir::NormKind::Batch => Norm::new(NormKind::Batch),
        ir::NormKind::Running => Norm::new(NormKind::Batch).training(false),
    };
    options.eps(norm.eps).with_exact_variance()
}

fn loss_reduction(nll: ir::Nll) -> LossReduction {
    match nll.reduction {
        ir::LossReduction::None => LossReduction::None,
        ir::LossReduction::Sum => LossReduction::Sum,
        ir::LossReduction::Mean => LossReduction::Mean,
    }
}
