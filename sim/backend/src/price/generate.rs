//! The cost of generated values: the seeding of every tile or the exchange of labels, and the vertices.

use vertices::cost::{Generator, Regions, Work};

use super::exchange::{Delivery, Exchange};
use super::pricer::Pricer;
use crate::program::{Generate, Sequence};
use crate::tensor::Tensor;
use crate::tiling::{FIRST_OPERAND, Region, label_job, shares_of};

impl Pricer<'_> {
    pub(super) fn generate(&mut self, Generate { out, sequence, work }: &Generate) {
        let counts = match sequence {
            Sequence::Positions { .. } => self.elements_by_tile(out),
            Sequence::OneHot { labels, .. } => self.send_labels(out, labels),
            Sequence::Random { state, .. } => {
                self.seed_every_tile(state);
                self.elements_by_tile(out)
            }
        };
        if let Some(work) = work {
            self.add_vertices(work, counts.into_iter().map(|(tile, len)| (tile, [Regions::contiguous(len)])));
        }
    }

    fn seed_every_tile(&mut self, state: &Tensor) {
        let (mut exchange, tiles) = (Exchange::new(self.target), Vec::from_iter(0..self.compute_tiles));
        self.send_scalar(&mut exchange, state, &tiles);
        self.add_exchange(exchange);
        let everywhere = tiles.into_iter().map(|tile| (tile, [Regions::contiguous(1)]));
        self.add_vertices(&Work::Generator(Generator::SetSeed), everywhere);
    }

    /// Returns how many labels each tile of `out` looks at.
    fn send_labels(&mut self, out: &Tensor, labels: &Tensor) -> Vec<(u32, u64)> {
        let labels_of = |Region { nest, .. }: &Region| -> u64 {
            let loops = nest.extents().iter().zip(nest.strides(FIRST_OPERAND));
            loops.filter(|&(_, &stride)| stride != 0).map(|(&extent, _)| extent as u64).product()
        };
        let (mut exchange, mut counts) = (Exchange::new(self.target), Vec::new());
        for (tile, pieces) in shares_of(out, self.layouts) {
            let job = label_job(labels, self.layouts, tile, &pieces);
            exchange.deliver(&job.messages, &[tile], Delivery::Overlapping);
            self.buffers.push((tile, job.inbox_bytes));
            counts.push((tile, job.regions.iter().map(labels_of).sum()));
        }
        self.add_exchange(exchange);
        counts
    }
}
