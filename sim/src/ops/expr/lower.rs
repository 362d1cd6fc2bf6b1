//! Settling an expression's types, which turns it into a formula.

use std::sync::Arc;

use backend::array::{decode, wrap};
use backend::error::{Error, Result};
use backend::limits::CHAINED_OPERATORS;
use backend::program::Role;
use backend::tensor::Tensor;
use isa::ElementType::{self, Bool, F16, F32, I32, U32};
use rustc_hash::FxHashMap;
use vertices::formula::{Binary, Formula, Op, Unary};

use super::simplify::Builder;
use super::tree::{Expr, Operation, Tree, common_type};
use crate::graph::{Graph, Mapping};
use crate::ops::constant::constant_bits;

/// The simplified formula of `expr` with a result of type `ty`, and the tensor behind each of its inputs.
pub(crate) fn lower(graph: &mut Graph, expr: &Expr, ty: ElementType) -> Result<(Formula, Vec<Tensor>)> {
    if expr.0.depth > CHAINED_OPERATORS {
        return Err(Error::limit(format!("the expression is more than {CHAINED_OPERATORS} operations deep"))
            .with_help("split it over several maps"));
    }
    let mut lowering = Lowering { graph, builder: Builder::default(), done: FxHashMap::default() };
    let mut result = lowering.node(expr, fallback_type(std::slice::from_ref(expr), ty))?;
    if lowering.builder.ty(result) != ty {
        result = lowering.builder.push(Op::Cast(result), ty);
    }
    Ok(lowering.builder.finish(result))
}

struct Lowering<'a> {
    graph: &'a mut Graph,
    builder: Builder,
    done: FxHashMap<(*const Tree, ElementType), usize>,
}

/// What an operation does with a constant, which decides the values that the constant may have.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Usage {
    Plain,
    /// Rounded to 1, it has no effect.
    Factor,
    /// A negative integer that is added to an unsigned one subtracts.
    Addend,
    /// An integer stands for its bits, so it may be written signed or unsigned.
    Mask,
    /// A cast to an integer type wraps, as it does for a tensor.
    Cast,
}

/// The type for operands that meet no tensor: `hint`, if it can hold them.
fn fallback_type(operands: &[Expr], hint: ElementType) -> ElementType {
    match hint {
        F32 | F16 => hint,
        _ if operands.iter().any(|operand| operand.0.fractional) => F32,
        Bool => I32,
        _ => hint,
    }
}

impl Lowering<'_> {
    /// `wanted` is the type that the expression takes if it has none of its own.
    fn node(&mut self, expr: &Expr, wanted: ElementType) -> Result<usize> {
        let ty = expr.0.ty.unwrap_or(wanted);
        let key = (Arc::as_ptr(&expr.0), ty);
        if let Some(&node) = self.done.get(&key) {
            return Ok(node);
        }
        let node = match fold(expr, ty) {
            Some(value) => self.constant(value, ty, Usage::Plain)?,
            None => self.operation(&expr.0, ty)?,
        };
        self.done.insert(key, node);
        Ok(node)
    }

    fn operation(&mut self, tree: &Tree, ty: ElementType) -> Result<usize> {
        let operands = &tree.operands[..];
        let op = match tree.operation {
            Operation::Number(value) => return self.constant(value, ty, Usage::Plain),
            Operation::Truth(value) => Op::Constant(value.into()),
            Operation::Tensor(ref tensor) => {
                self.graph.check_operand("expr", tensor)?;
                return Ok(self.builder.input(tensor));
            }
            Operation::ReplicaIndex => {
                let index = self.graph.replica_index_tensor()?;
                return Ok(self.builder.input(&index));
            }
            Operation::Cast(_) => match fold(&operands[0], F32) {
                Some(value) if ty.is_float() || value.fract() == 0.0 => {
                    return self.constant(value, ty, Usage::Cast);
                }
                _ => Op::Cast(self.node(&operands[0], fallback_type(operands, ty))?),
            },
            Operation::Unary(op) => {
                let operand = self.node(&operands[0], if op.is_test() { F32 } else { ty })?;
                self.require(op.accepts(self.builder.ty(operand)), op.name(), operand)?;
                Op::Unary(op, operand)
            }
            Operation::Binary(op) => {
                let usage = match op {
                    Binary::Multiply | Binary::Divide => Usage::Factor,
                    Binary::Add | Binary::Subtract => Usage::Addend,
                    Binary::And | Binary::Or | Binary::Xor => Usage::Mask,
                    _ => Usage::Plain,
                };
                let [a, b] = self.meet(operands, if op.is_comparison() { F32 } else { ty }, usage)?;
                self.require(op.accepts(self.builder.ty(a)), op.name(), a)?;
                Op::Binary(op, a, b)
            }
            Operation::Logical(Some(op)) => {
                Op::Binary(op, self.truth(&operands[0])?, self.truth(&operands[1])?)
            }
            Operation::Logical(None) => Op::Unary(Unary::Invert, self.truth(&operands[0])?),
            Operation::Where => {
                let condition = self.truth(&operands[0])?;
                let [then, otherwise] = self.meet(&operands[1..], ty, Usage::Plain)?;
                Op::Select(condition, then, otherwise)
            }
            Operation::Clip => {
                let [x, low, high] = self.meet(operands, ty, Usage::Plain)?;
                self.require(ty != Bool, "clip", x)?;
                Op::Clip(x, low, high)
            }
        };
        Ok(self.builder.push(op, ty))
    }

    /// Lowers operands that must have one type.
    fn meet<const N: usize>(
        &mut self,
        operands: &[Expr],
        hint: ElementType,
        usage: Usage,
    ) -> Result<[usize; N]> {
        let ty = common_type(operands).unwrap_or(hint);
        let mut nodes = [0; N];
        for (node, operand) in nodes.iter_mut().zip(operands) {
            *node = match fold(operand, ty) {
                Some(value) => self.constant(value, ty, usage)?,
                None => self.node(operand, ty)?,
            };
            match self.builder.ty(*node) {
                own if own == ty => {}
                F32 if ty == F16 && self.builder.is_uniform(*node) => {
                    *node = self.builder.push(Op::Cast(*node), F16)
                }
                own => {
                    let wider = if own.is_float() && (!ty.is_float() || own == F32) { own } else { ty };
                    return Err(Error::invalid(format!("the expression mixes {ty} and {own}"))
                        .with_help(format!("cast one side, as in `{wider}(...)`")));
                }
            }
        }
        Ok(nodes)
    }

    fn truth(&mut self, expr: &Expr) -> Result<usize> {
        let node = self.node(expr, F32)?;
        Ok(match self.builder.ty(node) {
            Bool => node,
            ty => {
                let zero = self.builder.push(Op::Constant(0), ty);
                self.builder.push(Op::Binary(Binary::NotEqual, node, zero), Bool)
            }
        })
    }

    fn constant(&mut self, value: f64, ty: ElementType, usage: Usage) -> Result<usize> {
        let values = 2f64.powi(8 * ty.size() as i32);
        let may_wrap = match usage {
            Usage::Addend => !ty.is_signed_integer() && value.abs() < values,
            Usage::Mask => (-values / 2.0..values).contains(&value),
            Usage::Cast => value.abs() < 2f64.powi(53),
            Usage::Plain | Usage::Factor => false,
        };
        let bits = match ty {
            Bool if usage == Usage::Cast => (value != 0.0).into(),
            _ if ty.is_integer() && may_wrap && value.fract() == 0.0 => wrap(ty, value as i64),
            _ => constant_bits("a constant", value, ty).map_err(|error| {
                let help = format!(
                    "a number takes the type of the tensor that it meets, and `f32(...)` widens that: {}",
                    error.help().unwrap_or_default()
                );
                error.with_help(help)
            })?,
        };
        if usage == Usage::Factor {
            self.graph.remark_if_lost(value, ty, bits);
        }
        Ok(self.builder.push(Op::Constant(bits), ty))
    }

    fn require(&self, accepted: bool, name: &str, operand: usize) -> Result<()> {
        if !accepted {
            return Err(Error::invalid(format!("`{name}` does not take {}", self.builder.ty(operand)))
                .with_help("cast the operand, as in `f32(...)` or `i32(...)`"));
        }
        Ok(())
    }
}

/// The value of plain arithmetic on numbers, kept exact until it meets a tensor.
fn fold(expr: &Expr, ty: ElementType) -> Option<f64> {
    // A deeper tree of shared parts could take exponential time, and it folds part by part anyway.
    const DEEPEST: usize = 15;
    if expr.0.ty.is_some() || expr.0.depth > DEEPEST {
        return None;
    }
    let operand = |number: usize| fold(&expr.0.operands[number], ty);
    Some(match expr.0.operation {
        Operation::Number(value) => value,
        Operation::Unary(Unary::Negative) => -operand(0)?,
        Operation::Unary(Unary::Sqrt) => operand(0)?.sqrt(),
        Operation::Binary(Binary::Add) => operand(0)? + operand(1)?,
        Operation::Binary(Binary::Subtract) => operand(0)? - operand(1)?,
        Operation::Binary(Binary::Multiply) => operand(0)? * operand(1)?,
        Operation::Binary(Binary::Divide) if ty.is_float() => operand(0)? / operand(1)?,
        Operation::Binary(Binary::Divide) => {
            Some((operand(0)? / operand(1)?).trunc()).filter(|value| value.is_finite())?
        }
        Operation::Binary(Binary::Power) => libm::pow(operand(0)?, operand(1)?),
        _ => return None,
    })
}

impl Graph {
    /// Has the run warn if a constant factor, stored as these bits, has rounded to 1.
    pub(crate) fn remark_if_lost(&mut self, factor: f64, ty: ElementType, bits: u32) {
        if decode(ty, bits) == 1.0 && factor != 1.0 {
            let text = format!("the factor {factor} rounds to 1 in {ty}, and so has no effect");
            self.remark("factor_rounded", text);
        }
    }

    fn replica_index_tensor(&mut self) -> Result<Tensor> {
        let tensor = match self.replica_index.take() {
            Some(tensor) => tensor,
            None => self.add_variable("replica_index()", U32, &[], Mapping::Tile(0), Role::Uncounted)?,
        };
        Ok(self.replica_index.insert(tensor).clone())
    }
}
