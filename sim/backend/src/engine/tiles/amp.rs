//! One step of a matmul or a convolution: each tile receives its two blocks and multiplies them into its partials.

use std::convert::Infallible;

use vertices::cost::ConvMethod;
use vertices::kernel::matmul::{self, Block};
use vertices::kernel::mix;

use super::convolve::TileConvolution;
use super::dealing::Dealing;
use super::shares::{Written, on_tiles};
use crate::engine::context::RunContext;
use crate::engine::memory::ReplicaMemory;
use crate::engine::plan_store::StoredPlan;
use crate::engine::strided::transpose;
use crate::engine::workers::Workspace;
use crate::program::{Amp, BATCH, Matrix, N};
use crate::tiling::{AmpWork, Message, TileProduct, fetch};

/// The blocks of a step, the messages that bring each, and how its partials reach the host's array.
pub type AmpPlan = (AmpWork, Vec<Vec<Message>>, Option<Dealing>);

pub fn multiply(
    context: &RunContext,
    memory: &mut ReplicaMemory,
    amp: &Amp,
    plan: &StoredPlan<AmpPlan>,
    key: u64,
) {
    // A vector unit does about this many multiply-adds in the time of one element's map.
    const SPEED: u64 = 4;
    let plan = plan.get(&context.plan_budget, || {
        let work = AmpWork::of(amp);
        let messages: Vec<_> = work.blocks.iter().map(|block| fetch(&block.view, context.layouts)).collect();
        let collected = Dealing::back_from_tiles(context, &amp.partials);
        let size = messages.iter().map(Vec::len).chain(collected.iter().map(Dealing::regions)).sum();
        ((work, messages, collected), size)
    });
    let (AmpWork { blocks, products }, messages, collected) = &*plan;
    let (input, partials) = (amp.a.ty, amp.partials.ty);
    // A dot product keeps its sum in a register to the end.
    let depth = amp.split.block_elements(Matrix::Right) / (amp.split.block[BATCH] * amp.split.block[N]);
    let pass = match (amp.vertex.method, amp.vertex.shape(context.program.target)) {
        (ConvMethod::Hmac | ConvMethod::Vmac, _) | (_, None) => depth,
        (_, Some(shape)) => shape.input_group,
    } as usize;
    let tiles = products.iter().map(|job| job.tile);
    let streamed = |job: TileProduct| if amp.split.streamed() == Matrix::Left { job.a } else { job.b };
    if let Some(kept) = amp.kept.as_ref().filter(|kept| !kept.is_filled) {
        let out = (Written::as_stored(context, kept.blocks.var), kept.blocks.elements());
        let Ok(()) = on_tiles(context, memory, out, tiles.clone(), |_, memory, number, share| {
            memory.receive(&messages[streamed(products[number])], share);
            Ok::<(), Infallible>(())
        });
    }
    let is_by_columns = !amp.is_by_rows();
    let work = amp.partials.elements().saturating_mul(depth) / SPEED;
    let written = Written::on_chip(context, amp.partials.var, collected.as_ref());
    let Ok(()) = on_tiles(context, memory, (written, work), tiles, |workspace, memory, number, share| {
        let (job, Workspace { scratch, inbox, staging }) = (products[number], workspace);
        let (a, b) = (&blocks[job.a].view, &blocks[job.b].view);
        let [left, right] = [(job.a, inbox), (job.b, staging)].map(|(block, buffer)| {
            let bytes = blocks[block].view.bytes() as usize;
            if let Some(kept) = amp.kept.as_ref().filter(|_| block == streamed(job)) {
                return &memory.share(kept.blocks.var, job.tile)[..bytes];
            }
            let space = buffer.space(bytes);
            memory.receive(&messages[block], space);
            &*space
        });
        let (m, k, n) = (a.shape()[1], a.shape()[2], b.shape()[2]);
        let block = Block { input, partials, m, k, n, pass };
        if let Some(spatial) = &amp.split.spatial {
            let tile = TileConvolution::new(spatial, job, a.shape(), block);
            let key = mix(key, number as u64);
            tile.run(context, scratch, key, [left, right], (&amp.partials, share));
            return Ok(());
        }
        let operands = left.chunks(m * k * input.size()).zip(right.chunks(k * n * input.size()));
        for (group, ((a, b), c)) in (0..).zip(operands.zip(share.chunks_mut(m * n * partials.size()))) {
            let key = mix(mix(key, number as u64), group);
            matmul::multiply(scratch, &block, context.program.float, context.simd, key, a, b, c);
            if is_by_columns {
                let rows = c.to_vec();
                transpose(partials.size(), &rows, n, c, m);
            }
        }
        Ok::<(), Infallible>(())
    });
}
