//! Lowers an element-wise node to one `map`.

use backend::array::{decode, encode};
use backend::error::{Error, Result};
use backend::tensor::Tensor;
use isa::ElementType::{self, Bool, F16, F32};
use model::ir::{DataType, Function, Model, Term, ValueId};
use vertices::formula::Binary;

use super::sources::{LOWEST_HALF, saturated};
use super::state::Lowering;
use crate::graph::Graph;
use crate::ops::Expr;

impl Lowering<'_> {
    pub fn map(&mut self, graph: &mut Graph, position: usize, term: &Term<usize>) -> Result<()> {
        let (model, inputs) = (self.model, &self.model.nodes[position].inputs);
        let tensor =
            |&input: &ValueId| model.scalar(input).is_none().then(|| self.tensor(graph, input)).transpose();
        let tensors: Vec<Option<Tensor>> = inputs.iter().map(tensor).collect::<Result<_>>()?;
        let out = self.result_over(graph, position, inputs.len())?;
        for broadcast in tensors.iter().flatten().filter(|tensor| tensor.var_len != out.elements()) {
            self.spread_out(graph, broadcast);
        }

        let mut translation =
            Translation { model, inputs, tensors, float: self.settings.float, is_widened: false };
        translation.is_widened = translation.loses_a_number(term, out.ty);
        let expr = translation.expr(term, out.ty)?;
        match term {
            Term::Apply(Function::AddMask, operands) if out.ty == F16 && !translation.is_widened => {
                let wide = |at: usize| translation.expr(&operands[at], F16).map(|operand| operand.cast(F32));
                let sum = (wide(0)? + wide(1)?).binary(Binary::Maximum, LOWEST_HALF);
                graph.op("add_mask", |graph| graph.evaluate_priced_as(&out, sum, &expr))
            }
            Term::Apply(function, _) => graph.named(function.name()).map(&out, expr),
            _ => graph.map(&out, expr),
        }
    }
}

struct Translation<'m> {
    model: &'m Model,
    inputs: &'m [ValueId],
    /// `None` for an input that is a single number, which is compiled into the vertex.
    tensors: Vec<Option<Tensor>>,
    float: Option<ElementType>,
    /// Whether it runs in `f32`, because `f16` cannot hold one of its numbers.
    is_widened: bool,
}

impl Translation<'_> {
    fn on_chip(&self, ty: DataType) -> ElementType {
        self.widened(ty.on_chip(self.float))
    }

    fn widened(&self, ty: ElementType) -> ElementType {
        if self.is_widened && ty == F16 { F32 } else { ty }
    }

    fn type_of(&self, term: &Term<usize>) -> Option<ElementType> {
        term.data_type(&|at| self.model.type_of(self.inputs[at]).ty).map(|ty| self.on_chip(ty))
    }

    /// The type that a function's operands meet in. `outer` is the one that its result meets.
    fn meeting(&self, function: Function, operands: &[Term<usize>], outer: ElementType) -> ElementType {
        let values = &operands[usize::from(function == Function::Where)..];
        values.iter().find_map(|operand| self.type_of(operand)).unwrap_or(outer)
    }

    fn number(&self, term: &Term<usize>) -> Option<f64> {
        match *term {
            Term::Operand(at) => self.model.scalar(self.inputs[at]).map(|number| number.to_f64()),
            Term::Literal(number) => Some(number),
            Term::Apply(..) => None,
        }
    }

    fn loses_a_number(&self, term: &Term<usize>, met: ElementType) -> bool {
        if let Term::Apply(function, operands) = term {
            let met = self.meeting(*function, operands, met);
            return operands.iter().any(|operand| self.loses_a_number(operand, met));
        }
        let is_lost = |number: f64| {
            encode(F16, saturated(number, F16)).is_none_or(|bits| number != 0.0 && decode(F16, bits) == 0.0)
        };
        self.type_of(term).unwrap_or(met) == F16 && self.number(term).is_some_and(is_lost)
    }

    fn expr(&self, term: &Term<usize>, met: ElementType) -> Result<Expr> {
        match term {
            Term::Literal(number) => Ok(saturated(*number, self.widened(met)).into()),
            Term::Operand(at) => {
                let ty = self.type_of(term).unwrap_or(met);
                match &self.tensors[*at] {
                    Some(tensor) if tensor.ty == ty => Ok(tensor.into()),
                    Some(tensor) => Ok(Expr::from(tensor).cast(ty)),
                    None => typed(self.number(term).unwrap_or_default(), ty),
                }
            }
            Term::Apply(function, operands) => {
                let met = self.meeting(*function, operands, met);
                let mut arguments: Vec<Expr> =
                    operands.iter().map(|operand| self.expr(operand, met)).collect::<Result<_>>()?;
                match *function {
                    Function::Cast(ty) if self.type_of(&operands[0]) == Some(self.on_chip(ty)) => {
                        Ok(arguments.remove(0))
                    }
                    Function::Cast(ty) => Ok(arguments.remove(0).cast(self.on_chip(ty))),
                    _ => Expr::call(function.name(), arguments),
                }
            }
        }
    }
}

fn typed(number: f64, ty: ElementType) -> Result<Expr> {
    match ty {
        Bool => Ok((number != 0.0).into()),
        _ if ty.is_integer() && encode(ty, number).is_none() => {
            Err(Error::invalid(format!("the constant {number} does not fit in {ty}"))
                .with_help("the IPU has no 64-bit integers; export the model with a smaller constant"))
        }
        _ => Ok(Expr::from(saturated(number, ty)).cast(ty)),
    }
}
