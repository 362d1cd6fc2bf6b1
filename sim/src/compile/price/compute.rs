//! The cost of the compute sets that fetch their operands: reductions and AMP passes.

use vertices::cost::{Regions, Work};

use super::Pricer;
use super::tally::Sharing;
use crate::geometry::Nest;
use crate::graph::{Amp, AmpTile, Reduce};
use crate::plan::{Job, fetch};

impl Pricer<'_> {
    pub(super) fn reductions(&mut self, reductions: &[Reduce]) {
        for job in reductions.iter().flat_map(|reduce| &reduce.jobs) {
            self.tally.deliver(&job.messages, &[job.tile], Sharing::Exclusive);
        }
        let exchanged = self.end_exchange();
        reductions
            .iter()
            .filter(|reduce| !(exchanged && reduce.moves_only))
            .for_each(|reduce| self.reduce(reduce));
        self.end_compute();
    }

    fn reduce(&mut self, Reduce { kind, dst, src, jobs, .. }: &Reduce) {
        self.buffers
            .extend(jobs.iter().filter(|job| job.inbox_bytes > 0).map(|job| (job.tile, job.inbox_bytes)));
        let layout = &self.layouts[dst.var];
        let regions = |job: &Job| {
            let outputs = layout.share_on(job.tile).map_or(1, |share| share.len);
            let inputs: u64 = job.regions.iter().map(|region| region.nest.elements()).sum();
            let across: u64 = job
                .regions
                .iter()
                .map(|region| &region.nest)
                .filter(|nest| runs_across_outputs(nest))
                .map(Nest::elements)
                .sum();
            (
                job.tile,
                [Regions {
                    strided: 2 * across > inputs,
                    ..Regions::repeated(inputs.div_ceil(outputs), outputs)
                }],
            )
        };
        self.run_on(&Work::Reduce { kind: *kind, input: src.ty, output: dst.ty }, jobs.iter().map(regions));
    }

    pub(super) fn amp(&mut self, amp: &Amp) {
        for (index, (block, tiles)) in amp.blocks.iter().enumerate() {
            let messages = fetch(block, self.layouts);
            // As in PopLibs, even a tile's own block goes through the exchange, unless it has the whole operand.
            let holders = self.layouts[block.var].shares();
            let in_place = |tile: u32| matches!(holders, [only] if only.tile == tile);
            let away: Vec<u32> = tiles.iter().copied().filter(|&tile| !in_place(tile)).collect();
            let streams = |job: &AmpTile| index == if amp.swapped { job.b } else { job.a };
            let first_job =
                amp.tiles.binary_search_by_key(&tiles[0], |job| job.tile).map(|at| &amp.tiles[at]);
            self.tally.deliver_block(&messages, &away, first_job.is_ok_and(streams));
            self.buffers.extend(away.iter().map(|&tile| (tile, block.bytes())));
        }
        self.end_exchange();
        let mut shapes: Vec<([u64; 4], Vec<u32>)> = Vec::new();
        for job in &amp.tiles {
            let (a, b) = (amp.blocks[job.a].0.shape(), amp.blocks[job.b].0.shape());
            let shape = if amp.swapped { [a[0], b[2], a[2], a[1]] } else { [a[0], a[1], a[2], b[2]] }
                .map(|extent| extent as u64);
            match shapes.iter_mut().find(|known| known.0 == shape) {
                Some((_, tiles)) => tiles.push(job.tile),
                None => shapes.push((shape, vec![job.tile])),
            }
        }
        let (input, partials) = (amp.blocks[0].0.ty, amp.partials.ty);
        for ([groups, m, k, n], tiles) in shapes {
            let work = Work::Amp { input, partials, groups, m, k, n, accumulate: amp.accumulate };
            self.run_on(&work, tiles.into_iter().map(|tile| (tile, [])));
        }
        self.end_compute();
    }
}

/// Whether neighbouring inputs belong to different outputs, as when summing columns.
fn runs_across_outputs(nest: &Nest) -> bool {
    let innermost = (0..nest.rank())
        .filter(|&axis| nest.extents()[axis] > 1)
        .min_by_key(|&axis| nest.strides(1)[axis].abs());
    innermost.is_some_and(|axis| nest.strides(0)[axis] != 0)
}
