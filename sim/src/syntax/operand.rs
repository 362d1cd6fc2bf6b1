//! Turns text into a graph's views, scalars and expressions.

use std::cell::Cell;
use std::rc::Rc;

use backend::error::{Error, Result};
use backend::tensor::Tensor;

use super::constant::{Parameters, check_substituted, evaluate, field_name, literal};
use super::parse::parse;
use super::term::{Attribute, Term, TermKind};
use super::token::word_length;
use super::value::Value;
use crate::graph::{Graph, Scalar};
use crate::ops::Expr;

impl Graph {
    /// The view that a program file would write this way, such as `w[1:3].T`.
    pub fn view(&self, text: &str) -> Result<Tensor> {
        Operands::new(self, &NoFile).read_view(text)
    }

    /// The expression that a program file would write this way, such as `where(x > 0, x, y[0])`.
    pub fn expr(&self, text: &str) -> Result<Expr> {
        Operands::new(self, &NoFile).read_expression(text)
    }
}

/// What the text's reader supplies, beyond the graph.
pub(crate) trait Surroundings: Parameters {
    /// May keep the result, for text that is read many times.
    fn parse(&self, text: &str) -> Result<Rc<Term>> {
        parse(text).map(Rc::new)
    }

    /// Hears of each tensor that the text names.
    fn mention(&self, _tensor: &str) {}
}

struct NoFile;

impl Parameters for NoFile {
    fn parameter(&self, name: &str) -> Result<Value> {
        Err(Error::invalid(format!("unknown parameter `{name}`"))
            .with_help("only program files have parameters"))
    }
}

impl Surroundings for NoFile {}

#[derive(Clone, Copy)]
pub(crate) struct Operands<'a> {
    graph: &'a Graph,
    pub(super) surroundings: &'a dyn Surroundings,
    /// How many string parameters this text lies within.
    expansions: usize,
    /// The bytes that string parameters have put into the outermost text so far.
    substituted: Option<&'a Cell<usize>>,
}

const MAX_EXPANSIONS: usize = 4;

impl<'a> Operands<'a> {
    pub fn new(graph: &'a Graph, surroundings: &'a dyn Surroundings) -> Self {
        Self { graph, surroundings, expansions: 0, substituted: None }
    }

    pub fn read_view(self, text: &str) -> Result<Tensor> {
        self.read_outermost(text, |operands, term| operands.view(term))
    }

    pub fn read_scalar(self, text: &str) -> Result<Scalar> {
        self.read_outermost(text, |operands, term| operands.scalar(term))
    }

    pub fn read_expression(self, text: &str) -> Result<Expr> {
        self.read_outermost(text, |operands, term| operands.expression(term))
    }

    /// The name of the tensor that a view is of, which need not be declared yet.
    pub fn root_name(self, text: &str, is_name: &dyn Fn(&str) -> bool) -> Option<String> {
        if is_name(text) {
            return Some(text.to_owned());
        }
        let mut term = &*self.surroundings.parse(text).ok()?;
        while let TermKind::Index(whole, _) | TermKind::Member(whole, _) = &term.form {
            term = whole;
        }
        match (&term.form, evaluate(term, self.surroundings)) {
            (TermKind::Name(name), _) => is_name(name).then(|| name.clone()),
            (_, Ok(Value::Text(text))) => self.deeper(&text).ok()?.root_name(&text, is_name),
            _ => None,
        }
    }

    fn read_outermost<T>(self, text: &str, meaning: fn(Operands, &Term) -> Result<T>) -> Result<T> {
        Operands { substituted: Some(&Cell::new(0)), ..self }.read(text, meaning)
    }

    pub(super) fn read<T>(self, text: &str, meaning: fn(Self, &Term) -> Result<T>) -> Result<T> {
        if self.graph.has_tensor(text) {
            return meaning(self, &Term { form: TermKind::Name(text.to_owned()), span: 0..text.len() });
        }
        let read = self.surroundings.parse(text).and_then(|term| meaning(self, &term));
        read.map_err(|error| self.suspect_odd_name(text, error))
    }

    /// Text with a name such as `layer1.0.weight` in it fails in ways that would puzzle.
    fn suspect_odd_name(self, text: &str, error: Error) -> Error {
        let Some(span) = error.span().filter(|_| !text.contains('`')) else { return error };
        let odd = self.graph.tensor_names().filter(|name| word_length(name) < name.len());
        let odd: Vec<&str> = odd.collect();
        let is_at_fault = |name: &&&str| {
            text.match_indices(**name).any(|(start, _)| (start..start + name.len()).contains(&span.start))
        };
        if let Some(name) = odd.iter().filter(is_at_fault).max_by_key(|name| name.len()) {
            return error.with_help(format!("put the name in backticks: `{name}`"));
        }
        match isa::closest(text, odd.iter().copied()) {
            Some(_) => Error::unknown("tensor", text, odd),
            None => error,
        }
    }

    fn deeper(self, text: &str) -> Result<Self> {
        if self.expansions == MAX_EXPANSIONS {
            return Err(Error::limit(format!(
                "string parameters are nested more than {MAX_EXPANSIONS} deep"
            )));
        }
        if let Some(bytes) = self.substituted {
            bytes.update(|bytes| bytes + text.len());
            check_substituted(bytes.get())?;
        }
        Ok(Self { expansions: self.expansions + 1, ..self })
    }

    /// Reads a string parameter's text in its place. Any other constant goes to `plain`.
    pub(super) fn constant<T>(
        self,
        term: &Term,
        meaning: fn(Self, &Term) -> Result<T>,
        plain: impl FnOnce(Value) -> Result<T>,
    ) -> Result<T> {
        let result = match evaluate(term, self.surroundings)? {
            Value::Text(text) => self.deeper(&text).and_then(|inner| inner.read(&text, meaning)),
            value => plain(value),
        };
        result.map_err(|error| error.spanning_instead(term.span.clone()))
    }

    /// Whether this is a number, a parameter or a word such as `inf`.
    pub(super) fn is_constant(self, term: &Term) -> bool {
        match &term.form {
            TermKind::Number(_) | TermKind::Parameter(_) | TermKind::Computed(_) => true,
            TermKind::Name(name) => literal(name).is_some() && !self.graph.has_tensor(name),
            TermKind::Member(..) => field_name(term).is_some() && !self.graph.has_tensor("target"),
            TermKind::Unary(sign, operand) if matches!(sign.function, "negative" | "positive") => {
                self.is_constant(operand)
                    && evaluate(operand, self.surroundings).is_ok_and(|v| v.number().is_ok())
            }
            _ => false,
        }
    }

    pub(super) fn view(self, term: &Term) -> Result<Tensor> {
        let view = match &term.form {
            _ if self.is_constant(term) => {
                self.constant(term, Self::view, |value| Err(value.mismatch("a tensor")))
            }
            TermKind::Name(name) => self.tensor(name),
            TermKind::Index(whole, subscripts) => {
                let whole = self.view(whole)?;
                let indices: Result<Vec<_>> =
                    subscripts.iter().map(|subscript| self.index(subscript)).collect();
                indices.and_then(|indices| whole.index(&indices))
            }
            TermKind::Member(whole, member) => self.member(&self.view(whole)?, member),
            _ => Err(Error::invalid("expected a tensor or a view of one, found an expression")
                .with_help("compute it into a tensor first, with `map`")),
        };
        view.map_err(|error| error.spanning(term.span.clone()))
    }

    fn tensor(self, name: &str) -> Result<Tensor> {
        self.surroundings.mention(name);
        self.graph.tensor(name).map_err(|error| match self.surroundings.parameter(name) {
            Ok(_) => error.with_help(format!("for the parameter, write `${name}`")),
            Err(_) => error,
        })
    }

    fn member(self, whole: &Tensor, Attribute { name, arguments, span }: &Attribute) -> Result<Tensor> {
        let axes = |terms: &[Term]| terms.iter().map(|term| self.whole(term)).collect::<Result<Vec<_>>>();
        let view = match (name.as_str(), arguments) {
            ("T", None) => whole.transpose(&[]),
            ("transpose", Some(arguments)) => whole.transpose(&axes(arguments)?),
            ("reshape", Some(arguments)) => whole.reshape(&axes(arguments)?),
            ("T", _) => Err(Error::invalid("`T` takes no brackets")),
            ("transpose" | "reshape", _) => {
                Err(Error::invalid(format!("`{name}` needs its axes in brackets")))
            }
            _ => Err(Error::unknown("view", name, ["T", "reshape", "transpose"])),
        };
        view.map_err(|error| error.spanning(span.clone()))
    }

    fn scalar(self, term: &Term) -> Result<Scalar> {
        match &term.form {
            _ if self.is_constant(term) => {
                self.constant(term, Self::scalar, |value| Ok(value.number()?.into()))
            }
            TermKind::Binary(..) if evaluate(term, self.surroundings).is_ok() => {
                Err(Error::invalid("expected a number or a tensor, found an expression")
                    .with_help("to compute with parameters, write `$(...)`"))
            }
            _ => Ok((&self.view(term)?).into()),
        }
    }

    fn expression(self, term: &Term) -> Result<Expr> {
        let call = |name: &str, arguments, span: &std::ops::Range<usize>| {
            Expr::call(name, arguments).map_err(|error| error.spanning(span.clone()))
        };
        match &term.form {
            _ if self.is_constant(term) => self.constant(term, Self::expression, |value| match value {
                Value::Bool(truth) => Ok(truth.into()),
                _ => Ok(value.number()?.into()),
            }),
            TermKind::Unary(sign, operand) if sign.function == "positive" => self.expression(operand),
            TermKind::Unary(operator, operand) => {
                call(operator.function, vec![self.expression(operand)?], &operator.span)
            }
            TermKind::Binary(first, rest) => {
                rest.iter().try_fold(self.expression(first)?, |left, (operator, right)| {
                    if operator.function == "floor_divide" {
                        return Err(Error::invalid("`//` is only for parameters, within `$(...)`")
                            .with_help("`/` truncates integers; for floats, write `floor(a / b)`")
                            .spanning(operator.span.clone()));
                    }
                    call(operator.function, vec![left, self.expression(right)?], &operator.span)
                })
            }
            TermKind::Call(function, arguments) => {
                let arguments =
                    arguments.iter().map(|argument| self.expression(argument)).collect::<Result<_>>()?;
                match &function.form {
                    TermKind::Name(name) => call(name, arguments, &function.span),
                    _ => call(evaluate(function, self.surroundings)?.text()?, arguments, &function.span),
                }
            }
            _ => Ok((&self.view(term)?).into()),
        }
    }
}
