//! Shorthands for the ops that only rearrange or reduce. One that would change nothing appends no node.

use std::ops::Range;

use super::builder::Builder;
use super::graph::ValueId;
use super::op::{Op, Reduction, Span};
use super::types::DataType;
use crate::error::Result;

impl Builder {
    pub fn reshape(&mut self, x: ValueId, shape: &[usize]) -> Result<ValueId> {
        if self.shape(x) == shape { Ok(x) } else { self.apply(Op::Reshape(shape.to_vec()), &[x]) }
    }

    pub fn broadcast(&mut self, x: ValueId, shape: &[usize]) -> Result<ValueId> {
        if self.shape(x) == shape { Ok(x) } else { self.apply(Op::Broadcast(shape.to_vec()), &[x]) }
    }

    pub fn permute(&mut self, x: ValueId, order: &[usize]) -> Result<ValueId> {
        if order.is_sorted() { Ok(x) } else { self.apply(Op::Permute(order.to_vec()), &[x]) }
    }

    /// Undoes a permutation.
    pub fn unpermute(&mut self, x: ValueId, order: &[usize]) -> Result<ValueId> {
        let mut inverse = vec![0; order.len()];
        order.iter().enumerate().for_each(|(position, &axis)| inverse[axis] = position);
        self.permute(x, &inverse)
    }

    /// Swaps the last two axes.
    pub fn transpose(&mut self, x: ValueId) -> Result<ValueId> {
        let rank = self.rank(x);
        self.permute(x, &Vec::from_iter((0..rank - 2).chain([rank - 1, rank - 2])))
    }

    /// A span for each axis, which takes all of it.
    pub fn whole_spans(&self, x: ValueId) -> Vec<Span> {
        self.shape(x).into_iter().map(|extent| Span::run(0, extent)).collect()
    }

    pub fn slice(&mut self, x: ValueId, spans: Vec<Span>) -> Result<ValueId> {
        if spans == self.whole_spans(x) { Ok(x) } else { self.apply(Op::Slice(spans), &[x]) }
    }

    pub fn slice_axis(&mut self, x: ValueId, axis: usize, span: Span) -> Result<ValueId> {
        let mut spans = self.whole_spans(x);
        spans[axis] = span;
        self.slice(x, spans)
    }

    pub fn narrow(&mut self, x: ValueId, axis: usize, range: Range<usize>) -> Result<ValueId> {
        self.slice_axis(x, axis, Span::run(range.start, range.len()))
    }

    pub fn reverse(&mut self, x: ValueId, axis: usize) -> Result<ValueId> {
        let len = self.shape(x)[axis];
        self.slice_axis(x, axis, Span { start: len.saturating_sub(1), len, step: -1 })
    }

    /// Drops axes of extent 1.
    pub fn squeeze(&mut self, x: ValueId, axes: &[usize]) -> Result<ValueId> {
        let kept = self.shape(x).into_iter().enumerate().filter(|(axis, _)| !axes.contains(axis));
        self.reshape(x, &Vec::from_iter(kept.map(|(_, extent)| extent)))
    }

    /// Gives a vector the shape in which it broadcasts along one of `rank` axes.
    pub fn along(&mut self, vector: ValueId, axis: usize, rank: usize) -> Result<ValueId> {
        let mut shape = vec![1; rank - axis];
        shape[0] = self.type_of(vector).elements();
        self.reshape(vector, &shape)
    }

    /// The positions 0, 1, ... of an axis, in the shape in which they broadcast along it.
    pub fn positions(&mut self, ty: DataType, shape: &[usize], axis: usize) -> Result<ValueId> {
        let positions = self.generate(ty, &[shape[axis]], |index| index[0].into())?;
        self.along(positions, axis, shape.len())
    }

    /// Adds so many elements before and after each axis.
    pub fn pad(&mut self, x: ValueId, margins: &[(usize, usize)], value: f64) -> Result<ValueId> {
        if margins.iter().all(|&margin| margin == (0, 0)) {
            return Ok(x);
        }
        let axis = |(extent, &(before, after)): (usize, &(usize, usize))| {
            (extent.saturating_add(before).saturating_add(after), Span::run(before, extent))
        };
        let (shape, spans) = self.shape(x).into_iter().zip(margins).map(axis).unzip();
        self.apply(Op::Embed { shape, spans, value }, &[x])
    }

    pub fn concat(&mut self, inputs: &[ValueId], axis: usize) -> Result<ValueId> {
        if let [only] = *inputs { Ok(only) } else { self.apply(Op::Concat { axis }, inputs) }
    }

    /// The axes stay, with extent 1.
    pub fn reduce(&mut self, x: ValueId, kind: Reduction, axes: &[usize]) -> Result<ValueId> {
        let mut axes = axes.to_vec();
        axes.sort_unstable();
        if axes.iter().all(|&axis| self.shape(x)[axis] == 1) {
            Ok(x)
        } else {
            self.apply(Op::Reduce { kind, axes }, &[x])
        }
    }

    /// Reduces every axis, to a scalar.
    pub fn reduce_all(&mut self, x: ValueId, kind: Reduction) -> Result<ValueId> {
        let reduced = self.reduce(x, kind, &Vec::from_iter(0..self.rank(x)))?;
        self.reshape(reduced, &[])
    }
}
