//! Arithmetic on shapes and on positions along an axis.

use crate::error::{Error, Result};
use crate::limits::{AXES, ELEMENTS};

/// The elements of a shape that is within the limits.
pub fn count_elements(shape: &[usize]) -> Result<u64> {
    if shape.len() > AXES {
        return Err(Error::limit(format!("a tensor may have {AXES} axes, not {}", shape.len()))
            .with_help("merge some of them"));
    }
    let span = shape.iter().fold(1u64, |all, &extent| all.saturating_mul(extent.max(1) as u64));
    if span > ELEMENTS {
        return Err(Error::limit(format!("the shape {shape:?} is too large to simulate"))
            .with_help(format!("a tensor may have 2^{} elements", ELEMENTS.ilog2())));
    }
    Ok(if shape.contains(&0) { 0 } else { span })
}

pub(super) fn from_either_end(position: isize, extent: usize) -> Option<usize> {
    let position = if position < 0 { extent.checked_add_signed(position)? } else { position as usize };
    (position < extent).then_some(position)
}
