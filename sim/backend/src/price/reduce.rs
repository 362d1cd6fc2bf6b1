//! The cost of one stage of some reductions: an exchange, and then a vertex on each tile of the results.

use vertices::cost::{Regions, Work};

use super::compute_set::ComputeSet;
use super::exchange::{Delivery, Exchange};
use super::pricer::Pricer;
use crate::geometry::Nest;
use crate::program::{Reduce, ReductionStage};
use crate::tensor::PLACE;
use crate::tiling::{OUTPUT, TileJob, reduce_jobs};

impl Pricer<'_> {
    pub(super) fn reductions(&mut self, reductions: &[Reduce]) {
        let (mut exchange, mut vertices) = (Exchange::new(self.target), Vec::new());
        for reduce in reductions {
            let mut tiles = Vec::new();
            for job in reduce_jobs(reduce, self.layouts) {
                exchange.deliver(&job.messages, &[job.tile], Delivery::Exclusive);
                let outputs = self.layouts[reduce.dst.var].share_on(job.tile).map_or(1, |share| share.len);
                tiles.push((job.tile, job.inbox_bytes, regions_of(&job, outputs)));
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

/// A region for each of the tile's outputs, of the mean length.
fn regions_of(job: &TileJob, outputs: u64) -> Regions {
    let nests = job.regions.iter().map(|region| &region.nest);
    let inputs: u64 = nests.clone().map(Nest::elements).sum();
    let strided: u64 = nests.filter(|nest| runs_across_outputs(nest)).map(Nest::elements).sum();
    Regions { strided: 2 * strided > inputs, ..Regions::repeated(inputs.div_ceil(outputs), outputs) }
}

/// Whether neighbouring inputs belong to different outputs, as when summing columns.
fn runs_across_outputs(nest: &Nest) -> bool {
    let moving = (0..nest.rank()).filter(|&axis| nest.extents()[axis] > 1);
    moving
        .min_by_key(|&axis| nest.strides(PLACE)[axis].abs())
        .is_some_and(|axis| nest.strides(OUTPUT)[axis] != 0)
}
