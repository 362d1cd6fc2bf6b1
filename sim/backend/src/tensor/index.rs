//! NumPy's basic indexing, and indices that are read at run time.

use std::ops::{Range, RangeFull};

use smallvec::SmallVec;

use super::shape::{count_elements, from_either_end};
use super::view::{Shift, Tensor};
use crate::error::{Error, Result};
use crate::geometry::Layer;

/// One entry between the brackets of a view. Negative positions count from the end.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Index {
    /// `x[3]`
    At(isize),
    /// `x[start:stop:step]`
    Slice { start: Option<isize>, stop: Option<isize>, step: isize },
    /// `x[None]`
    NewAxis,
    /// `x[...]`
    Ellipsis,
    /// `x[index + offset]`, read at run time. Only `copy` takes such a view.
    Dynamic { index: Tensor, offset: isize },
    /// `x[start + offset : start + offset + len]`, read at run time. Only `copy` takes such a view.
    Window { start: Tensor, offset: isize, len: usize },
}

impl From<isize> for Index {
    fn from(position: isize) -> Self {
        Self::At(position)
    }
}

impl From<Range<isize>> for Index {
    fn from(range: Range<isize>) -> Self {
        Self::Slice { start: Some(range.start), stop: Some(range.end), step: 1 }
    }
}

impl From<RangeFull> for Index {
    fn from(_: RangeFull) -> Self {
        Self::Slice { start: None, stop: None, step: 1 }
    }
}

impl Tensor {
    /// The view that NumPy would give for these indices.
    pub fn index(&self, indices: &[Index]) -> Result<Tensor> {
        let old = self.top();
        let consumed =
            indices.iter().filter(|index| !matches!(index, Index::NewAxis | Index::Ellipsis)).count();
        let Some(untouched) = old.shape.len().checked_sub(consumed) else {
            return Err(Error::invalid(format!("{consumed} indices are too many for {}", self.describe())));
        };
        let ellipses = indices.iter().filter(|index| matches!(index, Index::Ellipsis)).count();
        if ellipses > 1 {
            return Err(Error::invalid("a view can have only one `...`"));
        }
        let mut top = Layer { offset: old.offset, shape: SmallVec::new(), strides: SmallVec::new() };
        let mut shifts = Vec::new();
        let mut axis = 0;
        for index in indices.iter().chain((ellipses == 0).then_some(&Index::Ellipsis)) {
            let mut keep = |extent: usize, stride: i64| {
                top.shape.push(extent);
                top.strides.push(stride);
            };
            match *index {
                Index::NewAxis => {
                    keep(1, 0);
                    continue;
                }
                Index::Ellipsis => {
                    (axis..axis + untouched).for_each(|axis| keep(old.shape[axis], old.strides[axis]));
                    axis += untouched;
                    continue;
                }
                Index::At(position) => {
                    let position = from_either_end(position, old.shape[axis]).ok_or_else(|| {
                        Error::invalid(format!(
                            "index {position} is outside axis {axis} of {}",
                            self.describe()
                        ))
                    })?;
                    top.offset += position as i64 * old.strides[axis];
                }
                Index::Slice { start, stop, step } => {
                    let (first, len) = slice(start, stop, step, old.shape[axis])?;
                    keep(len, old.strides[axis] * if len > 1 { step as i64 } else { 1 });
                    top.offset += first * old.strides[axis];
                }
                Index::Dynamic { ref index, offset } => shifts.push(self.shift(axis, index, offset, 1)?),
                Index::Window { ref start, offset, len } => {
                    shifts.push(self.shift(axis, start, offset, len)?);
                    keep(len, old.strides[axis]);
                }
            }
            axis += 1;
        }
        count_elements(&top.shape)?;
        let mut view = self.with_top(top);
        view.shifts.extend(shifts);
        Ok(view)
    }

    fn shift(&self, axis: usize, index: &Tensor, bias: isize, len: usize) -> Result<Shift> {
        if !index.ty.is_integer() || index.elements() != 1 || !index.shifts.is_empty() {
            return Err(Error::invalid(format!("{} cannot be an index", index.describe()))
                .with_help("a run-time index is an integer tensor of one element"));
        }
        let Some(spare) = self.shape()[axis].checked_sub(len) else {
            return Err(Error::invalid(format!("axis {axis} of {} is shorter than {len}", self.describe())));
        };
        let (layer, stride) = (self.layers.len() - 1, self.top().strides[axis]);
        Ok(Shift { index: index.clone(), bias: bias as i64, choices: spare as u64 + 1, layer, stride })
    }
}

/// The first position and the length of a Python slice.
fn slice(start: Option<isize>, stop: Option<isize>, step: isize, extent: usize) -> Result<(i64, usize)> {
    if step == 0 {
        return Err(Error::invalid("a slice's step cannot be 0"));
    }
    let extent = extent as isize;
    let (low, high) = if step > 0 { (0, extent) } else { (-1, extent - 1) };
    let clamp = |end: isize| if end < 0 { end + extent } else { end }.clamp(low, high);
    let (first, last) = if step > 0 { (low, high) } else { (high, low) };
    let (start, stop) = (start.map_or(first, clamp), stop.map_or(last, clamp));
    let len = (((stop - start) * step.signum()).max(0) as usize).div_ceil(step.unsigned_abs());
    Ok((if len == 0 { 0 } else { start as i64 }, len))
}
