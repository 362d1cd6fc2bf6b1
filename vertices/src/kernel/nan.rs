//! Makes NaNs the same on every host.

use isa::ElementType;

/// Gives every NaN the bits of the positive quiet one. Apply it to whatever leaves the simulator:
/// hosts disagree on which NaN an operation returns, though no other result depends on that.
pub fn canonical_nans(ty: ElementType, bytes: &mut [u8]) {
    match ty {
        ElementType::F32 => {
            for element in bytes.as_chunks_mut().0 {
                let is_nan = f32::from_le_bytes(*element).is_nan();
                *element = if is_nan { 0x7fc0_0000_u32.to_le_bytes() } else { *element };
            }
        }
        ElementType::F16 => {
            for element in bytes.as_chunks_mut().0 {
                let is_nan = half::f16::from_le_bytes(*element).is_nan();
                *element = if is_nan { 0x7e00_u16.to_le_bytes() } else { *element };
            }
        }
        _ => {}
    }
}
