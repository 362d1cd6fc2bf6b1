//! Values on the host: a tensor's initial values, or its results.

use half::f16;
use isa::ElementType;

use crate::buffer::Buffer;
use crate::error::{Error, Result};

/// A row-major array on the host.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Array {
    ty: ElementType,
    shape: Vec<usize>,
    buffer: Buffer,
}

impl Array {
    /// An array of `f32` values.
    pub fn from_f32(shape: &[usize], values: &[f32]) -> Result<Self> {
        Self::from_bytes(ElementType::F32, shape, bytemuck::cast_slice(values))
    }

    /// An array of little-endian elements.
    pub fn from_bytes(ty: ElementType, shape: &[usize], bytes: &[u8]) -> Result<Self> {
        let wanted = shape.iter().try_fold(ty.size(), |size, &extent| size.checked_mul(extent));
        if wanted != Some(bytes.len()) {
            let given = bytes.len() / ty.size();
            return Err(Error::invalid(format!("{given} values do not make an array of shape {shape:?}")));
        }
        Ok(Self::from_buffer(ty, shape, Buffer::holding(bytes)))
    }

    /// The type of the elements.
    pub fn element_type(&self) -> ElementType {
        self.ty
    }

    /// The extent of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The elements, little-endian.
    pub fn bytes(&self) -> &[u8] {
        &self.buffer
    }

    /// The elements as `f64`, which holds every type exactly.
    pub fn to_f64(&self) -> Vec<f64> {
        self.bytes().chunks_exact(self.ty.size()).map(|element| decode(self.ty, bits_of(element))).collect()
    }
}

#[doc(hidden)]
impl Array {
    pub fn from_buffer(ty: ElementType, shape: &[usize], buffer: Buffer) -> Self {
        Self { ty, shape: shape.to_vec(), buffer }
    }
}

/// One element's bytes, zero-extended.
pub fn bits_of(element: &[u8]) -> u32 {
    element.iter().rev().fold(0, |bits, &byte| bits << 8 | u32::from(byte))
}

pub fn decode(ty: ElementType, bits: u32) -> f64 {
    match ty {
        ElementType::F32 => f32::from_bits(bits).into(),
        ElementType::F16 => f16::from_bits(bits as u16).into(),
        ElementType::I32 => (bits as i32).into(),
        ElementType::I16 => (bits as i16).into(),
        ElementType::I8 => (bits as i8).into(),
        _ => bits.into(),
    }
}

/// The nearest float, or the same integer. `None` if the type cannot hold the value.
pub fn encode(ty: ElementType, value: f64) -> Option<u32> {
    let bits = match ty {
        ElementType::F32 => (value as f32).to_bits(),
        ElementType::F16 => {
            // `half` ignores the low 32 bits, so a value just above a tie would round as the tie does.
            let sticky = u64::from(value.to_bits() as u32 != 0) << 32;
            f16::from_f64_const(f64::from_bits(value.to_bits() | sticky)).to_bits().into()
        }
        ElementType::Bool => u32::from(value != 0.0),
        _ => wrap(ty, value as i64),
    };
    let back = decode(ty, bits);
    let holds = if ty.is_float() { back.is_finite() == value.is_finite() } else { back == value };
    holds.then_some(bits)
}

/// The low bytes of an integer.
pub fn wrap(ty: ElementType, value: i64) -> u32 {
    value as u32 & (u32::MAX >> (32 - 8 * ty.size()))
}

/// Initial values that are produced on demand, so that a large file is never held twice.
pub trait ArraySource: Send + Sync + std::fmt::Debug {
    /// Writes all the elements, row-major and converted to `ty`. `out` is aligned for `ty`.
    fn read(&self, ty: ElementType, out: &mut [u8]) -> Result<()>;

    fn to_array(&self, ty: ElementType, shape: &[usize]) -> Result<Array> {
        let mut buffer = Buffer::zeroed(shape.iter().product::<usize>() * ty.size());
        self.read(ty, &mut buffer).map(|()| Array::from_buffer(ty, shape, buffer))
    }
}
