//! Converts a block of a file's elements to a tensor's type.

use backend::array::encode;
use half::f16;
use half::slice::HalfFloatSliceExt;
use isa::ElementType;

use super::stored::Stored;

/// The position in its block, and the value, of an element that the type cannot hold.
pub(super) struct Unrepresentable(pub usize, pub f64);

/// Both `from` and `to` are little-endian and aligned, and have as many elements.
pub(super) fn convert(
    stored: &Stored,
    from: &[u8],
    ty: ElementType,
    to: &mut [u8],
) -> Result<(), Unrepresentable> {
    match (stored, ty) {
        (Stored::Native(same), _) if *same == ty && ty != ElementType::Bool => to.copy_from_slice(from),
        (Stored::Native(ElementType::F16), ElementType::F32) => {
            bytemuck::cast_slice::<_, f16>(from).convert_to_f32_slice(bytemuck::cast_slice_mut(to));
        }
        (Stored::Native(ElementType::F32), ElementType::F16) if all_fit_f16(bytemuck::cast_slice(from)) => {
            bytemuck::cast_slice_mut::<_, f16>(to).convert_from_f32_slice(bytemuck::cast_slice(from));
        }
        (Stored::Bf16, ElementType::F32) => {
            for (wide, &[low, high]) in to.as_chunks_mut().0.iter_mut().zip(from.as_chunks().0) {
                *wide = [0, 0, low, high];
            }
        }
        _ => {
            let mut values = Vec::new();
            stored.widen(from, &mut values);
            return match ty.size() {
                1 => narrow::<1>(&values, ty, to),
                2 => narrow::<2>(&values, ty, to),
                _ => narrow::<4>(&values, ty, to),
            };
        }
    }
    Ok(())
}

/// With no early exit, so that it vectorises.
fn all_fit_f16(values: &[f32]) -> bool {
    values.iter().fold(true, |fit, value| fit & (value.abs() <= f16::MAX.to_f32_const()))
}

fn narrow<const SIZE: usize>(values: &[f64], ty: ElementType, to: &mut [u8]) -> Result<(), Unrepresentable> {
    for (position, (&value, element)) in values.iter().zip(to.as_chunks_mut::<SIZE>().0).enumerate() {
        let bits = encode(ty, value).ok_or(Unrepresentable(position, value))?;
        element.copy_from_slice(&bits.to_le_bytes()[..SIZE]);
    }
    Ok(())
}
