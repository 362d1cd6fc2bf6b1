//! One strided map from a row-major index to another. A view is a stack of them.

use smallvec::SmallVec;

use super::layout::Layout;
use super::nest::Nest;
use crate::interrupt;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Layer {
    pub offset: i64,
    pub shape: SmallVec<[usize; 4]>,
    pub strides: SmallVec<[i64; 4]>,
}

type Axes = SmallVec<[i64; 4]>;

impl Layer {
    pub fn row_major(shape: &[usize]) -> Self {
        let mut strides: Axes = SmallVec::from_elem(1, shape.len());
        for axis in (1..shape.len()).rev() {
            strides[axis - 1] = strides[axis] * shape[axis].max(1) as i64;
        }
        Self { offset: 0, shape: shape.into(), strides }
    }

    pub fn elements(&self) -> u64 {
        self.shape.iter().product::<usize>() as u64
    }

    /// The extents and strides of the same map with the fewest axes.
    pub fn merged(&self) -> (Axes, Axes) {
        let (mut extents, mut strides) = (Axes::new(), Axes::new());
        for (&extent, &stride) in self.shape.iter().zip(&self.strides).filter(|&(&extent, _)| extent != 1) {
            match (extents.last_mut(), strides.last_mut()) {
                (Some(turns), Some(outer)) if *outer == stride * extent as i64 => {
                    (*turns, *outer) = (*turns * extent as i64, stride);
                }
                _ => {
                    extents.push(extent as i64);
                    strides.push(stride);
                }
            }
        }
        (extents, strides)
    }

    pub fn is_contiguous(&self) -> bool {
        matches!(self.merged().1[..], [] | [1])
    }

    /// The same map under another shape, if strides can express it.
    pub fn reshape(&self, shape: &[usize]) -> Option<Self> {
        let mut reshaped = Self { offset: self.offset, ..Self::row_major(shape) };
        if self.elements() == 0 {
            return Some(reshaped);
        }
        let (mut extents, mut strides) = self.merged();
        for (axis, &extent) in shape.iter().enumerate().rev().filter(|&(_, &extent)| extent != 1) {
            let (left, stride) = (extents.pop()?, strides.pop()?);
            let extent = extent as i64;
            if left % extent != 0 {
                return None;
            }
            reshaped.strides[axis] = stride;
            if left > extent {
                extents.push(left / extent);
                strides.push(stride * extent);
            }
        }
        Some(reshaped)
    }

    /// Sends a walk through the map, cutting the nest wherever the result would not be affine.
    pub fn apply(&self, mut nest: Nest, walk: usize, emit: &mut dyn FnMut(Nest)) {
        let (extents, strides) = self.merged();
        if strides.len() <= 1 {
            // One axis is affine everywhere, and most views have only one.
            let (stride, walk) = (strides.first().copied().unwrap_or(0), nest.walk_mut(walk));
            walk.iter_mut().for_each(|term| *term *= stride);
            walk[0] += self.offset;
            return emit(nest);
        }
        nest.unravel(walk, &extents, &mut |mut part| {
            part.fold(walk, self.offset, &strides);
            emit(part);
        });
    }

    /// The whole map as a nest with one walk.
    pub fn to_nest(&self) -> Nest {
        let (extents, strides) = self.merged();
        let mut nest = Nest::new(&extents);
        nest.push(self.offset, &strides);
        nest
    }
}

/// Sends a copy of the walk `index` through a stack of layers and then a layout. That adds the walk which
/// gives the same elements within their tiles' shares.
pub fn locate(layers: &[Layer], layout: &Layout, nest: Nest, index: usize, emit: &mut dyn FnMut(u32, Nest)) {
    through(layers, nest, index, &mut |part| {
        let walk = part.walks() - 1;
        layout.locate(part, walk, emit);
    });
}

/// As [`locate`], but the new walk gives the elements' places in their variable.
pub fn through(layers: &[Layer], mut nest: Nest, index: usize, emit: &mut dyn FnMut(Nest)) {
    fn descend(layers: &[Layer], nest: Nest, walk: usize, emit: &mut dyn FnMut(Nest)) {
        interrupt::check();
        match layers.split_last() {
            None => emit(nest),
            Some((top, below)) => top.apply(nest, walk, &mut |part| descend(below, part, walk, emit)),
        }
    }
    let walk = nest.duplicate(index);
    descend(layers, nest, walk, emit);
}
