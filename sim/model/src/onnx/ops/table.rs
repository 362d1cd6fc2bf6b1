//! The forms that a translation can take.

use crate::error::Result;
use crate::ir::{Expression, Function, ValueId};
use crate::onnx::context::{Binding, Context};

/// Translations, by ONNX's names for their ops.
pub(in crate::onnx) type OpTable = &'static [(&'static str, Translation)];

pub(in crate::onnx) enum Translation {
    /// A function of the first input.
    Unary(Function),
    /// A function of the first two inputs.
    Binary(Function),
    /// One element-wise pass.
    Map(fn(&Context) -> Result<Expression>),
    /// Any ops, with one result.
    One(fn(&mut Context) -> Result<ValueId>),
    /// Any ops, with a result for each output.
    Many(fn(&mut Context) -> Result<Vec<ValueId>>),
    /// Any ops, whose results together are the one output.
    Sequence(fn(&mut Context) -> Result<Vec<ValueId>>),
}

impl Translation {
    pub fn run(&self, cx: &mut Context) -> Result<Vec<Binding>> {
        let result = match *self {
            Self::Unary(function) => cx.builder.map(cx.term(0)?.unary(function)),
            Self::Binary(function) => cx.builder.map(cx.term(0)?.binary(function, cx.input(1)?)),
            Self::Map(expression) => expression(cx).and_then(|expression| cx.map(expression)),
            Self::One(translate) => translate(cx),
            Self::Many(translate) => return Ok(translate(cx)?.into_iter().map(Binding::Tensor).collect()),
            Self::Sequence(translate) => return Ok(vec![Binding::Sequence(translate(cx)?)]),
        };
        Ok(vec![Binding::Tensor(result?)])
    }
}
