//! Arithmetic on shapes.

use crate::error::{ModelError, Result};
use crate::limits::{AXES, ELEMENTS};

/// The elements of a shape, if it is within the limits. An empty axis does not excuse the others.
pub fn count_elements(shape: &[usize]) -> Result<usize> {
    if shape.len() > AXES {
        return Err(ModelError::limit(format!("a tensor has {} axes, and the most is {AXES}", shape.len())));
    } else if shape.iter().fold(1_usize, |all, &extent| all.saturating_mul(extent.max(1))) > ELEMENTS {
        return Err(ModelError::limit(format!("the shape {shape:?} has more than 2^48 elements")));
    }
    Ok(shape.iter().product())
}

/// The shape that NumPy broadcasts two to, if they agree.
pub fn broadcast_shapes(a: &[usize], b: &[usize]) -> Option<Vec<usize>> {
    let (longer, shorter) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    let mut shape = longer.to_vec();
    for (extent, &other) in shape.iter_mut().rev().zip(shorter.iter().rev()) {
        if *extent == 1 {
            *extent = other;
        } else if other != 1 && other != *extent {
            return None;
        }
    }
    Some(shape)
}

/// One of `count` positions, which is counted from the end if it is negative.
pub fn from_either_end(position: i64, count: usize) -> Option<usize> {
    let position = if position < 0 { position + count as i64 } else { position };
    usize::try_from(position).ok().filter(|&position| position < count)
}

/// Calls `visit` with each index of a shape, in row-major order.
pub(super) fn for_each_index(shape: &[usize], mut visit: impl FnMut(&[usize])) {
    let mut index = vec![0; shape.len()];
    for _ in 0..shape.iter().product::<usize>() {
        visit(&index);
        for (position, &extent) in index.iter_mut().zip(shape).rev() {
            *position += 1;
            if *position < extent {
                break;
            }
            *position = 0;
        }
    }
}
