//! The cost of one stage of some reductions: an exchange, and then a vertex on each tile of the results.

use vertices::cost::Work;

use super::compute_set::ComputeSet;
use super::exchange::{Delivery, Exchange};
use super::pricer::Pricer;
use crate::program::{Reduce, ReductionStage};
use crate::tiling::{reduce_jobs, reduction_regions};

impl Pricer<'_> {
    pub(super) fn reductions(&mut self, reductions: &[Reduce]) {
        let (mut exchange, mut vertices) = (Exchange::new(self.target), Vec::new());
        for reduce in reductions {
            let mut tiles = Vec::new();
            for job in reduce_jobs(reduce, self.layouts) {
                exchange.deliver(&job.messages, &[job.tile], Delivery::Exclusive);
                let outputs = self.layouts[reduce.dst.var].share_on(job.tile).map_or(1, |share| share.len);
                let regions = reduction_regions(job.regions.iter().map(|region| &region.nest), outputs);
                tiles.push((job.tile, job.inbox_bytes, regions));
            }
            vertices.push((reduce, tiles));
        }
        let (exchanged, mut set) = (self.add_exchange(exchange), ComputeSet::default());
        for (Reduce { kind, dst, src, stage, .. }, tiles) in
            vertices.into_iter().filter(|(reduce, _)| !(exchanged && reduce.moves_only))
        {
            self.buffers.extend(tiles.iter().map(|&(tile, inbox_bytes, _)| (tile, inbox_bytes)));
            let work = match stage {
                ReductionStage::OfMatMul => Work::ReduceAdd { partials: src.ty, output: dst.ty },
                _ => Work::Reduce { kind: *kind, input: src.ty, output: dst.ty },
            };
            self.place(&mut set, &work, tiles.into_iter().map(|(tile, _, regions)| (tile, [regions])));
        }
        self.add_compute_set(&set);
    }
}
