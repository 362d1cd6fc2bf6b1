//! The vertices of popnn: GELU in its tanh form, and the activations' gradients.

use isa::Class::{FMul, Load, Store};
use isa::ElementType::{self, F16};
use isa::{Bundle, Evidence, Pipeline};

use super::regions::Regions;
use super::streaming::{StateBytes, Streaming};
use super::tile::{Tile, alu};
use super::work::NonLinearity;

pub struct NonLinearityVertex {
    pub function: NonLinearity,
    pub ty: ElementType,
}

impl NonLinearityVertex {
    /// The slots for a vector. Those of the tanh form count the vendor's assembly, since it calls its own
    /// estimates of them unverified.
    fn slots(&self) -> (u32, Evidence) {
        let by_type = |single, half| if self.ty == F16 { half } else { single };
        match self.function {
            NonLinearity::ReluGrad | NonLinearity::SigmoidGrad | NonLinearity::TanhGrad => {
                (3, Evidence::Vendor)
            }
            NonLinearity::GeluGrad => (by_type(30, 15), Evidence::Vendor),
            NonLinearity::GeluTanh => (by_type(13, 8), Evidence::Inferred),
            NonLinearity::GeluTanhGrad => (by_type(16, 15), Evidence::Inferred),
        }
    }

    fn run_loop(&self, pipeline: &mut Pipeline, vectors: u64) {
        let (slots, basis) = self.slots();
        let body = [Bundle::pair(Load, FMul), Bundle::one(FMul).times(slots - 2), Bundle::pair(Store, FMul)];
        pipeline.run("loop", &body, vectors, basis);
    }
}

impl Streaming for NonLinearityVertex {
    fn grain(&self, tile: &Tile) -> u64 {
        tile.width(self.ty)
    }

    fn state(&self) -> StateBytes {
        StateBytes { vertex: 16, region: 16 }
    }

    fn run_1d<'t>(&self, tile: &Tile<'t>, len: u64) -> Option<Pipeline<'t>> {
        let mut pipeline = tile.launched(9);
        pipeline.run("set-up", &[alu(28)], 1, Evidence::Vendor);
        self.run_loop(&mut pipeline, len.div_ceil(tile.width(self.ty)).div_ceil(tile.workers()));
        Some(pipeline)
    }

    fn run_2d(&self, tile: &Tile, pipeline: &mut Pipeline, regions: &[Regions]) {
        pipeline.run("set-up", &[alu(7)], 1, Evidence::Inferred);
        pipeline.run("region", &[alu(12)], Regions::sum(regions, |_| 1), Evidence::Inferred);
        self.run_loop(pipeline, Regions::sum(regions, |len| len.div_ceil(tile.width(self.ty))));
    }
}
