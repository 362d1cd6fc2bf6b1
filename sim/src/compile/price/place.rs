//! Placing vertices on tiles, which makes a compute set.

use std::sync::Arc;

use isa::Cost;
use rustc_hash::FxHashMap;
use traces::profile::{Phase, Step};
use vertices::cost::{Price, Regions, Work, price};

use super::{Detail, Overheads, Pricer, summed_by_tile};

/// The compute set being priced.
#[derive(Default)]
pub(super) struct Placed {
    /// Each vertex's tile and time, in any order.
    busy: Vec<(u32, Cost)>,
    flops: u64,
    slowest: Option<Slowest>,
}

struct Slowest {
    tile: u32,
    cycles: u64,
    name: Arc<str>,
    work: Vec<(Work, Vec<Regions>)>,
}

/// What has been worked out about one kind of vertex. Equal tiles and equal steps share it.
pub(super) struct Known {
    name: Arc<str>,
    prices: FxHashMap<Vec<Regions>, Price>,
}

impl Pricer<'_> {
    /// Puts one kind of vertex on these tiles, which have the given regions.
    pub(super) fn run_on<R: AsRef<[Regions]>>(
        &mut self,
        work: &Work,
        tiles: impl IntoIterator<Item = (u32, R)>,
    ) {
        const REMEMBERED: usize = 1 << 12;
        let Known { name, prices } = self
            .known
            .entry(work.clone())
            .or_insert_with(|| Known { name: work.name().into(), prices: FxHashMap::default() });
        let Overheads { vertex_state, code, codelets, .. } = &mut self.overheads;
        let has_code = codelets.entry(name.clone()).or_insert_with(|| vec![false; code.len()]);
        let (placed, control_code) = (&mut self.placed, self.target.control_code_bytes());
        let tiles = tiles.into_iter();
        placed.busy.reserve(tiles.size_hint().0);
        for (tile, regions) in tiles {
            let regions = regions.as_ref();
            let price = prices.get(regions).copied().unwrap_or_else(|| {
                if prices.len() == REMEMBERED {
                    prices.clear();
                }
                *prices.entry(regions.to_vec()).or_insert(price(self.target, work, regions))
            });
            let (index, cycles) = (tile as usize, price.cycles.total());
            vertex_state[index] = vertex_state[index].saturating_add(price.state_bytes);
            code[index] += control_code
                + if std::mem::replace(&mut has_code[index], true) { 0 } else { price.code_bytes };
            placed.flops = placed.flops.saturating_add(price.flops);
            placed.busy.push((tile, price.cycles));
            let own = || (work.clone(), regions.to_vec());
            match &mut placed.slowest {
                Some(slowest) if slowest.tile == tile => {
                    slowest.cycles = slowest.cycles.saturating_add(cycles);
                    slowest.work.push(own());
                }
                Some(slowest) if slowest.cycles >= cycles => {}
                slowest => *slowest = Some(Slowest { tile, cycles, name: name.clone(), work: vec![own()] }),
            }
        }
    }

    /// Closes the compute set of all the vertices placed so far.
    pub(super) fn end_compute(&mut self) {
        let Placed { busy, flops, slowest } = std::mem::take(&mut self.placed);
        let Some(Slowest { tile, name: vertex, work, .. }) = slowest else { return };
        let spans = self.spans(summed_by_tile(busy, |a, b| a + b));
        let step = Step { phase: Phase::Compute, spans, flops, vertex, ..self.blank.0.clone() };
        self.stages.push((step, Arc::new(Detail::Vertices { tile, work })));
    }
}
