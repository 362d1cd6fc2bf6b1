//! Plans an attention's two matmuls together, so that each row of scores stays on the tile that makes it.

use backend::planner::RowBlock;
use isa::ElementType;

use super::options::PlanOptions;
use crate::graph::Graph;

impl Graph {
    /// The options for both, given each one's extents as `[batch, m, k, n]`. They have the same batch and m.
    pub(crate) fn plan_attention(
        &self,
        matmuls: [[u64; 4]; 2],
        ty: ElementType,
        options: PlanOptions,
    ) -> PlanOptions {
        /// The AMP units take rows in groups of one of these sizes.
        const GRAINS: [u64; 3] = [1, 8, 16];
        /// Roughly what the mask and the softmax's passes take for each score. It only helps to choose.
        const CYCLES_FOR_A_SCORE: u64 = 4;
        let ([batch, rows, _, keys], tiles) = (matmuls[0], u64::from(self.target.tiles()));
        let matrices = batch.div_ceil(tiles);
        let fewest = rows.div_ceil(tiles / batch.div_ceil(matrices));
        let blocks =
            GRAINS.map(|grain| RowBlock { matrices, rows: fewest.next_multiple_of(grain).min(rows) });
        let cycles = |&block: &RowBlock| {
            let plans =
                matmuls.map(|extents| self.plan_extents(extents, None, [ty, ty], options.in_rows(block)));
            plans[0].cycles + plans[1].cycles + CYCLES_FOR_A_SCORE * matrices * block.rows * keys
        };
        blocks.into_iter().min_by_key(cycles).map_or(options, |block| options.in_rows(block))
    }
}
