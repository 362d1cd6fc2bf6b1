//! The vertices of one compute set, each with its tile and its price.

use std::sync::Arc;

use isa::Target;
use rustc_hash::FxHashMap;
use vertices::cost::{self, Price, Regions, Work};

/// One kind of vertex on particular regions. Equal tiles and equal steps share one.
pub(super) struct PricedVertex {
    pub codelet: Arc<str>,
    pub work: Arc<Work>,
    pub regions: Vec<Regions>,
    pub price: Price,
}

/// The vertices that one thread has priced for one target.
#[derive(Default)]
pub struct VertexPrices(FxHashMap<Arc<Work>, FxHashMap<Vec<Regions>, Arc<PricedVertex>>>);

/// The vertices are in the order in which they were placed.
#[derive(Default)]
pub(super) struct ComputeSet(pub Vec<(u32, Arc<PricedVertex>)>);

impl ComputeSet {
    /// Puts one kind of vertex on these tiles, which have the given regions.
    pub fn place<R: AsRef<[Regions]>>(
        &mut self,
        (target, known): (&Target, &mut VertexPrices),
        work: &Work,
        tiles: impl IntoIterator<Item = (u32, R)>,
    ) {
        const REMEMBERED: usize = 1 << 12;
        let (codelet, work): (Arc<str>, _) = (work.name().into(), Arc::new(work.clone()));
        let known = known.0.entry(work.clone()).or_default();
        for (tile, regions) in tiles {
            let regions = regions.as_ref();
            let vertex = known.get(regions).cloned().unwrap_or_else(|| {
                if known.len() == REMEMBERED {
                    known.clear();
                }
                let price = cost::price(target, &work, regions);
                let vertex = PricedVertex {
                    codelet: codelet.clone(),
                    work: work.clone(),
                    regions: regions.to_vec(),
                    price,
                };
                known.entry(regions.to_vec()).or_insert(vertex.into()).clone()
            });
            self.0.push((tile, vertex));
        }
    }

    pub fn on(&self, tile: u32) -> impl Iterator<Item = &PricedVertex> {
        self.0.iter().filter(move |(own, _)| *own == tile).map(|(_, vertex)| &**vertex)
    }
}
