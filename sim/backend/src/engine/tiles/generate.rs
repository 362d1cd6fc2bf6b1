//! Values that follow from each element's row-major index, whichever tile holds it.

use vertices::kernel::{mix, random};

use super::shares::{Written, on_tiles};
use crate::array::{bits_of, decode, encode};
use crate::buffer::Buffer;
use crate::engine::context::RunContext;
use crate::engine::memory::ReplicaMemory;
use crate::engine::strided::copy_row;
use crate::engine::workers::Workspace;
use crate::error::{Error, Result};
use crate::geometry::Nest;
use crate::program::{Distribution, Generate, Sequence};
use crate::tensor::{INDEX, PLACE, Tensor};
use crate::tiling::{FIRST_OPERAND, label_job, shares_of};

pub fn generate(context: &RunContext, memory: &mut ReplicaMemory, step: &Generate, name: &str) -> Result<()> {
    let (out, size) = (&step.out, step.out.ty.size());
    let tiles = shares_of(out, context.layouts);
    // The state is read first, since it may be a part of `out`.
    let state = match &step.sequence {
        Sequence::Random { state, .. } => memory.element(state),
        _ => 0,
    };
    let on_tile = |workspace: &mut Workspace, memory: &ReplicaMemory, number: usize, share: &mut [u8]| {
        let (tile, pieces) = &tiles[number];
        let mut put = |place: i64, bits: u32| {
            share[place as usize * size..][..size].copy_from_slice(&bits.to_le_bytes()[..size]);
        };
        match step.sequence {
            Sequence::Positions { axis } => {
                let position = position_along(out, axis);
                for piece in pieces {
                    for_each_element(piece, |at| put(at(PLACE), position(at(INDEX)) as u32));
                }
            }
            Sequence::OneHot { axis, ref labels, ignored } => {
                let job = label_job(labels, context.layouts, *tile, pieces);
                let inbox = workspace.inbox.space(job.inbox_bytes as usize);
                memory.receive(&job.messages, inbox);
                let (position, classes) = (position_along(out, axis), out.shape()[axis] as i64);
                let (one, mut wrong) = (encode(out.ty, 1.0).unwrap_or_default(), None);
                for region in &job.regions {
                    let source = if region.received[0] { &*inbox } else { memory.share(labels.var, *tile) };
                    for_each_element(&region.nest, |at| {
                        let bytes =
                            &source[at(FIRST_OPERAND) as usize * labels.ty.size()..][..labels.ty.size()];
                        let label = decode(labels.ty, bits_of(bytes)) as i64;
                        if !(0..classes).contains(&label) && ignored != Some(label) {
                            wrong.get_or_insert(label);
                        }
                        put(at(PLACE), if label == position(at(INDEX)) { one } else { 0 });
                    });
                }
                if let Some(label) = wrong {
                    return Err(out_of_range(name, labels, label, classes));
                }
            }
            Sequence::Random { distribution, seed, .. } => {
                let run_seed = context.options.seed.unwrap_or(context.program.seed);
                let key = mix(mix(run_seed, seed), state.into());
                for piece in pieces {
                    draw(context, out, (distribution, key), piece, &mut workspace.staging, share);
                }
            }
        }
        Ok(())
    };
    let written = Written::as_stored(context, out.var);
    on_tiles(context, memory, (written, out.elements()), tiles.iter().map(|tile| tile.0), on_tile)
}

/// Turns a row-major index into a position along one axis.
fn position_along(view: &Tensor, axis: usize) -> impl Fn(i64) -> i64 {
    let (inner, extent) = (view.shape()[axis + 1..].iter().product::<usize>(), view.shape()[axis]);
    move |index| index / inner as i64 % extent as i64
}

/// Calls `visit` for each element, with a function that gives its offset in any walk.
fn for_each_element(nest: &Nest, mut visit: impl FnMut(&dyn Fn(usize) -> i64)) {
    let axis = nest.row_axis();
    nest.for_each_row(axis, |starts| {
        for turn in 0..nest.extents()[axis] {
            visit(&|walk| starts[walk] + turn * nest.strides(walk)[axis]);
        }
    });
}

/// Values are drawn in runs of consecutive indices, which go through `staging` unless the share has them side by side.
fn draw(
    context: &RunContext,
    out: &Tensor,
    (distribution, key): (Distribution, u64),
    piece: &Nest,
    staging: &mut Buffer,
    share: &mut [u8],
) {
    let (nest, ty, number) = (piece.tidy(INDEX), out.ty, f64::from_bits);
    let last = nest.rank() - 1;
    let in_runs = nest.strides(INDEX)[last] == 1;
    let (along, len) = if in_runs { (last, nest.extents()[last] as usize) } else { (usize::MAX, 1) };
    let (step, bytes) = (nest.strides(PLACE)[last], len * ty.size());
    let fill = |first: u64, run: &mut [u8]| match distribution {
        Distribution::Uniform { low, high } => {
            random::uniform(context.simd, ty, number(low), number(high), key, first, run)
        }
        Distribution::Normal { mean, std } => {
            random::normal(context.simd, ty, number(mean), number(std), key, first, run)
        }
    };
    nest.for_each_row(along, |starts| {
        let (first, place) = (starts[INDEX] as u64, starts[PLACE]);
        if step == 1 {
            return fill(first, &mut share[place as usize * ty.size()..][..bytes]);
        }
        let run = &mut staging.space(bytes)[..bytes];
        fill(first, run);
        copy_row(ty.size(), len, run, (0, 1), share, (place, step));
    });
}

fn out_of_range(step: &str, labels: &Tensor, label: i64, classes: i64) -> Error {
    Error::fault(step, format!("a label in `{}` is {label}, which is out of range", labels.name)).with_help(
        format!("here it must be from 0 to {}; to skip another, give it as the `ignore_index`", classes - 1),
    )
}
