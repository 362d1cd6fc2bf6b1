//! Element-wise maps over regions, for operands that do not line up with the result.

use std::borrow::Cow;
use std::sync::Arc;

use smallvec::SmallVec;
use vertices::kernel::{Fault, Kernel, Operand, Scratch};

use super::shares::{kept, on_tiles};
use crate::buffer::Buffer;
use crate::engine::context::RunContext;
use crate::engine::memory::ReplicaMemory;
use crate::engine::strided::copy_row;
use crate::engine::workers::Workspace;
use crate::geometry::Nest;
use crate::program::{Layouts, Map};
use crate::tensor::Tensor;
use crate::tiling::{Region, TileJob, map_job, shares_of};

/// Strided rows are gathered this many elements at a time.
const STRETCH: usize = 1024;
const STRETCH_BYTES: usize = STRETCH * size_of::<u32>();

pub struct MapPlan {
    map: Map,
    kernel: Arc<Kernel>,
    tiles: Vec<(u32, Vec<Nest>)>,
    jobs: Option<Vec<TileJob>>,
}

/// Where a region's operand is, and its element size. `None` is the share that is being written.
type OperandBytes<'a> = (Option<&'a [u8]>, usize);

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
        let mut uniforms = Vec::new();
        self.kernel.bind(&scalars, key, &mut uniforms)?;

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
            (out.var, work),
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
                let staging = staging.space((own.len() + 1) * STRETCH_BYTES);
                job.regions.iter().try_for_each(|region| {
                    let source = |(&(own, size), &received)| (if received { Some(inbox) } else { own }, size);
                    let sources: SmallVec<[OperandBytes; 8]> =
                        own.iter().zip(&region.received).map(source).collect();
                    self.region(region, &sources, &uniforms, scratch, staging, share)
                })
            },
        )
    }

    fn region(
        &self,
        region: &Region,
        sources: &[OperandBytes],
        uniforms: &[u32],
        scratch: &mut Scratch,
        staging: &mut [u8],
        share: &mut [u8],
    ) -> Result<(), Fault> {
        let (nest, out_size) = (&region.nest, self.map.out.ty.size());
        let axis = nest.row_axis();
        let steps: SmallVec<[i64; 10]> = (0..nest.walks()).map(|walk| nest.strides(walk)[axis]).collect();
        let (result, gathered) = staging.split_at_mut(STRETCH_BYTES);
        let in_place = |walk: usize| steps[1] == 1 && nest.walk(walk) == nest.walk(1);
        let mut outcome = Ok(());
        nest.for_each_row(axis, |starts| {
            for first in (0..nest.extents()[axis]).step_by(STRETCH) {
                let len = STRETCH.min((nest.extents()[axis] - first) as usize);
                let place = |walk: usize| (starts[walk] + first * steps[walk], steps[walk]);
                let mut inputs: SmallVec<[Operand; 8]> = SmallVec::new();
                for ((walk, &(source, size)), stage) in
                    (2..).zip(sources).zip(gathered.chunks_mut(STRETCH_BYTES))
                {
                    inputs.push(match source {
                        Some(bytes) if steps[walk] == 1 => {
                            Operand::Bytes(&bytes[place(walk).0 as usize * size..][..len * size])
                        }
                        None if in_place(walk) => Operand::Out,
                        _ => {
                            copy_row(size, len, source.unwrap_or(share), place(walk), stage, (0, 1));
                            Operand::Bytes(&stage[..len * size])
                        }
                    });
                }
                let target =
                    if steps[1] == 1 { &mut share[place(1).0 as usize * out_size..] } else { &mut *result };
                let ran = self.kernel.run(
                    scratch,
                    uniforms,
                    &inputs,
                    &mut target[..len * out_size],
                    place(0).0 as u64,
                    steps[0],
                );
                outcome = outcome.and(ran);
                if steps[1] != 1 {
                    copy_row(out_size, len, result, (0, 1), share, place(1));
                }
            }
        });
        outcome
    }
}
