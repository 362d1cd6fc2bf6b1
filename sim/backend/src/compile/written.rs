//! The parts of variables that have been written, and whether they add up to what is later read.

use crate::geometry::{Nest, union_size};
use crate::ids::Position;
use crate::limits::ELEMENTS;
use crate::program::LoopIndex;
use crate::tensor::Tensor;

/// How many parts a read is compared with, and how often parts that overlap are counted again. Past these,
/// a variable is taken to need its older values, which costs memory but never a value.
const MOST_COMPARED: usize = 64;
const MOST_RECOUNTS: u32 = 16;

/// All the parts that any variable has had written. Each links to the one written before it, so a variable's
/// [`Parts`] can be saved and restored by copying.
#[derive(Default)]
pub(super) struct PartList(Vec<(Tensor, Option<usize>)>);

/// Some writes to one variable that every path to here passes.
#[derive(Clone, Copy)]
pub(super) struct Parts {
    /// Where the earliest of them is.
    pub first: Position,
    latest: usize,
    count: usize,
    /// They cover at most this many elements.
    elements: u64,
    recounts: u32,
}

impl PartList {
    /// The parts with one more, and whether they now cover their variable.
    pub fn add(&mut self, earlier: Option<Parts>, view: &Tensor, position: Position) -> (Parts, bool) {
        self.0.push((view.clone(), earlier.map(|parts| parts.latest)));
        let latest = self.0.len() - 1;
        let mut parts =
            earlier.unwrap_or(Parts { first: position, latest, count: 0, elements: 0, recounts: 0 });
        (parts.first, parts.latest) = (parts.first.min(position), latest);
        (parts.count, parts.elements) = (parts.count + 1, parts.elements.saturating_add(view.elements()));
        if parts.elements < view.var_len || parts.recounts == MOST_RECOUNTS {
            return (parts, false);
        }
        (parts.elements, parts.recounts) = (union_size(&self.footprint(parts)), parts.recounts + 1);
        (parts, parts.elements == view.var_len)
    }

    /// Whether every element of a fixed view is in these parts.
    pub fn contain(&self, parts: Parts, view: &Tensor) -> bool {
        if self.views(parts).take(MOST_COMPARED).any(|part| part.walks_like(view)) {
            return true;
        } else if parts.count > MOST_COMPARED || view.covers_variable() || !view.shifts.is_empty() {
            return false;
        }
        let written = self.footprint(parts);
        union_size(&written) == union_size(&[written, view.footprint()].concat())
    }

    fn views(&self, parts: Parts) -> impl Iterator<Item = &Tensor> {
        std::iter::successors(Some(parts.latest), |&part| self.0[part].1).map(|part| &self.0[part].0)
    }

    fn footprint(&self, parts: Parts) -> Vec<Nest> {
        self.views(parts).flat_map(Tensor::footprint).collect()
    }
}

/// All that a view reaches as a loop's index takes its values: the same view with one more axis, and without
/// that run-time index. `None` if that cannot be told, or if the index leaves the tensor.
pub(super) fn swept(view: &Tensor, index: LoopIndex, trips: u64) -> Option<Tensor> {
    let (first, step) = (i64::from(index.first), i64::from(index.step));
    let last = first + step * (trips as i64 - 1);
    let (mut swept, mut top, mut stride) = (view.clone(), view.top().clone(), 0);
    for shift in swept.shifts.extract_if(.., |shift| shift.index.var == index.var) {
        if shift.layer + 1 < view.layers.len()
            || !shift.allowed().contains(&first)
            || !shift.allowed().contains(&last)
        {
            return None;
        }
        top.offset += (first + shift.bias) * shift.stride;
        stride += if trips > 1 { step * shift.stride } else { 0 };
    }
    if stride != 0 {
        view.elements().checked_mul(trips).filter(|&elements| elements <= ELEMENTS)?;
        top.shape.insert(0, trips as usize);
        top.strides.insert(0, stride);
    }
    Some(swept.with_top(top))
}
