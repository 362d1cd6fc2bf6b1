//! A tensor: a view of a variable's elements, which never copies them.

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use isa::ElementType;
use smallvec::{SmallVec, smallvec};

use super::VarId;
use crate::geometry::{Layer, Layout, Nest};
use crate::{Error, Result, interrupt};

/// A view of a tensor in a [`Graph`](crate::Graph). It is cheap to clone, and can be read and written.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Tensor {
    pub(crate) graph: u64,
    pub(crate) var: VarId,
    pub(crate) var_len: u64,
    pub(crate) name: Arc<str>,
    pub(crate) ty: ElementType,
    /// The first maps into the variable, and each later one into the one before it.
    pub(crate) layers: SmallVec<[Layer; 1]>,
    pub(crate) shifts: Vec<Shift>,
}

/// A part of a layer's offset that is known only at run time.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Shift {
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
        super::count_elements(&vec![1; shape.len()])?;
        let known = super::count_elements(&known.map_err(|_| wrong())?).map_err(|_| wrong())?;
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

    pub(crate) fn top(&self) -> &Layer {
        &self.layers[self.layers.len() - 1]
    }

    pub(crate) fn with_top(&self, top: Layer) -> Tensor {
        let mut view = self.clone();
        view.layers[self.layers.len() - 1] = top;
        view
    }

    pub(crate) fn elements(&self) -> u64 {
        self.top().elements()
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.elements() * self.ty.size() as u64
    }

    pub(crate) fn describe(&self) -> String {
        format!("`{}` ({} {:?})", self.name, self.ty, self.shape())
    }

    /// An axis as NumPy counts them, from the end if negative.
    pub(crate) fn axis(&self, axis: isize) -> Result<usize> {
        let rank = self.shape().len();
        super::index::from_either_end(axis, rank).ok_or_else(|| {
            Error::invalid(format!("{} has no axis {axis}", self.describe()))
                .with_help(format!("it has {rank} axes, counted from 0"))
        })
    }

    pub(crate) fn with_shape(&self, shape: &[usize]) -> Tensor {
        self.top().reshape(shape).map(|top| self.with_top(top)).unwrap_or_else(|| {
            let mut view = self.clone();
            view.layers.push(Layer::row_major(shape));
            view
        })
    }

    pub(crate) fn flatten(&self) -> Tensor {
        self.with_shape(&[self.elements() as usize])
    }

    pub(crate) fn permute(&self, order: &[usize]) -> Tensor {
        let top = self.top();
        let (shape, strides) = order.iter().map(|&axis| (top.shape[axis], top.strides[axis])).unzip();
        self.with_top(Layer { offset: top.offset, shape, strides })
    }

    pub(crate) fn narrow(&self, axis: usize, range: Range<u64>) -> Tensor {
        let mut top = self.top().clone();
        top.offset += range.start as i64 * top.strides[axis];
        top.shape[axis] = (range.end - range.start) as usize;
        self.with_top(top)
    }

    /// The axes from the longest stride to the shortest: the order in which they lie in the variable.
    pub(crate) fn storage_order(&self) -> Vec<usize> {
        let top = self.top();
        let mut order: Vec<usize> = (0..top.shape.len()).collect();
        let moving: Vec<usize> =
            order.iter().copied().filter(|&a| top.shape[a] > 1 && top.strides[a] != 0).collect();
        let mut sorted = moving.clone();
        sorted.sort_by_key(|&axis| std::cmp::Reverse(top.strides[axis].abs()));
        moving.into_iter().zip(sorted).for_each(|(place, axis)| order[place] = axis);
        order
    }

    /// NumPy's broadcast, which here may also drop leading axes of extent 1.
    pub(crate) fn broadcast(&self, shape: &[usize]) -> Option<Tensor> {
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
    pub(crate) fn repeats(&self) -> bool {
        self.layers.iter().any(|layer| layer.merged().1.contains(&0))
    }

    pub(crate) fn covers_variable(&self) -> bool {
        self.elements() == self.var_len && !self.repeats()
    }

    /// The variable's elements that this view is, if they are one run in their own order.
    pub(crate) fn as_run(&self) -> Option<Range<u64>> {
        let start = self.top().offset as u64;
        let plain = self.layers.len() == 1 && self.shifts.is_empty() && self.top().is_contiguous();
        plain.then(|| start..start + self.elements())
    }

    pub(crate) fn is_variable(&self) -> bool {
        self.as_run() == Some(0..self.var_len)
    }

    /// Whether two views take the same positions of their variables, in the same order.
    pub(crate) fn walks_like(&self, other: &Tensor) -> bool {
        let same = |(a, b): (&Layer, &Layer)| a.offset == b.offset && a.merged() == b.merged();
        self.layers.len() == other.layers.len()
            && self.shifts == other.shifts
            && self.layers.iter().zip(&other.layers).all(same)
    }

    /// Whether writing this view could change an element of `other` before it is read. It errs towards yes.
    pub(crate) fn clobbers(&self, other: &Tensor) -> bool {
        if self.var != other.var || self.walks_like(other) {
            return false;
        }
        let (a, b) = (self.layers[0].to_nest(), other.layers[0].to_nest());
        let ((a_low, a_high), (b_low, b_high)) = (a.bounds(0), b.bounds(0));
        !self.shifts.is_empty() || !other.shifts.is_empty() || (a_low <= b_high && b_low <= a_high)
    }

    /// The view once its run-time indices, with their biases added, are known.
    pub(crate) fn shifted(&self, positions: &[u64]) -> Tensor {
        let mut view = Tensor { shifts: Vec::new(), ..self.clone() };
        for (shift, &position) in self.shifts.iter().zip(positions) {
            view.layers[shift.layer].offset += position as i64 * shift.stride;
        }
        view
    }

    /// Adds a walk that gives, within tiles' shares, the elements whose row-major indices `index` gives.
    pub(crate) fn locate(
        &self,
        layout: &Layout,
        mut nest: Nest,
        index: usize,
        emit: &mut dyn FnMut(u32, Nest),
    ) {
        fn descend(
            layers: &[Layer],
            layout: &Layout,
            nest: Nest,
            walk: usize,
            emit: &mut dyn FnMut(u32, Nest),
        ) {
            interrupt::check();
            match layers.split_last() {
                None => layout.locate(nest, walk, emit),
                Some((top, below)) => {
                    top.apply(nest, walk, &mut |part| descend(below, layout, part, walk, emit))
                }
            }
        }
        let walk = nest.duplicate(index);
        descend(&self.layers, layout, nest, walk, emit);
    }

    /// The view's parts on each tile. Their walks are the row-major index and the place in the share.
    pub(crate) fn pieces(&self, layout: &Layout) -> Vec<(u32, Nest)> {
        let mut pieces = Vec::new();
        if self.elements() > 0 {
            self.locate(layout, Nest::line(self.elements(), &[0]), 0, &mut |tile, nest| {
                pieces.push((tile, nest))
            });
        }
        pieces
    }

    /// The view's places in its variable, as nests of one walk.
    pub(crate) fn footprint(&self) -> Vec<Nest> {
        self.pieces(&Layout::on_tile(self.var_len, 0)).into_iter().map(|(_, nest)| nest.select([1])).collect()
    }

    /// The tile of the first element, and its place in that tile's share.
    pub(crate) fn first_element(&self, layout: &Layout) -> (u32, u64) {
        let mut found = (0, 0);
        self.locate(layout, Nest::line(1, &[0]), 0, &mut |tile, nest| found = (tile, nest.offset(1) as u64));
        found
    }
}
