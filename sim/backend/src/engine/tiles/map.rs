//! Element-wise maps over regions, for operands that do not line up with the result.

use std::borrow::Cow;
use std::sync::Arc;

use smallvec::SmallVec;
use vertices::kernel::{Fault, Kernel};

use super::shares::{Written, kept, on_tiles};
use crate::buffer::Buffer;
use crate::engine::context::RunContext;
use crate::engine::memory::ReplicaMemory;
use crate::engine::region::{BoundKernel, OperandBytes};
use crate::engine::workers::Workspace;
use crate::geometry::Nest;
use crate::program::{Layouts, Map};
use crate::tensor::Tensor;
use crate::tiling::{TileJob, map_job, shares_of};

pub struct MapPlan {
    map: Map,
    kernel: Arc<Kernel>,
    tiles: Vec<(u32, Vec<Nest>)>,
    jobs: Option<Vec<TileJob>>,
}

impl MapPlan {
    pub fn new(map: Map, kernel: Arc<Kernel>, layouts: &Layouts) -> Self {
        let tiles = shares_of(&map.out, layouts);
        let jobs = kept(tiles.iter().map(|(tile, pieces)| map_job(&map, layouts, *tile, pieces)), |job| {
            job.regions.len()
        });
        Self { map, kernel, tiles, jobs }
    }

    fn job(&self, number: usize, layouts: &Layouts) -> Cow<'_, TileJob> {
        let (tile, pieces) = &self.tiles[number];
        self.jobs.as_ref().map_or_else(
            || Cow::Owned(map_job(&self.map, layouts, *tile, pieces)),
            |jobs| Cow::Borrowed(&jobs[number]),
        )
    }

    pub fn run(&self, context: &RunContext, memory: &mut ReplicaMemory, key: u64) -> Result<(), Fault> {
        let Map { out, formula, .. } = &self.map;
        let scalars: SmallVec<[u32; 8]> =
            self.map.inputs_where(true).map(|scalar| memory.element(scalar)).collect();
        let kernel = BoundKernel::new(&self.kernel, &scalars, key)?;

        // Messages from the variable being written must all arrive before any tile writes.
        let receive = |number: usize| {
            let job = self.job(number, context.layouts);
            let mut inbox = Buffer::zeroed(job.inbox_bytes as usize);
            memory.receive(&job.messages, &mut inbox);
            inbox
        };
        let early = self.map.inputs_where(false).any(|input| input.var == out.var && !input.walks_like(out));
        let inboxes: Option<Vec<Buffer>> = early.then(|| (0..self.tiles.len()).map(receive).collect());

        let work = out.elements() * (1 + formula.operations() as u64);
        on_tiles(
            context,
            memory,
            (Written::as_stored(context, out.var), work),
            self.tiles.iter().map(|tile| tile.0),
            |workspace, memory, number, share| {
                let (job, Workspace { scratch, inbox, staging }) =
                    (self.job(number, context.layouts), workspace);
                let inbox = match &inboxes {
                    Some(inboxes) => &inboxes[number][..],
                    None => {
                        memory.receive(&job.messages, inbox.space(job.inbox_bytes as usize));
                        inbox
                    }
                };
                let own = |input: &Tensor| {
                    ((input.var != out.var).then(|| memory.share(input.var, job.tile)), input.ty.size())
                };
                let own: SmallVec<[OperandBytes; 8]> = self.map.inputs_where(false).map(own).collect();
                job.regions.iter().try_for_each(|region| {
                    let source = |(&(own, size), &received)| (if received { Some(inbox) } else { own }, size);
                    let sources: SmallVec<[OperandBytes; 8]> =
                        own.iter().zip(&region.received).map(source).collect();
                    kernel.on_region(&region.nest, &sources, (scratch, staging), share)
                })
            },
        )
    }
}
