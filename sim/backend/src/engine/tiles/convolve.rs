//! One tile's block of a convolution. It writes out the inputs that each output reads, and multiplies those
//! by the weights as a matrix.

use std::array::from_fn;
use std::ops::Range;

use vertices::kernel::matmul::{self, Block};
use vertices::kernel::{Scratch, mix};
use vertices::sliding::Meetings;

use crate::buffer::Buffer;
use crate::engine::context::RunContext;
use crate::engine::strided::transfer;
use crate::geometry::{Layer, Nest};
use crate::program::{Spatial, SpatialBlock, parts_of};
use crate::tensor::Tensor;
use crate::tiling::TileProduct;

/// The most inputs that are written out at a time, unless one position reads more.
const MOST_WRITTEN_OUT: u64 = 1 << 20;

pub(super) struct TileConvolution<'a> {
    spatial: &'a Spatial,
    field: SpatialBlock,
    kernel: SpatialBlock,
    /// The input block, whose axes are the groups, the batch, the channels, the kernel's and the field's.
    input: Layer,
    /// Where that block starts along the field.
    origin: [u64; 3],
    /// The types, and the tile's batch and channels as m, k and n.
    block: Block,
}

impl<'a> TileConvolution<'a> {
    pub fn new(spatial: &'a Spatial, job: TileProduct, input_shape: &[usize], block: Block) -> Self {
        let (field, kernel) = (spatial.field.block_at(job.field), spatial.kernel.block_at(job.kernel));
        let ranges = spatial.input_block(&kernel, &field);
        let origin = from_fn(|axis| ranges[3 + axis].start);
        Self { spatial, field, kernel, input: Layer::row_major(input_shape), origin, block }
    }

    /// Fills the tile's share of the partials from its dense blocks of the input and the weights.
    pub fn run(
        &self,
        context: &RunContext,
        scratch: &mut Scratch,
        mut key: u64,
        [input, weights]: [&[u8]; 2],
        (partials, share): (&Tensor, &mut [u8]),
    ) {
        let Block { input: ty, m: batch, k: channels, n: outputs, .. } = self.block;
        let (taps, partial_size) = (volume(&self.kernel), partials.ty.size());
        let (depth, places) = (channels * taps, self.places_in_share(partials));
        let mut matrix = Buffer::zeroed(outputs * depth * ty.size());
        for (group, weights) in (0..).zip(weights.chunks(outputs * depth * ty.size())) {
            let mut by_output = Nest::new(&[outputs, channels, taps].map(|extent| extent as i64));
            by_output.push(0, &[taps as i64, (outputs * taps) as i64, 1]);
            by_output.push(0, &[depth as i64, taps as i64, 1]);
            transfer(&by_output.tidy(1), ty.size(), weights, &mut matrix);
            for field in self.slabs((batch * depth) as u64) {
                let positions = batch * volume(&field);
                let columns = self.written_out(input, group, &field);
                let mut sums = Buffer::zeroed(outputs * positions * partial_size);
                let block = Block { m: outputs, k: depth, n: positions, ..self.block };
                key = mix(key, 1);
                matmul::multiply(
                    scratch,
                    &block,
                    context.program.float,
                    context.simd,
                    key,
                    &matrix,
                    &columns,
                    &mut sums,
                );

                let [deep, high, wide] = field.each_ref().map(len);
                let mut nest = dense(&[outputs, batch, deep, high, wide]);
                let corner =
                    (0..3).map(|axis| (field[axis].start - self.field[axis].start) as i64 * places[3 + axis]);
                nest.push(group * places[0] + corner.sum::<i64>(), &[2, 1, 3, 4, 5].map(|axis| places[axis]));
                transfer(&nest.tidy(1), partial_size, &sums, share);
            }
        }
    }

    /// The strides in the tile's share, which has the block's axes in the order in which the partials are stored.
    fn places_in_share(&self, partials: &Tensor) -> [i64; 6] {
        let [deep, high, wide] = self.field.each_ref().map(len);
        let extents = [self.input.shape[0], self.block.m, self.block.n, deep, high, wide];
        let (stacked, mut strides, mut stride) = (partials.shape().len() - extents.len(), [0; 6], 1);
        for axis in partials.storage_order().into_iter().rev().filter_map(|axis| axis.checked_sub(stacked)) {
            strides[axis] = stride;
            stride *= extents[axis] as i64;
        }
        strides
    }

    /// The field in parts that are small enough to write out, at so many inputs for each position.
    fn slabs(&self, inputs_each: u64) -> Vec<SpatialBlock> {
        let (mut slabs, mut room) = (vec![self.field.clone()], MOST_WRITTEN_OUT / inputs_each);
        for axis in (0..3).rev() {
            let most = room.clamp(1, len(&self.field[axis]) as u64);
            room /= len(&self.field[axis]) as u64;
            let cut = |slab: SpatialBlock| {
                parts_of(slab[axis].clone(), most).map(move |part| {
                    from_fn(|own| if own == axis { part.clone() } else { slab[own].clone() })
                })
            };
            slabs = slabs.into_iter().flat_map(cut).collect();
        }
        slabs
    }

    /// The matrix with a row for each channel and kernel element, and a column for each sample and output.
    fn written_out(&self, input: &[u8], group: i64, field: &SpatialBlock) -> Buffer {
        let Block { input: ty, m: batch, k: channels, .. } = self.block;
        let (taps, [_, high, wide]) = (volume(&self.kernel), self.kernel.each_ref().map(len));
        let shape = [&[channels, taps, batch][..], &field.each_ref().map(len)].concat();
        let (to, from) = (Layer::row_major(&shape), &self.input.strides);
        let mut columns = Buffer::zeroed(to.elements() as usize * ty.size());
        for tap in 0..taps {
            let element = [tap / wide / high, tap / wide % high, tap % wide];
            let [Some(a), Some(b), Some(c)] =
                from_fn(|axis| self.meetings(axis, element[axis] as u64, field))
            else {
                continue;
            };
            let (mut source, mut target) = (group * from[0], tap as i64 * to.strides[1]);
            let mut extents = [channels as i64, batch as i64, 0, 0, 0];
            let (mut reading, mut writing) =
                ([from[2], from[1], 0, 0, 0], [to.strides[0], to.strides[2], 0, 0, 0]);
            for (axis, meetings) in [a, b, c].into_iter().enumerate() {
                let expanded = if self.spatial.expanded[axis] { element[axis] as i64 } else { 0 };
                source +=
                    expanded * from[3 + axis] + (meetings.input - self.origin[axis]) as i64 * from[6 + axis];
                target += (meetings.output - field[axis].start) as i64 * to.strides[3 + axis];
                extents[2 + axis] = meetings.count as i64;
                let step = |step: u64| if meetings.count > 1 { step as i64 } else { 0 };
                reading[2 + axis] = step(meetings.input_step) * from[6 + axis];
                writing[2 + axis] = step(meetings.output_step) * to.strides[3 + axis];
            }
            let mut nest = Nest::new(&extents);
            nest.push(source, &reading);
            nest.push(target, &writing);
            transfer(&nest.tidy(1), ty.size(), input, &mut columns);
        }
        columns
    }

    /// The outputs that read an input with this element of the tile's kernel, along one axis.
    fn meetings(&self, axis: usize, element: u64, field: &SpatialBlock) -> Option<Meetings> {
        let Range { start, end } = field[axis];
        match self.spatial.windows()[axis] {
            Some(window) => window.meetings(self.kernel[axis].start + element, &field[axis]),
            None => Some(Meetings {
                count: end - start,
                output: start,
                output_step: 1,
                input: start,
                input_step: 1,
            }),
        }
    }
}

/// The loops over a row-major array, with the walk through it.
fn dense(shape: &[usize; 5]) -> Nest {
    let mut nest = Nest::new(&shape.map(|extent| extent as i64));
    nest.push(0, &Layer::row_major(shape).strides);
    nest
}

fn len(range: &Range<u64>) -> usize {
    (range.end - range.start) as usize
}

fn volume(block: &SpatialBlock) -> usize {
    block.iter().map(len).product()
}
