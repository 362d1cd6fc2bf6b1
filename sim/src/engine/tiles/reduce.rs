//! One stage of a reduction. A tile combines its regions in order, in 32 bits, and rounds once.

use vertices::kernel::{Fault, Kernel, Operand, reduce};

use super::on_tiles;
use crate::engine::Context;
use crate::engine::memory::Memory;
use crate::engine::pool::Worker;
use crate::engine::strided::copy_row;
use crate::graph::Reduce;

pub(in crate::engine) fn reduce(
    context: &Context,
    memory: &mut Memory,
    stage: &Reduce,
    cast: &Kernel,
    key: u64,
) -> Result<(), Fault> {
    let Reduce { kind, dst, src, jobs, .. } = stage;
    let (kind, ty, size, simd) = (*kind, src.ty, src.ty.size(), context.simd);
    let mut uniforms = Vec::new();
    cast.bind(&[], key, &mut uniforms)?;
    on_tiles(
        context,
        memory,
        (dst.var, src.elements()),
        jobs.iter().map(|job| job.tile),
        |worker, memory, number, share| {
            let (job, Worker { scratch, inbox, staging }) = (&jobs[number], worker);
            let inbox = inbox.space(job.inbox_bytes as usize);
            memory.receive(&job.messages, inbox);
            let mut sums = vec![reduce::identity(kind, ty); share.len() / dst.ty.size()];
            for region in &job.regions {
                let (nest, source) = (
                    &region.nest,
                    if region.received[0] { &*inbox } else { memory.share(src.var, job.tile) },
                );
                let axis = nest.row_axis();
                let (len, [out_step, step]) =
                    (nest.extents()[axis] as usize, [0, 1].map(|walk| nest.strides(walk)[axis]));
                nest.for_each_row(axis, |starts| {
                    let row = if step == 1 {
                        &source[starts[1] as usize * size..][..len * size]
                    } else {
                        copy_row(size, len, source, (starts[1], step), staging.space(len * size), (0, 1));
                        &staging[..len * size]
                    };
                    match out_step {
                        0 => reduce::run(simd, kind, ty, row, &mut sums[starts[0] as usize]),
                        1 => reduce::columns(simd, kind, ty, row, &mut sums[starts[0] as usize..][..len]),
                        _ => (0..).zip(row.chunks_exact(size)).for_each(|(column, element)| {
                            reduce::columns(
                                simd,
                                kind,
                                ty,
                                element,
                                &mut sums[(starts[0] + column * out_step) as usize..][..1],
                            );
                        }),
                    }
                });
            }
            let first = context.layouts[dst.var].share_on(job.tile).map_or(0, |share| share.start);
            cast.run(scratch, &uniforms, &[Operand::Bytes(bytemuck::cast_slice(&sums))], share, first, 1)
        },
    )
}
