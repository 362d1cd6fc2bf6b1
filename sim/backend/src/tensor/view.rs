//! A tensor: a view of a variable's elements, which never copies them.

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use isa::ElementType;
use smallvec::{SmallVec, smallvec};

use super::shape::{count_elements, from_either_end};
use crate::error::{Error, Result};
use crate::geometry::{Layer, Layout, Nest, locate};
use crate::ids::VarId;

/// The walk of a piece that gives each element's row-major index in the view.
pub const INDEX: usize = 0;
/// The walk of a piece that gives each element's place in its tile's share.
pub const PLACE: usize = 1;

/// A view of a tensor in a `Graph`. It is cheap to clone, and can be read and written.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Tensor {
    #[doc(hidden)]
    pub graph: u64,
    #[doc(hidden)]
    pub var: VarId,
    #[doc(hidden)]
    pub var_len: u64,
    #[doc(hidden)]
    pub name: Arc<str>,
    #[doc(hidden)]
    pub ty: ElementType,
    /// The first maps into the variable, and each later one into the one before it.
    #[doc(hidden)]
    pub layers: SmallVec<[Layer; 1]>,
    #[doc(hidden)]
    pub shifts: Vec<Shift>,
}

/// A part of a layer's offset that is known only at run time.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Shift {
    pub index: Tensor,
    pub bias: i64,
    /// How many values `index + bias` may take, from 0.
    pub choices: u64,
    pub layer: usize,
    pub stride: i64,
}

impl Shift {
    /// The values that the index itself may take.
    pub fn allowed(&self) -> RangeInclusive<i64> {
        self.bias.saturating_neg()..=(self.choices as i64 - 1).saturating_sub(self.bias)
    }
}

impl Tensor {
    /// The extent of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.top().shape
    }

    /// The type of the elements.
    pub fn element_type(&self) -> ElementType {
        self.ty
    }

    /// The same elements in row-major order under another shape, of which one extent may be -1.
    pub fn reshape(&self, shape: &[isize]) -> Result<Tensor> {
        let wrong = || {
            Error::invalid(format!("cannot reshape {} to {shape:?}", self.describe())).with_help(format!(
                "the new shape must hold {} elements; one extent may be -1",
                self.elements()
            ))
        };
        let given = shape.iter().filter(|&&extent| extent != -1);
        let known = given.clone().map(|&extent| usize::try_from(extent)).collect::<Result<Vec<_>, _>>();
        count_elements(&vec![1; shape.len()])?;
        let known = count_elements(&known.map_err(|_| wrong())?).map_err(|_| wrong())?;
        let inferred = match shape.len() - given.count() {
            0 if known == self.elements() => 0,
            1 if known > 0 && self.elements().is_multiple_of(known) => self.elements() / known,
            _ => return Err(wrong()),
        };
        let shape: Vec<usize> =
            shape.iter().map(|&extent| usize::try_from(extent).unwrap_or(inferred as usize)).collect();
        Ok(self.with_shape(&shape))
    }

    /// The axes in the given order. An empty order reverses them, as `.T` does.
    pub fn transpose(&self, axes: &[isize]) -> Result<Tensor> {
        let rank = self.shape().len();
        if axes.is_empty() {
            return Ok(self.permute(&(0..rank).rev().collect::<Vec<_>>()));
        }
        let order = axes.iter().map(|&axis| self.axis(axis)).collect::<Result<Vec<_>>>()?;
        if order.len() != rank || !(0..rank).all(|axis| order.contains(&axis)) {
            return Err(Error::invalid(format!("cannot transpose {} by {axes:?}", self.describe()))
                .with_help(format!("name each of its {rank} axes once")));
        }
        Ok(self.permute(&order))
    }
}

#[doc(hidden)]
impl Tensor {
    /// The layer that has the view's own shape.
    pub fn top(&self) -> &Layer {
        &self.layers[self.layers.len() - 1]
    }

    pub fn with_top(&self, top: Layer) -> Tensor {
        let mut view = self.clone();
        view.layers[self.layers.len() - 1] = top;
        view
    }

    pub fn elements(&self) -> u64 {
        self.top().elements()
    }

    pub fn bytes(&self) -> u64 {
        self.elements() * self.ty.size() as u64
    }

    pub fn describe(&self) -> String {
        format!("`{}` ({} {:?})", self.name, self.ty, self.shape())
    }

    /// An axis as NumPy counts them, from the end if negative.
    pub fn axis(&self, axis: isize) -> Result<usize> {
        let rank = self.shape().len();
        from_either_end(axis, rank).ok_or_else(|| {
            Error::invalid(format!("{} has no axis {axis}", self.describe()))
                .with_help(format!("it has {rank} axes, counted from 0"))
        })
    }

    pub fn with_shape(&self, shape: &[usize]) -> Tensor {
        self.top().reshape(shape).map(|top| self.with_top(top)).unwrap_or_else(|| {
            let mut view = self.clone();
            view.layers.push(Layer::row_major(shape));
            view
        })
    }

    pub fn flatten(&self) -> Tensor {
        self.with_shape(&[self.elements() as usize])
    }

    pub fn permute(&self, order: &[usize]) -> Tensor {
        let top = self.top();
        let (shape, strides) = order.iter().map(|&axis| (top.shape[axis], top.strides[axis])).unzip();
        self.with_top(Layer { offset: top.offset, shape, strides })
    }

    /// A view of the same shape for a fresh row-major variable, which then stores the axes in this order.
    pub fn stored_in(&self, order: &[usize]) -> Tensor {
        let mut places = Vec::from_iter(0..order.len());
        places.sort_by_key(|&place| order[place]);
        self.with_shape(self.permute(order).shape()).permute(&places)
    }

    pub fn narrow(&self, axis: usize, range: Range<u64>) -> Tensor {
        let mut top = self.top().clone();
        top.offset += range.start as i64 * top.strides[axis];
        top.shape[axis] = (range.end - range.start) as usize;
        self.with_top(top)
    }

    /// The axes from the longest stride to the shortest: the order in which they lie in the variable.
    pub fn storage_order(&self) -> Vec<usize> {
        let top = self.top();
        let mut order: Vec<usize> = (0..top.shape.len()).collect();
        let moving: Vec<usize> =
            order.iter().copied().filter(|&a| top.shape[a] > 1 && top.strides[a] != 0).collect();
        let mut sorted = moving.clone();
        sorted.sort_by_key(|&axis| std::cmp::Reverse(top.strides[axis].abs()));
        moving.into_iter().zip(sorted).for_each(|(place, axis)| order[place] = axis);
        order
    }

    /// The same with the innermost axis last, even where a reshape hides it from the strides.
    pub fn order_in_memory(&self) -> Vec<usize> {
        let mut order = self.storage_order();
        order.sort_by_key(|&axis| self.shape()[axis] > 1 && self.is_innermost(axis));
        order
    }

    /// Whether the first two elements along an axis lie side by side in the variable. It holds if there is only one.
    pub fn is_innermost(&self, axis: usize) -> bool {
        let corner = |view: Tensor, other: usize| {
            view.narrow(other, 0..self.shape()[other].min(if other == axis { 2 } else { 1 }) as u64)
        };
        let pair = (0..self.shape().len()).fold(self.clone(), corner);
        let places = pair.footprint().into_iter().map(|nest| nest.bounds(0));
        places.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).is_none_or(|(first, last)| last - first <= 1)
    }

    /// NumPy's broadcast, which here may also drop leading axes of extent 1.
    pub fn broadcast(&self, shape: &[usize]) -> Option<Tensor> {
        let top = self.top();
        let mut strides: SmallVec<[i64; 4]> = smallvec![0; shape.len()];
        for (from_end, (&extent, &stride)) in top.shape.iter().zip(&top.strides).rev().enumerate() {
            match shape.len().checked_sub(from_end + 1) {
                Some(axis) if shape[axis] == extent => strides[axis] = stride,
                _ if extent == 1 => {}
                _ => return None,
            }
        }
        Some(self.with_top(Layer { offset: top.offset, shape: shape.into(), strides }))
    }

    /// Whether some element appears more than once, as in a broadcast.
    pub fn repeats(&self) -> bool {
        self.layers.iter().any(|layer| layer.merged().1.contains(&0))
    }

    pub fn covers_variable(&self) -> bool {
        self.elements() == self.var_len && !self.repeats()
    }

    /// The variable's elements that this view is, if they are one run in their own order.
    pub fn as_run(&self) -> Option<Range<u64>> {
        let start = self.top().offset as u64;
        let plain = self.layers.len() == 1 && self.shifts.is_empty() && self.top().is_contiguous();
        plain.then(|| start..start + self.elements())
    }

    pub fn is_variable(&self) -> bool {
        self.as_run() == Some(0..self.var_len)
    }

    /// Whether two views take the same positions of their variables, in the same order.
    pub fn walks_like(&self, other: &Tensor) -> bool {
        let same = |(a, b): (&Layer, &Layer)| a.offset == b.offset && a.merged() == b.merged();
        self.layers.len() == other.layers.len()
            && self.shifts == other.shifts
            && self.layers.iter().zip(&other.layers).all(same)
    }

    /// Whether writing this view could change an element of `other` before it is read. It errs towards yes.
    pub fn clobbers(&self, other: &Tensor) -> bool {
        if self.var != other.var || self.walks_like(other) {
            return false;
        }
        let (a, b) = (self.layers[0].to_nest(), other.layers[0].to_nest());
        let ((a_low, a_high), (b_low, b_high)) = (a.bounds(0), b.bounds(0));
        !self.shifts.is_empty() || !other.shifts.is_empty() || (a_low <= b_high && b_low <= a_high)
    }

    /// The view once its run-time indices, with their biases added, are known.
    pub fn shifted(&self, positions: &[u64]) -> Tensor {
        let mut view = Tensor { shifts: Vec::new(), ..self.clone() };
        for (shift, &position) in self.shifts.iter().zip(positions) {
            view.layers[shift.layer].offset += position as i64 * shift.stride;
        }
        view
    }

    /// All that the view can reach, with a new leading axis for each run-time index. `None` if it was reshaped
    /// after it was indexed in a way that strides cannot express, or if that would be too large.
    pub fn at_every_index(&self) -> Option<Tensor> {
        let mut top = self.top().clone();
        for shift in &self.shifts {
            if shift.layer + 1 < self.layers.len() {
                return None;
            }
            top.shape.insert(0, shift.choices as usize);
            top.strides.insert(0, shift.stride);
        }
        count_elements(&top.shape).ok()?;
        Some(self.shifted(&[]).with_top(top))
    }

    /// Adds a walk that gives, within tiles' shares, the elements whose row-major indices `index` gives.
    pub fn locate(&self, layout: &Layout, nest: Nest, index: usize, emit: &mut dyn FnMut(u32, Nest)) {
        locate(&self.layers, layout, nest, index, emit);
    }

    /// The view's pieces on each tile. Their walks are [`INDEX`] and [`PLACE`].
    pub fn pieces(&self, layout: &Layout) -> Vec<(u32, Nest)> {
        let mut pieces = Vec::new();
        if self.elements() > 0 {
            self.locate(layout, Nest::line(self.elements(), &[0]), INDEX, &mut |tile, nest| {
                pieces.push((tile, nest))
            });
        }
        pieces
    }

    /// The view's places in its variable, as nests of one walk.
    pub fn footprint(&self) -> Vec<Nest> {
        self.pieces(&Layout::on_tile(self.var_len, 0))
            .into_iter()
            .map(|(_, nest)| nest.select([PLACE]))
            .collect()
    }

    /// The tile of the first element, and its place in that tile's share.
    pub fn first_element(&self, layout: &Layout) -> (u32, u64) {
        let mut found = (0, 0);
        self.locate(layout, Nest::line(1, &[0]), INDEX, &mut |tile, nest| {
            found = (tile, nest.offset(PLACE) as u64)
        });
        found
    }
}
