//! Finds the GELUs and the norms that an exporter has spelt out, and puts the library's op in their place.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use rustc_hash::FxHashMap;

use super::dead::drop_dead_nodes;
use crate::error::Result;
use crate::ir::Function::{self, Add, Divide, Multiply, Power, Reciprocal, Sqrt, Subtract};
use crate::ir::{Activation, Builder, DataType, Model, Norm, NormKind, Number, Op, Reduction, ValueId};

pub fn recognise(model: Model) -> Result<Model> {
    let (mut builder, nodes) = Builder::rebuilding(model);
    let mut replaced: FxHashMap<ValueId, ValueId> = FxHashMap::default();
    for mut node in nodes {
        node.inputs.iter_mut().for_each(|input| *input = *replaced.get(input).unwrap_or(input));
        let result = node.outputs[0];
        (builder.origin, builder.name) = (node.origin.clone(), builder.model.values[result].name.clone());
        builder.keep(node);
        if let Some((x, kind)) = as_gelu(&builder, result) {
            replaced.insert(result, builder.apply(Op::Activation(kind), &[x])?);
        } else if let Some(norm) = as_norm(&builder, result) {
            replaced.insert(result, norm.build(&mut builder)?);
        }
    }
    let mut model = builder.model;
    let results = model.outputs.iter_mut().map(|output| &mut output.1);
    results.for_each(|result| *result = *replaced.get(result).unwrap_or(result));
    drop_dead_nodes(&mut model);
    Ok(model)
}

/// Runs every GELU in its cheaper form.
pub fn use_tanh_gelu(model: &mut Model) {
    let exact = model.nodes.iter_mut().filter(|node| node.op == Op::Activation(Activation::Gelu));
    exact.for_each(|node| node.op = Op::Activation(Activation::GeluTanh));
}

/// The operands, if this function makes the value.
fn operands<const N: usize>(builder: &Builder, value: ValueId, function: Function) -> Option<[ValueId; N]> {
    builder.as_call(value).filter(|call| call.0 == function)?.1.try_into().ok()
}

/// A GELU is spelt in many ways, so a product is taken for one if it has a GELU's values.
fn as_gelu(builder: &Builder, result: ValueId) -> Option<(ValueId, Activation)> {
    const PROBES: [f64; 7] = [-4.0, -2.5, -1.0, -0.25, 0.5, 2.0, 9.0];
    const DEEPEST: usize = 10;
    let tensor_type = builder.type_of(result);
    let tolerance = if matches!(tensor_type.ty, DataType::F16 | DataType::Bf16) { 3e-3 } else { 1e-5 };
    let factors: [ValueId; 2] = operands(builder, result, Multiply)?;
    let inner = factors.into_iter().flat_map(|factor| operands::<2>(builder, factor, Multiply)).flatten();
    factors.into_iter().chain(inner).filter(|&x| builder.type_of(x) == tensor_type).find_map(|x| {
        let mut kind = None;
        let agrees = PROBES.into_iter().all(|probe| {
            let value = evaluate(builder, result, (x, probe), DEEPEST, &mut kind);
            value.zip(kind).is_some_and(|(value, kind)| (value - gelu(kind, probe)).abs() <= tolerance)
        });
        kind.filter(|_| agrees).map(|kind| (x, kind))
    })
}

fn gelu(kind: Activation, x: f64) -> f64 {
    let odd = match kind {
        Activation::Gelu => libm::erf(x * FRAC_1_SQRT_2),
        _ => libm::tanh(FRAC_2_SQRT_PI * FRAC_1_SQRT_2 * (x + 0.044715 * x.powi(3))),
    };
    0.5 * x * (1.0 + odd)
}

/// A value that follows from `x` and single numbers alone. `kind` becomes the GELU that its functions suggest.
fn evaluate(
    builder: &Builder,
    value: ValueId,
    x: (ValueId, f64),
    depth: usize,
    kind: &mut Option<Activation>,
) -> Option<f64> {
    if value == x.0 {
        return Some(x.1);
    } else if let Some(number) = builder.model.scalar(value) {
        return Some(number.to_f64());
    }
    let (node, depth) = (builder.producer(value)?, depth.checked_sub(1)?);
    if node.op == Op::Activation(Activation::Tanh) {
        *kind = Some(Activation::GeluTanh);
        return evaluate(builder, node.inputs[0], x, depth, kind).map(libm::tanh);
    }
    let (Op::Map(term), (function, _)) = (&node.op, builder.as_call(value)?) else { return None };
    match function {
        Function::Erf => *kind = Some(Activation::Gelu),
        Add | Multiply | Divide | Power => {}
        _ => return None,
    }
    let inputs: Vec<f64> =
        node.inputs.iter().map(|&input| evaluate(builder, input, x, depth, kind)).collect::<Option<_>>()?;
    term.evaluate(&|position| Number::Float(inputs[position])).map(Number::to_f64)
}

/// `x / sqrt(mean(x²) + eps)` over some axes, perhaps once the mean is subtracted from `x`.
struct SpeltNorm {
    x: ValueId,
    axes: Vec<usize>,
    eps: f64,
    is_centred: bool,
}

impl SpeltNorm {
    /// The library's norm covers the last axes, so the others are moved in front of those.
    fn build(self, builder: &mut Builder) -> Result<ValueId> {
        let mut order = Vec::from_iter((0..builder.rank(self.x)).filter(|axis| !self.axes.contains(axis)));
        let kind = if self.is_centred { NormKind::Layer(order.len()) } else { NormKind::Rms(order.len()) };
        order.extend(self.axes);
        let x = builder.permute(self.x, &order)?;
        let normalised =
            builder.apply(Op::Norm(Norm { kind, eps: self.eps, has_scale: false, has_bias: false }), &[x])?;
        builder.unpermute(normalised, &order)
    }
}

fn as_norm(builder: &Builder, result: ValueId) -> Option<SpeltNorm> {
    let scalar = |value: ValueId| builder.model.scalar(value).map(Number::to_f64);
    let (numerator, shifted_variance) = match builder.as_call(result)? {
        (Divide, pair) => (pair[0], operands::<1>(builder, pair[1], Sqrt)?[0]),
        (Multiply, pair) => {
            either_way(pair[0], pair[1], |x, factor| Some((x, under_inverse_root(builder, factor)?)))?
        }
        _ => return None,
    };
    let [a, b] = operands(builder, shifted_variance, Add)?;
    let (variance, eps) =
        either_way(a, b, |variance, eps| Some((variance, scalar(eps).filter(|&eps| eps >= 0.0)?)))?;
    let (squares, axes) = as_mean(builder, variance)?;
    let squared = match builder.as_call(squares)? {
        (Power, pair) if scalar(pair[1]) == Some(2.0) => pair[0],
        (Multiply, pair) if pair[0] == pair[1] => pair[0],
        _ => return None,
    };
    // Exporters may subtract the same mean twice.
    let centred = |value: ValueId| {
        let [x, mean] = operands(builder, value, Subtract)?;
        (as_mean(builder, mean)? == (x, axes)).then_some(x)
    };
    let uncentred = centred(numerator).filter(|&x| centred(squared) == Some(x));
    let is_whole =
        builder.type_of(result) == builder.type_of(numerator) && builder.type_of(result).elements() > 0;
    let x = uncentred.or((numerator == squared).then_some(numerator)).filter(|_| is_whole)?;
    Some(SpeltNorm { x, axes: axes.to_vec(), eps, is_centred: uncentred.is_some() })
}

fn either_way<T>(a: ValueId, b: ValueId, test: impl Fn(ValueId, ValueId) -> Option<T>) -> Option<T> {
    test(a, b).or_else(|| test(b, a))
}

/// `v`, if the value is `1 / sqrt(v)`.
fn under_inverse_root(builder: &Builder, value: ValueId) -> Option<ValueId> {
    let is = |value: ValueId, number: f64| builder.model.scalar(value) == Some(Number::Float(number));
    let root = match builder.as_call(value)? {
        (Power, pair) if is(pair[1], -0.5) => return Some(pair[0]),
        (Reciprocal, only) => only[0],
        (Divide, pair) if is(pair[0], 1.0) => pair[1],
        _ => return None,
    };
    operands::<1>(builder, root, Sqrt).map(|[inner]| inner)
}

fn as_mean(builder: &Builder, value: ValueId) -> Option<(ValueId, &[usize])> {
    let node = builder.producer(value)?;
    if let Op::Reduce { kind: Reduction::Mean, axes } = &node.op {
        Some((node.inputs[0], axes))
    } else {
        None
    }
}
