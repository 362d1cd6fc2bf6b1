//! Element-wise expressions as users write them, before their types are settled.

use std::sync::Arc;

use backend::error::{Error, Result};
use backend::tensor::Tensor;
use isa::ElementType;
use vertices::formula::{Binary, Unary};

use crate::graph::Scalar;

/// An element-wise expression for [`Graph::map`](crate::Graph::map), with NumPy's broadcasting.
///
/// Build one with the arithmetic operators and [`Expr::call`], or parse one with
/// [`Graph::expr`](crate::Graph::expr). A number takes the type of the tensor that it meets.
#[derive(Clone, Debug)]
pub struct Expr(pub(super) Arc<Tree>);

#[derive(Debug)]
pub(super) struct Tree {
    pub operation: Operation,
    pub operands: Vec<Expr>,
    /// `None` while only numbers decide it.
    pub ty: Option<ElementType>,
    /// With no type of its own, it still needs a floating-point one.
    pub fractional: bool,
    /// How many operations its longest chain has.
    pub depth: usize,
}

#[derive(Clone, Debug)]
pub(super) enum Operation {
    Tensor(Tensor),
    Number(f64),
    Truth(bool),
    ReplicaIndex,
    Cast(ElementType),
    Unary(Unary),
    Binary(Binary),
    /// `and`, `or` and `not`, which test their operands against zero first.
    Logical(Option<Binary>),
    Where,
    Clip,
}

const OTHER_FUNCTIONS: &[(&str, Operation, usize)] = &[
    ("where", Operation::Where, 3),
    ("clip", Operation::Clip, 3),
    ("max", Operation::Binary(Binary::Maximum), 2),
    ("min", Operation::Binary(Binary::Minimum), 2),
    ("logical_and", Operation::Logical(Some(Binary::And)), 2),
    ("logical_or", Operation::Logical(Some(Binary::Or)), 2),
    ("logical_not", Operation::Logical(None), 1),
    ("replica_index", Operation::ReplicaIndex, 0),
];

impl Expr {
    /// A function by its NumPy name, such as `sqrt`, `where` or `less_equal`, or a cast named after its type.
    pub fn call(name: &str, arguments: Vec<Expr>) -> Result<Expr> {
        let functions = || {
            let unary = Unary::ALL.iter().map(|&op| (op.name(), Operation::Unary(op), 1));
            let binary = Binary::ALL.iter().map(|&op| (op.name(), Operation::Binary(op), 2));
            let casts = ElementType::ALL.iter().map(|&ty| (ty.name(), Operation::Cast(ty), 1));
            binary.chain(unary).chain(casts).chain(OTHER_FUNCTIONS.iter().cloned())
        };
        let Some((_, operation, arity)) = functions().find(|function| function.0 == name) else {
            return Err(Error::unknown("function", name, functions().map(|function| function.0)));
        };
        if arguments.len() != arity {
            let plural = if arity == 1 { "" } else { "s" };
            return Err(Error::invalid(format!(
                "`{name}` takes {arity} argument{plural}, not {}",
                arguments.len()
            )));
        }
        Ok(Self::new(operation, arguments))
    }

    /// The number of the IPU that evaluates it, as a `u32`.
    pub fn replica_index() -> Expr {
        Self::new(Operation::ReplicaIndex, Vec::new())
    }

    /// The value converted to another type. Any cast makes the chip's loop handle one element at a time.
    pub fn cast(self, ty: ElementType) -> Expr {
        Self::new(Operation::Cast(ty), vec![self])
    }

    pub(crate) fn unary(self, op: Unary) -> Expr {
        Self::new(Operation::Unary(op), vec![self])
    }

    pub(crate) fn binary(self, op: Binary, right: impl Into<Expr>) -> Expr {
        Self::new(Operation::Binary(op), vec![self, right.into()])
    }

    pub(crate) fn select(self, then: impl Into<Expr>, otherwise: impl Into<Expr>) -> Expr {
        Self::new(Operation::Where, vec![self, then.into(), otherwise.into()])
    }

    fn new(operation: Operation, operands: Vec<Expr>) -> Expr {
        let values = if matches!(operation, Operation::Where) { &operands[1..] } else { &operands[..] };
        let ty = match operation {
            Operation::Tensor(ref tensor) => Some(tensor.ty),
            Operation::ReplicaIndex => Some(ElementType::U32),
            Operation::Cast(ty) => Some(ty),
            Operation::Truth(_) | Operation::Logical(_) => Some(ElementType::Bool),
            Operation::Unary(op) if op.is_test() => Some(ElementType::Bool),
            Operation::Binary(op) if op.is_comparison() => Some(ElementType::Bool),
            _ => common_type(values),
        };
        let fractional = match operation {
            Operation::Number(value) => value.fract() != 0.0,
            Operation::Unary(op) if !op.accepts(ElementType::I32) => true,
            Operation::Binary(op) if !op.accepts(ElementType::I32) => true,
            _ => values.iter().any(|operand| operand.0.fractional),
        };
        let depth = operands.iter().map(|operand| 1 + operand.0.depth).max().unwrap_or(0);
        Expr(Arc::new(Tree { operation, operands, ty, fractional, depth }))
    }
}

/// The type that these operands meet in. An `f32` gives way to an `f16`, which is allowed only for one element.
pub(super) fn common_type(operands: &[Expr]) -> Option<ElementType> {
    let types = || operands.iter().filter_map(|operand| operand.0.ty);
    types().find(|&ty| ty == ElementType::F16).or_else(|| types().next())
}

impl From<&Tensor> for Expr {
    fn from(tensor: &Tensor) -> Self {
        Self::new(Operation::Tensor(tensor.clone()), Vec::new())
    }
}

impl From<f64> for Expr {
    fn from(value: f64) -> Self {
        Self::new(Operation::Number(value), Vec::new())
    }
}

impl From<bool> for Expr {
    fn from(value: bool) -> Self {
        Self::new(Operation::Truth(value), Vec::new())
    }
}

impl From<&Scalar> for Expr {
    fn from(scalar: &Scalar) -> Self {
        match scalar {
            Scalar::Constant(value) => (*value).into(),
            Scalar::Tensor(tensor) => tensor.with_shape(&[]).into(),
        }
    }
}

impl From<Tensor> for Expr {
    fn from(tensor: Tensor) -> Self {
        Self::new(Operation::Tensor(tensor), Vec::new())
    }
}

macro_rules! operators {
    ($($operator:ident $method:ident $op:ident),*) => {$(
        impl<T: Into<Expr>> std::ops::$operator<T> for Expr {
            type Output = Expr;

            fn $method(self, right: T) -> Expr {
                self.binary(Binary::$op, right)
            }
        }

        impl std::ops::$operator<Expr> for f64 {
            type Output = Expr;

            fn $method(self, right: Expr) -> Expr {
                Expr::from(self).binary(Binary::$op, right)
            }
        }
    )*};
}

operators!(
    Add add Add, Sub sub Subtract, Mul mul Multiply, Div div Divide, Rem rem Remainder,
    BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor, Shl shl ShiftLeft, Shr shr ShiftRight
);

impl std::ops::Neg for Expr {
    type Output = Expr;

    fn neg(self) -> Expr {
        self.unary(Unary::Negative)
    }
}

impl std::ops::Not for Expr {
    type Output = Expr;

    fn not(self) -> Expr {
        self.unary(Unary::Invert)
    }
}
