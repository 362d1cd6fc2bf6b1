//! One stage of a reduction. A tile combines its regions in order, in 32 bits, and rounds once.

use vertices::kernel::reduce::accumulator_type;
use vertices::kernel::{Fault, Kernel, Simd, reduce};

use super::dealing::Dealing;
use super::shares::{Written, on_tiles};
use crate::buffer::Buffer;
use crate::engine::context::RunContext;
use crate::engine::memory::ReplicaMemory;
use crate::engine::plan_store::StoredPlan;
use crate::engine::region::BoundKernel;
use crate::engine::strided::{copy_row, transfer};
use crate::engine::workers::Workspace;
use crate::geometry::Nest;
use crate::program::Reduce;
use crate::tensor::{INDEX, PLACE};
use crate::tiling::{TileJob, reduce_jobs, shares_of};

pub struct ReducePlan {
    jobs: Vec<TileJob>,
    /// Each job's regions for the cast of its sums, if they need one.
    casts: Option<Vec<Vec<Nest>>>,
    dealt: Option<Dealing>,
    collected: Option<Dealing>,
}

impl ReducePlan {
    /// It comes with its count of messages and regions.
    fn new(context: &RunContext, stage @ Reduce { dst, src, .. }: &Reduce) -> (Self, usize) {
        let layouts = &context.program.layouts;
        let jobs = Vec::from_iter(reduce_jobs(stage, layouts));
        let region = |piece: &Nest| piece.select([INDEX, PLACE, PLACE]).tidy(PLACE);
        let regions = |(_, pieces): (u32, Vec<Nest>)| pieces.iter().map(region).collect();
        let casts = (dst.ty != accumulator_type(src.ty))
            .then(|| shares_of(dst, layouts).into_iter().map(regions).collect());
        let (dealt, collected) =
            (Dealing::out_to_tiles(context, src), Dealing::back_from_tiles(context, dst));
        let size = jobs.iter().map(|job| job.messages.len() + job.regions.len());
        let size = size.chain(dealt.iter().chain(&collected).map(Dealing::regions)).sum();
        (Self { jobs, casts, dealt, collected }, size)
    }
}

pub fn reduce(
    context: &RunContext,
    memory: &mut ReplicaMemory,
    stage: &Reduce,
    plan: &StoredPlan<ReducePlan>,
    cast: &Kernel,
    key: u64,
) -> Result<(), Fault> {
    let Reduce { kind, dst, src, .. } = stage;
    let plan = plan.get(&context.plan_budget, || ReducePlan::new(context, stage));
    let (cast, size) = (BoundKernel::new(cast, &[], key)?, src.ty.size());
    let dealt = plan.dealt.as_ref().map(|dealing| {
        let mut shares = context.spares.working(memory.bytes(src.var).len());
        dealing.apply(size, memory.bytes(src.var), &mut shares);
        shares
    });
    let (layout, identity) = (&context.program.layouts[src.var], reduce::identity(*kind, src.ty));
    let on_tile = |workspace: &mut Workspace, memory: &ReplicaMemory, number: usize, share: &mut [u8]| {
        let (job, Workspace { scratch, inbox, staging }) = (&plan.jobs[number], workspace);
        let shares = dealt.as_deref().unwrap_or_else(|| memory.bytes(src.var));
        let share_on = |tile| layout.share_on(tile).map_or(&[][..], |share| &shares[share.bytes(size)]);
        let inbox = inbox.space(job.inbox_bytes as usize);
        job.messages.iter().for_each(|message| transfer(&message.nest, size, share_on(message.from), inbox));
        let mut sum_into = |sums: &mut [u32]| {
            sums.fill(identity);
            for region in &job.regions {
                let source = if region.received[0] { &*inbox } else { share_on(job.tile) };
                combine(context.simd, stage, &region.nest, source, staging, sums);
            }
        };
        let Some(casts) = &plan.casts else {
            sum_into(bytemuck::cast_slice_mut(share));
            return Ok(());
        };
        let mut sums = vec![0; share.len() / dst.ty.size()];
        sum_into(&mut sums);
        let sums = [(Some(bytemuck::cast_slice(&sums)), size_of::<u32>())];
        casts[number].iter().try_for_each(|nest| cast.on_region(nest, &sums, (scratch, staging), share))
    };
    // A tile's job has a fixed cost of about so many elements.
    let work = src.elements() + 256 * plan.jobs.len() as u64;
    let written = Written::on_chip(context, dst.var, plan.collected.as_ref());
    let result = on_tiles(context, memory, (written, work), plan.jobs.iter().map(|job| job.tile), on_tile);
    dealt.into_iter().for_each(|shares| context.spares.give(shares));
    result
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
