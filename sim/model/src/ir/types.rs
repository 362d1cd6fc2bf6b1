//! The types of a model's values, which are wider than the chip's.

use std::fmt;

use isa::ElementType;
use strum::IntoStaticStr;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum DataType {
    F64,
    F32,
    F16,
    Bf16,
    /// An `f32` that stays one when the model runs in `f16`, as a norm's statistics do.
    #[strum(serialize = "f32")]
    KeptF32,
    I64,
    U64,
    I32,
    U32,
    I16,
    U16,
    I8,
    U8,
    Bool,
}

impl DataType {
    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::F64 | Self::F32 | Self::F16 | Self::Bf16 | Self::KeptF32)
    }

    pub fn is_signed_integer(self) -> bool {
        matches!(self, Self::I64 | Self::I32 | Self::I16 | Self::I8)
    }

    pub fn is_integer(self) -> bool {
        !self.is_float() && self != Self::Bool
    }

    /// The bytes of an element in a file.
    pub fn size(self) -> usize {
        match self {
            Self::F64 | Self::I64 | Self::U64 => 8,
            Self::Bf16 => 2,
            _ => self.on_chip(None).size(),
        }
    }

    /// The type that the chip holds it in. `float` is the type that the user chose for floating-point tensors.
    pub fn on_chip(self, float: Option<ElementType>) -> ElementType {
        match self {
            Self::F64 | Self::F32 | Self::Bf16 => float.unwrap_or(ElementType::F32),
            Self::F16 => float.unwrap_or(ElementType::F16),
            Self::KeptF32 => ElementType::F32,
            Self::I64 | Self::I32 => ElementType::I32,
            Self::U64 | Self::U32 => ElementType::U32,
            Self::I16 => ElementType::I16,
            Self::U16 => ElementType::U16,
            Self::I8 => ElementType::I8,
            Self::U8 => ElementType::U8,
            Self::Bool => ElementType::Bool,
        }
    }
}

/// All that is known of a value before the model runs.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TensorType {
    pub ty: DataType,
    pub shape: Vec<usize>,
}

impl TensorType {
    pub fn new(ty: DataType, shape: impl Into<Vec<usize>>) -> Self {
        Self { ty, shape: shape.into() }
    }

    pub fn elements(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn rank(&self) -> usize {
        self.shape.len()
    }
}

impl fmt::Display for TensorType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?}", self.ty.name(), self.shape)
    }
}
