//! Pooling. A tile gathers its blocks with their halos, pools one channel at a time, and rounds once.

use vertices::kernel::{Fault, Kernel, pooling};
use vertices::window::volume;

use super::dealing::Dealing;
use super::shares::{Written, on_tiles};
use crate::buffer::Buffer;
use crate::engine::context::RunContext;
use crate::engine::memory::ReplicaMemory;
use crate::engine::region::BoundKernel;
use crate::engine::strided::transfer;
use crate::engine::workers::Workspace;
use crate::program::Pooling;
use crate::tensor::{INDEX, PLACE, Tensor};
use crate::tiling::{PoolingBlock, TileJob};

pub fn pool(
    context: &RunContext,
    memory: &mut ReplicaMemory,
    step: &Pooling,
    cast: &Kernel,
    key: u64,
) -> Result<(), Fault> {
    let Pooling { window, out, .. } = step;
    let (shares, size) = (context.program.layouts[out.var].shares(), out.ty.size());
    let cast = BoundKernel::new(cast, &[], key)?;
    let on_tile = |workspace: &mut Workspace, memory: &ReplicaMemory, number: usize, share: &mut [u8]| {
        let block = PoolingBlock::on(step, shares[number].tile);
        let parts = block.operands(step, context.layouts);
        let parts: Vec<Buffer> =
            parts.iter().map(|(part, job)| gathered(memory, part, job, &mut workspace.inbox)).collect();
        let plane_bytes = volume(&block.field) * size;
        for (plane, written) in share.chunks_exact_mut(plane_bytes).enumerate() {
            let len = |part: &Buffer| part.len() / block.planes();
            let operands: Vec<&[u8]> =
                parts.iter().map(|part| &part[plane * len(part)..][..len(part)]).collect();
            let result = pooling::run(window, out.ty, &block.field, &operands);
            let (result, first) =
                (Buffer::holding(&result), shares[number].start + (plane * plane_bytes / size) as u64);
            cast.on_run(&mut workspace.scratch, &result, written, first)?;
        }
        Ok(())
    };
    let work = out.elements().saturating_mul(window.size());
    let collected = Dealing::back_from_tiles(context, out);
    let written = Written::on_chip(context, out.var, collected.as_ref());
    on_tiles(context, memory, (written, work), shares.iter().map(|share| share.tile), on_tile)
}

/// A part of an operand in row-major order, from the tile's messages and its own share.
fn gathered(memory: &ReplicaMemory, part: &Tensor, job: &TileJob, inbox: &mut Buffer) -> Buffer {
    let inbox = inbox.space(job.inbox_bytes as usize);
    memory.receive(&job.messages, inbox);
    let mut dense = Buffer::zeroed(part.bytes() as usize);
    for region in &job.regions {
        let source = if region.received[0] { &*inbox } else { memory.share(part.var, job.tile) };
        transfer(&region.nest.select([PLACE, INDEX]).tidy(1), part.ty.size(), source, &mut dense);
    }
    dense
}
