//! The gradients of element-wise expressions. At a tie or a kink they are PyTorch's.

use std::f64::consts::FRAC_2_SQRT_PI;

use crate::ir::Function::{self, Equal, Greater, GreaterEqual, Less, LessEqual};
use crate::ir::{Expression, Model, Term, ValueId};

/// The gradient of `input`, before any broadcast is summed. `result` is the expression's value, and `grad` its
/// gradient. `None` if it is 0 everywhere.
pub(super) fn chain(
    model: &Model,
    expression: &Expression,
    (result, grad): (Expression, Expression),
    input: ValueId,
) -> Option<Expression> {
    let type_of = |term: &Expression| term.data_type(&|value| model.type_of(value).ty);
    let Term::Apply(function, operands) = expression else {
        return (*expression == input.into()).then_some(grad);
    };
    let through = |(position, operand): (usize, &Expression)| {
        let ty = type_of(operand).filter(|ty| ty.is_float())?;
        let inner = |grad| chain(model, operand, (operand.clone(), grad), input);
        match (function, position) {
            (Function::Cast(_), _) => inner(grad.clone().cast(ty)),
            // The choice comes last, since the side that is not chosen may have an infinite slope.
            (Function::Where, 1) => Some(operands[0].clone().select(inner(grad.clone())?, 0.0)),
            (Function::Where, 2) => Some(operands[0].clone().select(0.0, inner(grad.clone())?)),
            _ => inner(local(model, *function, operands, position, (result.clone(), grad.clone()))?),
        }
    };
    operands.iter().enumerate().filter_map(through).reduce(|sum, part| sum + part)
}

/// The gradient of one function's operand at this position.
fn local(
    model: &Model,
    function: Function,
    operands: &[Expression],
    position: usize,
    (y, g): (Expression, Expression),
) -> Option<Expression> {
    let operand = |position: usize| operands[position].clone();
    let (a, own) = (operand(0), operand(position));
    let one_minus = |term: Expression| Expression::from(1.0) - term;
    Some(match (function, position) {
        (Function::Add | Function::AddMask, _) | (Function::Subtract | Function::Fmod, 0) => g,
        (Function::Subtract | Function::Negative, _) => -g,
        (Function::Multiply, _) => g * operand(1 - position),
        (Function::Divide, 0) => g / operand(1),
        (Function::Divide, _) => -g * y / own,
        (Function::Fmod, _) => g * (y - a) / own,
        (Function::Power, 0) => g * slope_of_power(model, a, operand(1))?,
        (Function::Power, _) => a.clone().binary(Equal, 0.0).select(0.0, g * y * a.unary(Function::Log)),
        (Function::Maximum | Function::Minimum, _) => {
            let (other, wins) =
                (operand(1 - position), if function == Function::Maximum { Greater } else { Less });
            let alone = own.clone().binary(wins, other.clone()).select(g.clone(), 0.0);
            own.binary(Equal, other).select(g * 0.5, alone)
        }
        (Function::Clip, 0) => {
            (a.binary(GreaterEqual, operand(1)) & own.binary(LessEqual, operand(2))).select(g, 0.0)
        }
        (Function::Clip, 1) => (a.binary(Less, operand(1)) & own.binary(Less, operand(2))).select(g, 0.0),
        (Function::Clip, _) => (a.binary(Greater, operand(2)) | own.binary(Less, operand(1))).select(g, 0.0),
        (Function::Abs, _) => g * a.unary(Function::Sign),
        (Function::Sqrt, _) => g * 0.5 / y,
        (Function::Reciprocal, _) => -g * y.clone() * y,
        (Function::Exp, _) => g * y,
        (Function::Expm1, _) => g * (y + 1.0),
        (Function::Log, _) => g / a,
        (Function::Log1p, _) => g / (a + 1.0),
        (Function::Sin, _) => g * a.unary(Function::Cos),
        (Function::Cos, _) => -g * a.unary(Function::Sin),
        (Function::Tanh, _) => g * one_minus(y.clone() * y),
        (Function::Sigmoid, _) => g * y.clone() * one_minus(y),
        (Function::Erf, _) => g * (-(a * own)).unary(Function::Exp) * FRAC_2_SQRT_PI,
        // The rest are steps, or give booleans.
        _ => return None,
    })
}

fn slope_of_power(model: &Model, base: Expression, exponent: Expression) -> Option<Expression> {
    let known = match exponent {
        Term::Literal(number) => Some(number),
        Term::Operand(value) => model.scalar(value).map(|number| number.to_f64()),
        Term::Apply(..) => None,
    };
    match known {
        Some(0.0) => None,
        Some(2.0) => Some(base * 2.0),
        Some(number) => Some(base.binary(Function::Power, number - 1.0) * number),
        None => {
            let slope = exponent.clone() * base.binary(Function::Power, exponent.clone() - 1.0);
            Some(exponent.binary(Equal, 0.0).select(0.0, slope))
        }
    }
}
