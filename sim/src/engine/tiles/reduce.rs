//! One stage of a reduction. A tile combines its regions in order, in 32 bits, and rounds once.

use vertices::kernel::{Fault, Kernel, Operand, Simd, reduce};

use super::on_tiles;
use crate::buffer::Buffer;
use crate::engine::Context;
use crate::engine::memory::Memory;
use crate::engine::pool::Worker;
use crate::engine::strided::copy_row;
use crate::geometry::Nest;
use crate::graph::Reduce;

pub(in crate::engine) fn reduce(
    context: &Context,
    memory: &mut Memory,
    stage: &Reduce,
    cast: &Kernel,
    key: u64,
) -> Result<(), Fault> {
    let Reduce { kind, dst, src, jobs, .. } = stage;
    let mut uniforms = Vec::new();
    cast.bind(&[], key, &mut uniforms)?;
    let on_tile = |worker: &mut Worker, memory: &Memory, number: usize, share: &mut [u8]| {
        let (job, Worker { scratch, inbox, staging }) = (&jobs[number], worker);
        let inbox = inbox.space(job.inbox_bytes as usize);
        memory.receive(&job.messages, inbox);
        let own = memory.share(src.var, job.tile);
        let mut sums = vec![reduce::identity(*kind, src.ty); share.len() / dst.ty.size()];
        for region in &job.regions {
            combine(
                context.simd,
                stage,
                &region.nest,
                if region.received[0] { inbox } else { own },
                staging,
                &mut sums,
            );
        }
        let first = context.layouts[dst.var].share_on(job.tile).map_or(0, |share| share.start);
        cast.run(scratch, &uniforms, &[Operand::Bytes(bytemuck::cast_slice(&sums))], share, first, 1)
    };
    on_tiles(context, memory, (dst.var, src.elements()), jobs.iter().map(|job| job.tile), on_tile)
}

fn combine(simd: Simd, stage: &Reduce, nest: &Nest, source: &[u8], staging: &mut Buffer, sums: &mut [u32]) {
    let (kind, ty, size) = (stage.kind, stage.src.ty, stage.src.ty.size());
    nest.for_each_pair(|len, (first, out_step), place| {
        let row = if place.1 == 1 {
            &source[place.0 as usize * size..][..len * size]
        } else {
            copy_row(size, len, source, place, staging.space(len * size), (0, 1));
            &staging[..len * size]
        };
        match out_step {
            0 => reduce::run(simd, kind, ty, row, &mut sums[first as usize]),
            1 => reduce::columns(simd, kind, ty, row, &mut sums[first as usize..][..len]),
            _ => {
                for (column, element) in (0..).zip(row.chunks_exact(size)) {
                    let sum = &mut sums[(first + column * out_step) as usize..][..1];
                    reduce::columns(simd, kind, ty, element, sum);
                }
            }
        }
    });
}
