//! Arithmetic, comparisons and activations.

use super::table::OpTable;
use super::table::Translation::{Binary, Many, Map, One, Unary};
use crate::error::Result;
use crate::ir::Function::{self, Greater, Less, Maximum, Minimum, NotEqual};
use crate::ir::{Activation, DataType, Expression, Op, Source, TensorType, Term, ValueId};
use crate::onnx::context::{Context, required};
use crate::onnx::tensor::data_type;

pub(super) const OPS: OpTable = &[
    ("Abs", Unary(Function::Abs)),
    ("Ceil", Unary(Function::Ceil)),
    ("Cos", Unary(Function::Cos)),
    ("Erf", Unary(Function::Erf)),
    ("Exp", Unary(Function::Exp)),
    ("Floor", Unary(Function::Floor)),
    ("IsNaN", Unary(Function::Isnan)),
    ("Log", Unary(Function::Log)),
    ("Neg", Unary(Function::Negative)),
    ("Not", Unary(Function::Not)),
    ("Reciprocal", Unary(Function::Reciprocal)),
    ("Round", Unary(Function::Rint)),
    ("Sign", Unary(Function::Sign)),
    ("Sin", Unary(Function::Sin)),
    ("Sqrt", Unary(Function::Sqrt)),
    ("Add", Binary(Function::Add)),
    ("And", Binary(Function::And)),
    ("Div", Binary(Function::Divide)),
    ("Equal", Binary(Function::Equal)),
    ("Greater", Binary(Greater)),
    ("GreaterOrEqual", Binary(Function::GreaterEqual)),
    ("Less", Binary(Less)),
    ("LessOrEqual", Binary(Function::LessEqual)),
    ("Mul", Binary(Function::Multiply)),
    ("Or", Binary(Function::Or)),
    ("Sub", Binary(Function::Subtract)),
    ("Xor", Binary(NotEqual)),
    ("Max", One(|cx| combine(cx, Maximum))),
    ("Min", One(|cx| combine(cx, Minimum))),
    ("Sum", One(|cx| combine(cx, Function::Add))),
    ("Mean", One(mean)),
    ("Pow", One(power)),
    ("Mod", Map(modulo)),
    ("Clip", Map(clip)),
    ("IsInf", Map(is_infinite)),
    ("Where", Map(|cx| Ok(cx.term(0)?.select(cx.input(1)?, cx.input(2)?)))),
    ("Cast", One(|cx| cx.builder.cast(cx.input(0)?, data_type(required(cx.int("to"), "to")?)?))),
    ("CastLike", One(|cx| cx.builder.cast(cx.input(0)?, cx.data_type(cx.input(1)?)))),
    ("Relu", One(relu)),
    ("Sigmoid", One(|cx| activation(cx, Activation::Sigmoid))),
    ("Tanh", One(|cx| activation(cx, Activation::Tanh))),
    ("Gelu", One(gelu)),
    ("Elu", Map(|cx| Ok(elu(cx.term(0)?, cx.float("alpha", 1.0))))),
    ("Selu", Map(|cx| Ok(elu(cx.term(0)?, cx.float("alpha", 1.673_263_2)) * cx.float("gamma", 1.050_701)))),
    ("LeakyRelu", Map(|cx| Ok(leaky(cx.term(0)?, cx.float("alpha", 0.01).into())))),
    ("PRelu", Map(|cx| Ok(leaky(cx.term(0)?, cx.term(1)?)))),
    (
        "ThresholdedRelu",
        Map(|cx| Ok(cx.term(0)?.binary(Greater, cx.float("alpha", 1.0)).select(cx.input(0)?, 0.0))),
    ),
    (
        "HardSigmoid",
        Map(|cx| Ok((cx.term(0)? * cx.float("alpha", 0.2) + cx.float("beta", 0.5)).clip(0.0, 1.0))),
    ),
    ("HardSwish", Map(|cx| Ok((cx.term(0)? * (1.0 / 6.0) + 0.5).clip(0.0, 1.0) * cx.input(0)?))),
    ("Softplus", Map(|cx| Ok(softplus(cx.term(0)?)))),
    ("Mish", Map(|cx| Ok(softplus(cx.term(0)?).unary(Function::Tanh) * cx.input(0)?))),
    ("Dropout", Many(dropout)),
];

fn combine(cx: &mut Context, function: Function) -> Result<ValueId> {
    let inputs = cx.all_inputs()?;
    inputs[1..].iter().try_fold(inputs[0], |total, &input| cx.map(Term::from(total).binary(function, input)))
}

fn mean(cx: &mut Context) -> Result<ValueId> {
    let (sum, count) = (combine(cx, Function::Add)?, cx.inputs.len());
    cx.map(Term::from(sum) / count as f64)
}

/// The base and the exponent may have different types. The result has the base's.
fn power(cx: &mut Context) -> Result<ValueId> {
    let (base, exponent) = (cx.input(0)?, cx.input(1)?);
    let (own, other) = (cx.data_type(base), cx.data_type(exponent));
    let common = if other.is_float() && !own.is_float() { DataType::KeptF32 } else { own };
    let (base, exponent) = (cx.cast(base, common)?, cx.cast(exponent, common)?);
    let power = cx.map(Term::from(base).binary(Function::Power, exponent))?;
    cx.cast(power, own)
}

/// Without `fmod`, the result has the sign of the divisor.
fn modulo(cx: &Context) -> Result<Expression> {
    let (divisor, remainder) = (cx.term(1)?, cx.term(0)?.binary(Function::Fmod, cx.input(1)?));
    if cx.flag("fmod", false) {
        return Ok(remainder);
    }
    let signs_differ =
        remainder.clone().binary(Less, 0.0).binary(NotEqual, divisor.clone().binary(Less, 0.0));
    Ok((remainder.clone().binary(NotEqual, 0.0) & signs_differ)
        .select(remainder.clone() + divisor, remainder))
}

fn clip(cx: &Context) -> Result<Expression> {
    let bound = |name: &str, position: usize| -> Result<Option<Expression>> {
        Ok(cx
            .attribute(name)
            .map(|given| f64::from(given.f).into())
            .or(cx.optional(position)?.map(Into::into)))
    };
    Ok(match (bound("min", 1)?, bound("max", 2)?) {
        (Some(low), Some(high)) => cx.term(0)?.clip(low, high),
        (Some(low), None) => cx.term(0)?.binary(Maximum, low),
        (None, Some(high)) => cx.term(0)?.binary(Minimum, high),
        (None, None) => cx.term(0)?,
    })
}

fn is_infinite(cx: &Context) -> Result<Expression> {
    let mut test = cx.term(0)?.unary(Function::Isinf);
    for (name, other_side) in [("detect_negative", Greater), ("detect_positive", Less)] {
        if !cx.flag(name, true) {
            test = test & cx.term(0)?.binary(other_side, 0.0);
        }
    }
    Ok(test)
}

fn activation(cx: &mut Context, kind: Activation) -> Result<ValueId> {
    cx.builder.apply(Op::Activation(kind), &[cx.input(0)?])
}

fn relu(cx: &mut Context) -> Result<ValueId> {
    match cx.data_type(cx.input(0)?).is_float() {
        true => activation(cx, Activation::Relu),
        false => cx.builder.map(cx.term(0)?.binary(Maximum, 0.0)),
    }
}

fn gelu(cx: &mut Context) -> Result<ValueId> {
    let is_tanh = cx.choice("approximate", &["none", "tanh"])? == "tanh";
    activation(cx, if is_tanh { Activation::GeluTanh } else { Activation::Gelu })
}

/// The side that is not chosen must not overflow, so its input is held at 0.
fn elu(x: Expression, alpha: f64) -> Expression {
    let is_positive = x.clone().binary(Greater, 0.0);
    is_positive.clone().select(x.clone(), is_positive.select(0.0, x).unary(Function::Expm1) * alpha)
}

fn leaky(x: Expression, slope: Expression) -> Expression {
    x.clone().binary(Greater, 0.0).select(x.clone(), x * slope)
}

/// `log(1 + exp(x))`, in a form that cannot overflow.
fn softplus(x: Expression) -> Expression {
    x.clone().binary(Maximum, 0.0) + (-x.unary(Function::Abs)).unary(Function::Exp).unary(Function::Log1p)
}

fn dropout(cx: &mut Context) -> Result<Vec<ValueId>> {
    let x = cx.input(0)?;
    let TensorType { ty, shape } = cx.type_of(x).clone();
    let is_training = cx.known_number(2)?.is_some_and(|mode| mode.is_true());
    let p = if is_training { cx.known_number(1)?.map_or(0.5, |ratio| ratio.to_f64()) } else { 0.0 };
    if p == 0.0 {
        let mask_type = if cx.opset() < 10 { ty } else { DataType::Bool };
        return Ok(vec![x, cx.fill(mask_type, &shape, 1.0)?]);
    }
    let key = Source::Key(cx.node.number as u32);
    let key = cx.add_value("dropout key".into(), TensorType::new(DataType::U32, []), key)?;
    let ones = cx.fill(ty, &shape, 1.0)?;
    let (result, kept) =
        (cx.apply(Op::Dropout { p }, &[x, key])?, cx.apply(Op::Dropout { p }, &[ones, key])?);
    Ok(vec![result, cx.map(Term::from(kept).binary(NotEqual, 0.0))?])
}
