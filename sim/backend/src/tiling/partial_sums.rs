//! The tile-level work of a stage that sums a matmul's partials.

use super::elementwise::shares_of;
use super::job::TileJob;
use crate::program::{Layouts, Reduce};
use crate::tensor::{INDEX, PLACE};

/// Each tile's job, in order of tile. The tile finds its own inputs, so one job at a time is in the host's memory.
pub(super) fn partial_sum_jobs(
    Reduce { dst, src, .. }: &Reduce,
    layouts: &Layouts,
) -> impl Iterator<Item = TileJob> {
    let depth = src.shape()[0] as u64;
    let outputs = src.elements() / depth;
    let first_layer = move |sum: u64| (sum * depth).div_ceil(dst.elements() / outputs);
    shares_of(dst, layouts).into_iter().map(move |(tile, pieces)| {
        let mut parts = Vec::new();
        for piece in pieces {
            // A tile holds a part of only one sum.
            let sum = piece.offset(INDEX) as u64 / outputs;
            for layer in first_layer(sum)..first_layer(sum + 1) {
                let mut inputs = piece.select([PLACE, INDEX]);
                inputs.walk_mut(PLACE)[0] += ((layer - sum) * outputs) as i64;
                layouts[src.var]
                    .locate(inputs, PLACE, &mut |holder, part| parts.push((holder, part.tidy(PLACE))));
            }
        }
        TileJob::reading(tile, src, parts)
    })
}
