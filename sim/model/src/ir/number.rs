//! One element of a constant, at full width.

use half::{bf16, f16};

use super::types::DataType;

/// A boolean is the integer 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Integer(i64),
    Float(f64),
}

impl Number {
    pub fn to_f64(self) -> f64 {
        match self {
            Self::Integer(integer) => integer as f64,
            Self::Float(float) => float,
        }
    }

    /// A float is cut towards 0.
    pub fn to_i64(self) -> i64 {
        match self {
            Self::Integer(integer) => integer,
            Self::Float(float) => float as i64,
        }
    }

    pub fn is_true(self) -> bool {
        self.to_f64() != 0.0
    }

    /// What a tensor of this type holds in its place: floats round, and integers wrap.
    #[must_use]
    pub fn cast(self, ty: DataType) -> Self {
        let (float, integer) = (self.to_f64(), self.to_i64());
        match ty {
            DataType::F64 => Self::Float(float),
            DataType::F32 | DataType::KeptF32 => Self::Float(f64::from(float as f32)),
            DataType::F16 => Self::Float(f16::from_f64(float).into()),
            DataType::Bf16 => Self::Float(bf16::from_f64(float).into()),
            DataType::I64 | DataType::U64 => Self::Integer(integer),
            DataType::I32 => Self::Integer((integer as i32).into()),
            DataType::U32 => Self::Integer((integer as u32).into()),
            DataType::I16 => Self::Integer((integer as i16).into()),
            DataType::U16 => Self::Integer((integer as u16).into()),
            DataType::I8 => Self::Integer((integer as i8).into()),
            DataType::U8 => Self::Integer((integer as u8).into()),
            DataType::Bool => self.is_true().into(),
        }
    }

    /// Reads an element as a file holds it, little-endian.
    pub fn from_bytes(ty: DataType, bytes: &[u8]) -> Self {
        let bits = bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
        match ty {
            DataType::F64 => Self::Float(f64::from_bits(bits)),
            DataType::F32 | DataType::KeptF32 => Self::Float(f32::from_bits(bits as u32).into()),
            DataType::F16 => Self::Float(f16::from_bits(bits as u16).into()),
            DataType::Bf16 => Self::Float(bf16::from_bits(bits as u16).into()),
            // It is too large for the chip either way, and must not turn negative.
            DataType::U64 => Self::Integer(bits.try_into().unwrap_or(i64::MAX)),
            _ => Self::Integer(bits as i64).cast(ty),
        }
    }
}

impl From<bool> for Number {
    fn from(truth: bool) -> Self {
        Self::Integer(truth.into())
    }
}

impl From<i64> for Number {
    fn from(integer: i64) -> Self {
        Self::Integer(integer)
    }
}

impl From<usize> for Number {
    fn from(count: usize) -> Self {
        Self::Integer(count as i64)
    }
}

impl From<f64> for Number {
    fn from(float: f64) -> Self {
        Self::Float(float)
    }
}
