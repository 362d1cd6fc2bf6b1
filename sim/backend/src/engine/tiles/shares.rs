//! Deals a variable's shares to the jobs of their tiles.

use super::dealing::Dealing;
use crate::engine::context::RunContext;
use crate::engine::memory::ReplicaMemory;
use crate::engine::workers::Workspace;
use crate::geometry::Layout;
use crate::ids::VarId;

/// Tiles' jobs can be so short that a thread must take several at a time.
const BATCHES: usize = 64;

/// The variable that a step's tiles write.
pub(super) struct Written<'w> {
    var: VarId,
    layout: &'w Layout,
    collected: Option<&'w Dealing>,
}

impl<'w> Written<'w> {
    /// For a step that gives the same bits on any layout, and so takes the host's.
    pub fn as_stored(context: &'w RunContext, var: VarId) -> Self {
        Self { var, layout: &context.layouts[var], collected: None }
    }

    /// For a step that runs on the chip's own tiles, and writes all of the variable.
    pub fn on_chip(context: &'w RunContext, var: VarId, collected: Option<&'w Dealing>) -> Self {
        Self { var, layout: &context.program.layouts[var], collected }
    }
}

/// Gives each job, by its number, the share of `out` on its tile. `work` estimates all their element operations.
pub(super) fn on_tiles<E: Send>(
    context: &RunContext,
    memory: &mut ReplicaMemory,
    (out, work): (Written, u64),
    tiles: impl Iterator<Item = u32>,
    job: impl Fn(&mut Workspace, &ReplicaMemory, usize, &mut [u8]) -> Result<(), E> + Sync,
) -> Result<(), E> {
    let (Written { var, layout, collected }, size) = (&out, memory.element_size(out.var));
    let mut shares: Vec<_> =
        tiles.enumerate().filter_map(|(job, tile)| Some((layout.share_on(tile)?.bytes(size), job))).collect();
    shares.sort_unstable_by_key(|(bytes, _)| bytes.start);
    let mut stored = memory.take(*var);
    let mut dealt = collected.map(|_| context.spares.working(stored.len()));
    let (mut rest, mut taken) = (&mut dealt.as_mut().unwrap_or(&mut stored)[..], 0);
    let mut tasks = Vec::with_capacity(shares.len());
    for (bytes, number) in shares {
        let share;
        (share, rest) = rest[bytes.start - taken..].split_at_mut(bytes.len());
        taken = bytes.end;
        tasks.push((number, share));
    }
    let (others, batch) = (&*memory, tasks.len().div_ceil(BATCHES).max(1));
    let result = context.workers.run(tasks.chunks_mut(batch).collect(), work, |workspace, batch| {
        batch.iter_mut().try_for_each(|(number, share)| job(workspace, others, *number, share))
    });
    if let Some((collected, dealt)) = collected.zip(dealt) {
        collected.apply(size, &dealt, &mut stored);
        context.spares.give(dealt);
    }
    memory.put(*var, stored);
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
