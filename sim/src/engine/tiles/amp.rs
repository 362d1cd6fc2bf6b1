//! One pass of a matmul: each tile receives its two blocks and multiplies them into its partials.

use std::convert::Infallible;

use vertices::cost::amp_shape;
use vertices::kernel::matmul::{self, Block};
use vertices::kernel::mix;

use super::on_tiles;
use crate::engine::Context;
use crate::engine::memory::Memory;
use crate::engine::pool::Worker;
use crate::graph::Amp;
use crate::plan::Message;

pub(in crate::engine) fn multiply(
    context: &Context,
    memory: &mut Memory,
    amp: &Amp,
    messages: &[Vec<Message>],
    key: u64,
) {
    // A vector unit does about this many multiply-adds in the time of one element's map.
    const SPEED: u64 = 4;
    let (input, partials) = (amp.blocks[0].0.ty, amp.partials.ty);
    let pass =
        amp_shape(&context.graph.target, input, partials).map_or(1, |shape| shape.input_group as usize);
    let work = amp.partials.elements() * amp.blocks[0].0.shape()[2] as u64 / SPEED;
    let tiles = amp.tiles.iter().map(|job| job.tile);
    let Ok(()) =
        on_tiles(context, memory, (amp.partials.var, work), tiles, |worker, memory, number, share| {
            let (job, Worker { scratch, inbox, staging }) = (amp.tiles[number], worker);
            let (a, b) = (&amp.blocks[job.a].0, &amp.blocks[job.b].0);
            let (left, right) = (inbox.space(a.bytes() as usize), staging.space(b.bytes() as usize));
            memory.receive(&messages[job.a], left);
            memory.receive(&messages[job.b], right);
            let (m, k, n) = (a.shape()[1], a.shape()[2], b.shape()[2]);
            let block = Block { input, partials, m, k, n, pass, accumulate: amp.accumulate };
            let operands = left.chunks(m * k * input.size()).zip(right.chunks(k * n * input.size()));
            for (group, ((a, b), c)) in (0..).zip(operands.zip(share.chunks_mut(m * n * partials.size()))) {
                let key = mix(mix(key, number as u64), group);
                matmul::multiply(scratch, &block, context.graph.float, context.simd, key, a, b, c);
            }
            Ok::<(), Infallible>(())
        });
}
