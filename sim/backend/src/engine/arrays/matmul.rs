//! One step of a matmul. Only the cuts along `k` decide its bits, so the other axes are cut to suit the host.

use std::convert::Infallible;

use isa::ElementType::F32;
use vertices::kernel::matmul::{PANEL_COLUMNS, Share, Strip, multiply_and_sum};

use crate::buffer::Buffer;
use crate::engine::context::RunContext;
use crate::engine::memory::ReplicaMemory;
use crate::engine::strided::transpose;
use crate::error::Result;
use crate::planner::{layers_of_sum, reduction_stages};
use crate::program::{Amp, K, parts_of};
use crate::tensor::Tensor;

/// A strip packs its columns of `b` once for so many rows.
const MOST_ROWS: usize = 512;
/// A vector unit does about this many multiply-adds in the time of one element's map.
const SPEED: u64 = 16;

/// Leaves the sum of all the tiles' partials, in place of their stack.
pub fn multiply_arrays(context: &RunContext, memory: &mut ReplicaMemory, amp: &Amp) -> Result<()> {
    let [a, b] = &factors(amp);
    let (m, k, n) = (a.shape()[1], a.shape()[2], b.shape()[2]);
    let (input, shares) = (a.ty, shares_of_k(amp));
    let copies = [dense_copy(context, memory, a)?, dense_copy(context, memory, b)?];
    let mut product = memory.take(amp.partials.var);
    let [a, b] = [(a, &copies[0]), (b, &copies[1])]
        .map(|(view, copy)| copy.as_deref().unwrap_or_else(|| memory.bytes(view.var)));

    let (band, row_bytes) = (m.div_ceil(m.div_ceil(MOST_ROWS)), n * F32.size());
    let mut strips = Vec::new();
    for (group, matrix) in product.chunks_mut(m * row_bytes).enumerate() {
        for (top, rows) in (group * m..).step_by(band).zip(matrix.chunks_mut(band * row_bytes)) {
            let first = strips.len();
            let corner = |left| (top * k * input.size(), (group * k * n + left) * input.size());
            strips.extend((0..n).step_by(PANEL_COLUMNS).map(|left| (corner(left), Vec::with_capacity(band))));
            for row in rows.chunks_mut(row_bytes) {
                let parts = row.chunks_mut(PANEL_COLUMNS * F32.size());
                strips[first..].iter_mut().zip(parts).for_each(|((_, rows), part)| rows.push(part));
            }
        }
    }
    let work = amp.extents().iter().fold(1, |work: u64, &extent| work.saturating_mul(extent)) / SPEED;
    let Ok(()) = context.workers.run(strips, work, |workspace, ((in_a, in_b), mut rows)| {
        let strip = Strip { input, a: &a[in_a..], b: &b[in_b..], b_stride: n, c: &mut rows };
        multiply_and_sum(&mut workspace.scratch, context.simd, strip, &shares);
        Ok::<(), Infallible>(())
    });
    memory.put(amp.partials.var, product);
    copies.into_iter().flatten().for_each(|copy| context.spares.give(copy));
    Ok(())
}

/// The two matrices whose product, row by row, is the partials as they are stored.
fn factors(amp @ Amp { a, b, .. }: &Amp) -> [Tensor; 2] {
    if amp.is_by_rows() { [a.clone(), b.clone()] } else { [b, a].map(|matrix| matrix.permute(&[0, 2, 1])) }
}

/// The tiles' parts of `k`, each with the stages of the reduction that it reaches.
fn shares_of_k(amp: &Amp) -> Vec<Share> {
    let parts = parts_of(0..amp.extents()[K], amp.split.block[K]);
    let mut shares =
        Vec::from_iter(parts.map(|part| Share { len: (part.end - part.start) as usize, stages: 0 }));
    // Each layer of a stack of partials is known here by the last share in it.
    let mut layers = Vec::from_iter(0..shares.len());
    for sums in reduction_stages(shares.len() as u64).map(|sums| sums as usize) {
        layers.iter().for_each(|&share| shares[share].stages += 1);
        layers = (0..sums).map(|sum| layers[layers_of_sum(sum, sums, layers.len()).end - 1]).collect();
    }
    shares
}

/// An operand in row-major order, unless its variable is so already.
fn dense_copy(context: &RunContext, memory: &ReplicaMemory, view: &Tensor) -> Result<Option<Buffer>> {
    const ROWS_AT_A_TIME: usize = 64;
    if view.is_variable() {
        return Ok(None);
    }
    if !view.permute(&[0, 2, 1]).is_variable() {
        return memory.read(view).map(Some);
    }
    let (size, rows, len) = (view.ty.size(), view.shape()[1], view.shape()[2]);
    let mut copy = context.spares.take(view.bytes() as usize, &view.name, false)?;
    let matrices = memory.bytes(view.var).chunks(rows * len * size).zip(copy.chunks_mut(rows * len * size));
    let bands = matrices.flat_map(|(from, to)| {
        let tops = (0..).step_by(ROWS_AT_A_TIME).zip(to.chunks_mut(ROWS_AT_A_TIME * len * size));
        tops.map(move |(top, band)| (&from[top * size..], band))
    });
    let Ok(()) = context.workers.run(bands.collect(), 2 * view.elements(), |_, (from, band)| {
        transpose(size, from, rows, band, len);
        Ok::<(), Infallible>(())
    });
    Ok(Some(copy))
}
