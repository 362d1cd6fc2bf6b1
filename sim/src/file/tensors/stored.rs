//! The element types of tensor files, of which the IPU has only some.

use half::{bf16, f16};
use isa::ElementType;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Stored {
    Native(ElementType),
    F64,
    Bf16,
    I64,
    U64,
    F8E4M3,
    F8E5M2,
    /// One that cannot be converted, which is an error only if it is used.
    Other(String),
}

impl Stored {
    pub fn named(name: &str) -> Self {
        let foreign = [Self::F64, Self::Bf16, Self::I64, Self::U64, Self::F8E4M3, Self::F8E5M2];
        let known = ElementType::from_name(name).map(Self::Native);
        known
            .or_else(|| foreign.into_iter().find(|ty| ty.name() == name))
            .unwrap_or(Self::Other(name.to_owned()))
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Native(ty) => ty.name(),
            Self::F64 => "f64",
            Self::Bf16 => "bf16",
            Self::I64 => "i64",
            Self::U64 => "u64",
            Self::F8E4M3 => "f8_e4m3",
            Self::F8E5M2 => "f8_e5m2",
            Self::Other(name) => name,
        }
    }

    pub fn size(&self) -> Option<usize> {
        match self {
            Self::Native(ty) => Some(ty.size()),
            Self::F64 | Self::I64 | Self::U64 => Some(8),
            Self::Bf16 => Some(2),
            Self::F8E4M3 | Self::F8E5M2 => Some(1),
            Self::Other(_) => None,
        }
    }

    pub fn is_float(&self) -> bool {
        match self {
            Self::Native(ty) => ty.is_float(),
            Self::F64 | Self::Bf16 | Self::F8E4M3 | Self::F8E5M2 => true,
            Self::I64 | Self::U64 | Self::Other(_) => false,
        }
    }

    /// Whether it is unknown, and not one of NumPy's types for text or for times.
    pub fn is_opaque(&self) -> bool {
        let is_text_or_time = |name: &str| {
            let code = name.trim_start_matches(['<', '>', '|']);
            code.len() < name.len() && code.starts_with(['U', 'S', 'M', 'm'])
        };
        matches!(self, Self::Other(name) if !is_text_or_time(name))
    }

    /// Replaces `values` with these little-endian elements.
    pub fn widen(&self, bytes: &[u8], values: &mut Vec<f64>) {
        fn each<const N: usize>(bytes: &[u8], values: &mut Vec<f64>, value: impl Fn([u8; N]) -> f64) {
            values.extend(bytes.as_chunks().0.iter().map(|&element| value(element)));
        }
        values.clear();
        match self {
            Self::Native(ElementType::F32) => each(bytes, values, |b| f32::from_le_bytes(b).into()),
            Self::Native(ElementType::F16) => each(bytes, values, |b| f16::from_le_bytes(b).to_f64_const()),
            Self::Native(ElementType::I32) => each(bytes, values, |b| i32::from_le_bytes(b).into()),
            Self::Native(ElementType::U32) => each(bytes, values, |b| u32::from_le_bytes(b).into()),
            Self::Native(ElementType::I16) => each(bytes, values, |b| i16::from_le_bytes(b).into()),
            Self::Native(ElementType::U16) => each(bytes, values, |b| u16::from_le_bytes(b).into()),
            Self::Native(ElementType::I8) => each(bytes, values, |b| i8::from_le_bytes(b).into()),
            Self::Native(ElementType::Bool) => each(bytes, values, |[b]| b.min(1).into()),
            Self::Native(_) => each(bytes, values, |[b]| b.into()),
            Self::F64 => each(bytes, values, f64::from_le_bytes),
            Self::Bf16 => each(bytes, values, |b| bf16::from_le_bytes(b).to_f32().into()),
            Self::I64 => each(bytes, values, |b| i64::from_le_bytes(b) as f64),
            Self::U64 => each(bytes, values, |b| u64::from_le_bytes(b) as f64),
            Self::F8E5M2 => each(bytes, values, |[b]| f16::from_le_bytes([0, b]).to_f64_const()),
            Self::F8E4M3 => each(bytes, values, |[b]| e4m3(b)),
            Self::Other(_) => {}
        }
    }
}

/// Moves the bits into an `f16`, whose exponent's bias is greater by 8. This type has no infinity.
fn e4m3(bits: u8) -> f64 {
    let (sign, magnitude) = (u16::from(bits & 0x80), u16::from(bits & 0x7f));
    if magnitude == 0x7f {
        f64::NAN
    } else {
        f16::from_bits(sign << 8 | magnitude << 7).to_f64_const() * 256.0
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn e4m3_has_its_published_extremes() {
        assert_eq!([0x7e, 0xb8, 0x08, 0x01].map(super::e4m3), [448.0, -1.0, 1.0 / 64.0, 1.0 / 512.0]);
    }
}
