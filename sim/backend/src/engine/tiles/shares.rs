//! Deals a variable's shares to the jobs of their tiles.

use crate::engine::context::RunContext;
use crate::engine::memory::ReplicaMemory;
use crate::engine::workers::Workspace;
use crate::ids::VarId;

/// Gives each job, by its number, the share of `out` on its tile. `work` estimates all their element operations.
pub(super) fn on_tiles<E: Send>(
    context: &RunContext,
    memory: &mut ReplicaMemory,
    (out, work): (VarId, u64),
    tiles: impl Iterator<Item = u32>,
    job: impl Fn(&mut Workspace, &ReplicaMemory, usize, &mut [u8]) -> Result<(), E> + Sync,
) -> Result<(), E> {
    let (layout, size) = (&context.layouts[out], memory.element_size(out));
    let mut shares: Vec<_> =
        tiles.enumerate().filter_map(|(job, tile)| Some((layout.share_on(tile)?.bytes(size), job))).collect();
    shares.sort_unstable_by_key(|(bytes, _)| bytes.start);
    let mut buffer = memory.take(out);
    let (mut rest, mut taken) = (&mut buffer[..], 0);
    let mut tasks = Vec::with_capacity(shares.len());
    for (bytes, number) in shares {
        let share;
        (share, rest) = rest[bytes.start - taken..].split_at_mut(bytes.len());
        taken = bytes.end;
        tasks.push((number, share));
    }
    let others = &*memory;
    let result =
        context.workers.run(tasks, work, |workspace, (number, share)| job(workspace, others, number, share));
    memory.put(out, buffer);
    result
}

/// Plans with more regions than this are made again for each run, tile by tile, so that they take no memory.
const KEPT_REGIONS: usize = 1 << 16;

/// The plans of all tiles, unless they are too large to keep.
pub(super) fn kept<T>(plans: impl Iterator<Item = T>, regions: impl Fn(&T) -> usize) -> Option<Vec<T>> {
    let mut total = 0;
    plans
        .map(|plan| {
            total += regions(&plan);
            (total <= KEPT_REGIONS).then_some(plan)
        })
        .collect()
}
