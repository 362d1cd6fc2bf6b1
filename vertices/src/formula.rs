//! A typed element-wise expression: the one description that both a vertex's values and its cost come from.

use isa::ElementType;
use strum::{EnumString, IntoStaticStr, VariantArray};

/// An expression whose types are settled. Every conversion is an explicit [`Op::Cast`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Formula {
    pub inputs: Vec<FormulaInput>,
    /// Operands come before their users. The last node is the result.
    pub nodes: Vec<FormulaNode>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FormulaInput {
    pub ty: ElementType,
    /// Whether the input is one value that meets every element.
    pub scalar: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FormulaNode {
    pub op: Op,
    /// The type of the result.
    pub ty: ElementType,
}

/// Operands are indices into [`Formula::nodes`]. Both sides of a binary op have one type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    Input(usize),
    /// The element's bytes in memory, zero-extended.
    Constant(u32),
    /// A cast is kept even where the types agree, since any cast makes the chip's loop scalar.
    Cast(usize),
    Unary(Unary, usize),
    Binary(Binary, usize, usize),
    /// A `bool` condition, then the values for true and for false.
    Select(usize, usize, usize),
    /// A value, then its lower and upper bounds.
    Clip(usize, usize, usize),
}

/// Named as in NumPy. `Invert` flips an integer's bits, and negates a `bool`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, EnumString, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum Unary {
    Negative,
    Abs,
    Sign,
    Square,
    Relu,
    Invert,
    Sqrt,
    Rsqrt,
    Cbrt,
    Reciprocal,
    Exp,
    Exp2,
    Expm1,
    Log,
    Log1p,
    Sin,
    Cos,
    Tan,
    Arcsin,
    Tanh,
    Sigmoid,
    Erf,
    Gelu,
    Floor,
    Ceil,
    Trunc,
    Rint,
    Round,
    IsNan,
    IsInf,
    IsFinite,
}

/// Named as in NumPy, but `Remainder` is C's, with the sign of its left side.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, EnumString, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Binary {
    Add,
    Subtract,
    Multiply,
    Divide,
    #[strum(serialize = "fmod")]
    Remainder,
    Power,
    Maximum,
    Minimum,
    #[strum(serialize = "arctan2")]
    Arctan2,
    #[strum(serialize = "bitwise_and")]
    And,
    #[strum(serialize = "bitwise_or")]
    Or,
    #[strum(serialize = "bitwise_xor")]
    Xor,
    #[strum(serialize = "left_shift")]
    ShiftLeft,
    #[strum(serialize = "right_shift")]
    ShiftRight,
    Less,
    LessEqual,
    Greater,
    GreaterEqual,
    Equal,
    NotEqual,
}

/// How a reduction combines its elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, EnumString, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Reduction {
    Sum,
    SquareSum,
    Max,
    Min,
    Product,
}

impl Unary {
    pub const ALL: &[Self] = Self::VARIANTS;

    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn from_name(name: &str) -> Option<Self> {
        name.parse().ok()
    }

    pub fn accepts(self, ty: ElementType) -> bool {
        match self {
            Self::Invert => !ty.is_float(),
            Self::Negative | Self::Abs | Self::Sign | Self::Square | Self::Relu => ty != ElementType::Bool,
            _ => ty.is_float(),
        }
    }

    pub fn is_test(self) -> bool {
        matches!(self, Self::IsNan | Self::IsInf | Self::IsFinite)
    }
}

impl Binary {
    pub const ALL: &[Self] = Self::VARIANTS;

    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn from_name(name: &str) -> Option<Self> {
        name.parse().ok()
    }

    pub fn accepts(self, ty: ElementType) -> bool {
        match self {
            Self::Arctan2 => ty.is_float(),
            Self::And | Self::Or | Self::Xor => !ty.is_float(),
            Self::ShiftLeft | Self::ShiftRight => ty.is_integer(),
            Self::Maximum | Self::Minimum => true,
            _ => self.is_comparison() || ty != ElementType::Bool,
        }
    }

    pub fn is_comparison(self) -> bool {
        use Binary::{Equal, Greater, GreaterEqual, Less, LessEqual, NotEqual};
        matches!(self, Less | LessEqual | Greater | GreaterEqual | Equal | NotEqual)
    }
}

impl Reduction {
    pub const ALL: &[Self] = Self::VARIANTS;

    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn from_name(name: &str) -> Option<Self> {
        name.parse().ok()
    }
}

impl Op {
    /// The nodes that this one reads, in order.
    pub fn operands(self) -> impl Iterator<Item = usize> {
        let (all, count) = match self {
            Self::Input(_) | Self::Constant(_) => ([0; 3], 0),
            Self::Cast(a) | Self::Unary(_, a) => ([a, 0, 0], 1),
            Self::Binary(_, a, b) => ([a, b, 0], 2),
            Self::Select(a, b, c) | Self::Clip(a, b, c) => ([a, b, c], 3),
        };
        all.into_iter().take(count)
    }

    /// Returns the same operation on other nodes.
    pub fn with_operands(self, mut new: impl FnMut(usize) -> usize) -> Self {
        match self {
            Self::Input(_) | Self::Constant(_) => self,
            Self::Cast(a) => Self::Cast(new(a)),
            Self::Unary(op, a) => Self::Unary(op, new(a)),
            Self::Binary(op, a, b) => Self::Binary(op, new(a), new(b)),
            Self::Select(a, b, c) => Self::Select(new(a), new(b), new(c)),
            Self::Clip(a, b, c) => Self::Clip(new(a), new(b), new(c)),
        }
    }

    pub fn is_leaf(self) -> bool {
        matches!(self, Self::Input(_) | Self::Constant(_))
    }
}

impl Formula {
    /// Adds a node and returns its index.
    pub fn push(&mut self, op: Op, ty: ElementType) -> usize {
        self.nodes.push(FormulaNode { op, ty });
        self.nodes.len() - 1
    }

    /// Adds an input, and returns the index of the node that reads it.
    pub fn input(&mut self, ty: ElementType, scalar: bool) -> usize {
        self.inputs.push(FormulaInput { ty, scalar });
        self.push(Op::Input(self.inputs.len() - 1), ty)
    }

    pub fn result_type(&self) -> ElementType {
        self.nodes[self.nodes.len() - 1].ty
    }

    /// Whether any input, constant or operation has this type.
    pub fn uses(&self, ty: ElementType) -> bool {
        self.nodes.iter().any(|node| node.ty == ty)
    }

    /// How many operations it has, casts included.
    pub fn operations(&self) -> usize {
        self.nodes.iter().filter(|node| !node.op.is_leaf()).count()
    }

    /// For each node, whether it has one value for all elements.
    pub fn uniform_nodes(&self) -> Vec<bool> {
        let mut uniform: Vec<bool> = Vec::with_capacity(self.nodes.len());
        for node in &self.nodes {
            uniform.push(match node.op {
                Op::Input(index) => self.inputs[index].scalar,
                op => op.operands().all(|operand| uniform[operand]),
            });
        }
        uniform
    }
}
