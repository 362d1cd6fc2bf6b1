//! What stands between a view's square brackets, run-time indices included.

use backend::error::{Error, Result};
use backend::tensor::{Index, Tensor};

use super::constant::{binary, call};
use super::operand::Operands;
use super::term::{Subscript, Term, TermKind};
use super::value::Value;

/// A constant, plus the value that a tensor has at run time.
struct Position {
    tensor: Option<Tensor>,
    offset: Value,
}

impl Operands<'_> {
    pub(super) fn index(self, subscript: &Subscript) -> Result<Index> {
        Ok(match subscript {
            Subscript::NewAxis => Index::NewAxis,
            Subscript::Ellipsis => Index::Ellipsis,
            Subscript::At(term) => match self.whole_position(term)? {
                (None, offset) => Index::At(offset),
                (Some(index), offset) => Index::Dynamic { index, offset },
            },
            Subscript::Slice(parts) => {
                let [start, stop, step] = &**parts;
                let bound =
                    |term: &Option<Term>| term.as_ref().map(|term| self.whole_position(term)).transpose();
                slice(bound(start)?, bound(stop)?, step.as_ref().map_or(Ok(1), |term| self.whole(term))?)?
            }
        })
    }

    pub(super) fn whole(self, term: &Term) -> Result<isize> {
        match self.whole_position(term)? {
            (None, constant) => Ok(constant),
            _ => Err(Error::invalid("this must be a constant, not a tensor").spanning(term.span.clone())),
        }
    }

    fn whole_position(self, term: &Term) -> Result<Bound> {
        let Position { tensor, offset } = self.position(term)?;
        Ok((tensor, offset.whole().map_err(|error| error.spanning(term.span.clone()))?))
    }

    fn position(self, term: &Term) -> Result<Position> {
        let fixed = |offset| Ok(Position { tensor: None, offset });
        let position = match &term.form {
            _ if self.is_constant(term) => self.constant(term, Self::position, fixed),
            TermKind::Binary(first, rest) => {
                rest.iter().try_fold(self.position(first)?, |left, (operator, right)| {
                    combine(operator.function, left, self.position(right)?)
                })
            }
            TermKind::Unary(sign, operand) if sign.function == "negative" => {
                combine("subtract", fixed(Value::Integer(0))?, self.position(operand)?)
            }
            TermKind::Call(function, arguments) if let TermKind::Name(name) = &function.form => {
                let arguments = arguments.iter().map(|term| Ok(Value::Integer(self.whole(term)? as i128)));
                call(name, &arguments.collect::<Result<Vec<_>>>()?).and_then(fixed)
            }
            _ => Ok(Position { tensor: Some(self.view(term)?), offset: Value::Integer(0) }),
        };
        position.map_err(|error| error.spanning(term.span.clone()))
    }
}

type Bound = (Option<Tensor>, isize);

fn combine(function: &str, left: Position, right: Position) -> Result<Position> {
    let tensor = match (function, left.tensor, right.tensor) {
        (_, None, None) => None,
        ("add" | "subtract", Some(tensor), None) | ("add", None, Some(tensor)) => Some(tensor),
        _ => {
            return Err(Error::invalid("a run-time index can only be a tensor plus or minus a constant")
                .with_help("compute it into a tensor first, with `map`"));
        }
    };
    Ok(Position { tensor, offset: binary(function, &left.offset, &right.offset)? })
}

fn slice(start: Option<Bound>, stop: Option<Bound>, step: isize) -> Result<Index> {
    match (start, stop) {
        (start @ (None | Some((None, _))), stop @ (None | Some((None, _)))) => {
            Ok(Index::Slice { start: start.map(|(_, at)| at), stop: stop.map(|(_, at)| at), step })
        }
        (Some((Some(start), offset)), Some((Some(same), end)))
            if start == same && step == 1 && offset <= end =>
        {
            Ok(Index::Window { start, offset, len: end.abs_diff(offset) })
        }
        _ => Err(Error::invalid("a run-time window needs a constant length and a step of 1")
            .with_help("write it as `i:i+128`")),
    }
}
