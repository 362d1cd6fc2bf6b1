//! Element-wise expressions. One of them is one pass over its operands on the chip.

use std::sync::Arc;

use strum::IntoStaticStr;

use super::number::Number;
use super::types::DataType;

index_vec::define_index_type! {
    /// One of a model's values.
    pub struct ValueId = u32;
}

/// An expression whose leaves are an op's inputs, by position, or the values that will become those.
#[derive(Clone, Debug, PartialEq)]
pub enum Term<Leaf> {
    Operand(Leaf),
    /// It takes the type of what it meets.
    Literal(f64),
    Apply(Function, Arc<[Term<Leaf>]>),
}

/// An expression on values, as an importer or a gradient rule writes it.
pub type Expression = Term<ValueId>;

/// Named as in NumPy, and as in a program's expressions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Function {
    Add,
    /// An add of an attention mask, whose result stops at the least finite number, and is then no overflow.
    #[strum(serialize = "add")]
    AddMask,
    Subtract,
    Multiply,
    /// Integers round towards 0.
    Divide,
    /// The remainder with the sign of the left side.
    Fmod,
    Power,
    Maximum,
    Minimum,
    Less,
    LessEqual,
    Greater,
    GreaterEqual,
    Equal,
    NotEqual,
    #[strum(serialize = "bitwise_and")]
    And,
    #[strum(serialize = "bitwise_or")]
    Or,
    #[strum(serialize = "logical_not")]
    Not,
    Negative,
    Abs,
    Sign,
    Sqrt,
    Reciprocal,
    Exp,
    Expm1,
    Log,
    Log1p,
    Sin,
    Cos,
    Tanh,
    Sigmoid,
    Erf,
    Floor,
    Ceil,
    /// Rounds a half to the even neighbour.
    Rint,
    Isnan,
    Isinf,
    Where,
    /// Of a value, a lower and an upper bound.
    Clip,
    Cast(DataType),
}

impl Function {
    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn gives_bool(self) -> bool {
        use Function::{Equal, Greater, GreaterEqual, Isinf, Isnan, Less, LessEqual, NotEqual};
        matches!(self, Less | LessEqual | Greater | GreaterEqual | Equal | NotEqual | Isnan | Isinf)
    }

    /// The result for one element. `None` for an integer that is divided by 0.
    pub(super) fn apply(self, operands: [Number; 3]) -> Option<Number> {
        match (self, operands) {
            (Self::Where, [condition, then, otherwise]) => {
                Some(if condition.is_true() { then } else { otherwise })
            }
            (Self::Clip, [x, low, high]) => {
                Self::Minimum.apply([Self::Maximum.apply([x, low, low])?, high, high])
            }
            (Self::Cast(ty), [x, ..]) => Some(x.cast(ty)),
            (Self::Divide | Self::Fmod, [Number::Integer(_), Number::Integer(0), _]) => None,
            (_, [Number::Integer(a), Number::Integer(b), _]) if let Some(exact) = self.on_integers(a, b) => {
                Some(exact.into())
            }
            (_, [a, b, _]) => Some(self.on_floats(a.to_f64(), b.to_f64())),
        }
    }

    /// The functions that would lose digits past 2^53, or that differ on integers.
    fn on_integers(self, a: i64, b: i64) -> Option<i64> {
        Some(match self {
            Self::Add => a.wrapping_add(b),
            Self::Subtract => a.wrapping_sub(b),
            Self::Multiply => a.wrapping_mul(b),
            Self::Divide => a.wrapping_div(b),
            Self::Fmod => a.wrapping_rem(b),
            Self::Power => a.wrapping_pow(b.try_into().ok()?),
            Self::Maximum => a.max(b),
            Self::Minimum => a.min(b),
            Self::Less => (a < b).into(),
            Self::LessEqual => (a <= b).into(),
            Self::Greater => (a > b).into(),
            Self::GreaterEqual => (a >= b).into(),
            Self::Equal => (a == b).into(),
            Self::NotEqual => (a != b).into(),
            Self::Negative => a.wrapping_neg(),
            Self::Abs => a.wrapping_abs(),
            _ => return None,
        })
    }

    fn on_floats(self, a: f64, b: f64) -> Number {
        match self {
            Self::Add | Self::AddMask => (a + b).into(),
            Self::Subtract => (a - b).into(),
            Self::Multiply => (a * b).into(),
            Self::Divide => (a / b).into(),
            Self::Fmod => (a % b).into(),
            Self::Power => libm::pow(a, b).into(),
            Self::Maximum | Self::Minimum if a.is_nan() || b.is_nan() => f64::NAN.into(),
            Self::Maximum => a.max(b).into(),
            Self::Minimum => a.min(b).into(),
            Self::Less => (a < b).into(),
            Self::LessEqual => (a <= b).into(),
            Self::Greater => (a > b).into(),
            Self::GreaterEqual => (a >= b).into(),
            Self::Equal => (a == b).into(),
            Self::NotEqual => (a != b).into(),
            Self::And => (a != 0.0 && b != 0.0).into(),
            Self::Or => (a != 0.0 || b != 0.0).into(),
            Self::Not => (a == 0.0).into(),
            Self::Negative => (-a).into(),
            Self::Abs => a.abs().into(),
            Self::Sign => (if a == 0.0 { a } else { a.signum() }).into(),
            Self::Sqrt => a.sqrt().into(),
            Self::Reciprocal => a.recip().into(),
            Self::Exp => libm::exp(a).into(),
            Self::Expm1 => libm::expm1(a).into(),
            Self::Log => libm::log(a).into(),
            Self::Log1p => libm::log1p(a).into(),
            Self::Sin => libm::sin(a).into(),
            Self::Cos => libm::cos(a).into(),
            Self::Tanh => libm::tanh(a).into(),
            Self::Sigmoid => (1.0 + libm::exp(-a)).recip().into(),
            Self::Erf => libm::erf(a).into(),
            Self::Floor => a.floor().into(),
            Self::Ceil => a.ceil().into(),
            Self::Rint => a.round_ties_even().into(),
            Self::Isnan => a.is_nan().into(),
            Self::Isinf => a.is_infinite().into(),
            Self::Where | Self::Clip | Self::Cast(_) => unreachable!("`apply` has dealt with these"),
        }
    }
}

impl<Leaf: Copy> Term<Leaf> {
    pub fn unary(self, function: Function) -> Self {
        Self::Apply(function, [self].into())
    }

    pub fn binary(self, function: Function, right: impl Into<Self>) -> Self {
        Self::Apply(function, [self, right.into()].into())
    }

    /// `then` where this is true, and `otherwise` elsewhere.
    pub fn select(self, then: impl Into<Self>, otherwise: impl Into<Self>) -> Self {
        Self::Apply(Function::Where, [self, then.into(), otherwise.into()].into())
    }

    pub fn cast(self, ty: DataType) -> Self {
        self.unary(Function::Cast(ty))
    }

    pub fn clip(self, low: impl Into<Self>, high: impl Into<Self>) -> Self {
        Self::Apply(Function::Clip, [self, low.into(), high.into()].into())
    }

    /// The same expression on other leaves.
    pub fn with_leaves<Other>(&self, replace: &mut impl FnMut(Leaf) -> Term<Other>) -> Term<Other> {
        match self {
            Self::Operand(leaf) => replace(*leaf),
            Self::Literal(number) => Term::Literal(*number),
            Self::Apply(function, operands) => {
                Term::Apply(*function, operands.iter().map(|operand| operand.with_leaves(replace)).collect())
            }
        }
    }

    /// The type of its result. `None` if only literals decide it.
    pub fn data_type(&self, leaf: &impl Fn(Leaf) -> DataType) -> Option<DataType> {
        match self {
            Self::Operand(operand) => Some(leaf(*operand)),
            Self::Literal(_) => None,
            Self::Apply(Function::Cast(ty), _) => Some(*ty),
            Self::Apply(function, _) if function.gives_bool() => Some(DataType::Bool),
            Self::Apply(function, operands) => operands[usize::from(*function == Function::Where)..]
                .iter()
                .find_map(|term| term.data_type(leaf)),
        }
    }

    /// Its value for one element. `None` if an integer is divided by 0.
    pub fn evaluate(&self, leaf: &impl Fn(Leaf) -> Number) -> Option<Number> {
        match self {
            Self::Operand(operand) => Some(leaf(*operand)),
            // A whole number keeps an integer exact, and meets a float as well as a float would.
            Self::Literal(number) if number.fract() == 0.0 && number.abs() < 2f64.powi(53) => {
                Some((*number as i64).into())
            }
            Self::Literal(number) => Some((*number).into()),
            Self::Apply(function, operands) => {
                let mut numbers = [Number::Integer(1); 3];
                for (number, operand) in numbers.iter_mut().zip(operands.iter()) {
                    *number = operand.evaluate(leaf)?;
                }
                function.apply(numbers)
            }
        }
    }
}

impl<Leaf> From<f64> for Term<Leaf> {
    fn from(number: f64) -> Self {
        Self::Literal(number)
    }
}

impl From<ValueId> for Expression {
    fn from(value: ValueId) -> Self {
        Self::Operand(value)
    }
}

macro_rules! operators {
    ($($operator:ident $method:ident $function:ident),*) => {$(
        impl<T: Into<Expression>> std::ops::$operator<T> for Expression {
            type Output = Expression;

            fn $method(self, right: T) -> Expression {
                self.binary(Function::$function, right)
            }
        }
    )*};
}

operators!(Add add Add, Sub sub Subtract, Mul mul Multiply, Div div Divide, BitAnd bitand And, BitOr bitor Or);

impl std::ops::Neg for Expression {
    type Output = Expression;

    fn neg(self) -> Expression {
        self.unary(Function::Negative)
    }
}
