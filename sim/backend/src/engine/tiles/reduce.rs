//! One stage of a reduction. A tile combines its regions in order, in 32 bits, and rounds once.

use vertices::kernel::{Fault, Kernel, Operand, Simd, reduce};

use super::shares::on_tiles;
use crate::buffer::Buffer;
use crate::engine::context::RunContext;
use crate::engine::memory::ReplicaMemory;
use crate::engine::plan_store::StoredPlan;
use crate::engine::strided::copy_row;
use crate::engine::workers::Workspace;
use crate::geometry::Nest;
use crate::program::Reduce;
use crate::tiling::{TileJob, reduce_jobs};

pub fn reduce(
    context: &RunContext,
    memory: &mut ReplicaMemory,
    stage: &Reduce,
    plan: &StoredPlan<Vec<TileJob>>,
    cast: &Kernel,
    key: u64,
) -> Result<(), Fault> {
    let Reduce { kind, dst, src, .. } = stage;
    let jobs = plan.get(&context.plan_budget, || {
        let jobs: Vec<TileJob> = reduce_jobs(stage, context.layouts).collect();
        let size = jobs.iter().map(|job| job.messages.len() + job.regions.len()).sum();
        (jobs, size)
    });
    let mut uniforms = Vec::new();
    cast.bind(&[], key, &mut uniforms)?;
    let on_tile = |workspace: &mut Workspace, memory: &ReplicaMemory, number: usize, share: &mut [u8]| {
        let (job, Workspace { scratch, inbox, staging }) = (&jobs[number], workspace);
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
