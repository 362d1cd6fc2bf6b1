//! The cost of copies to and from the host and remote memory, which hold up every tile.

use traces::profile::{Barrier, Phase};

use super::pricer::Pricer;
use crate::geometry::HOST;
use crate::program::TensorCopy;
use crate::tensor::Tensor;

impl Pricer<'_> {
    /// `memory` is `HOST` or `REMOTE`.
    pub(super) fn stream(&mut self, copies: &[&TensorCopy], memory: u32) {
        let mut bytes = 0u64;
        for copy in copies {
            let inbound = self.layouts[copy.src.var].off_chip().is_some();
            bytes = bytes.saturating_add(if inbound { distinct_bytes(&copy.src) } else { copy.dst.bytes() });
            let on_chip = if inbound { &copy.dst } else { &copy.src };
            let code = self.target.exchange_code_bytes((!inbound).into(), inbound.into());
            let holders = self.elements_by_tile(&on_chip.shifted(&[]));
            self.exchange_code.extend(holders.into_iter().map(|(tile, _)| (tile, code)));
        }
        self.add_sync();
        let cost = if memory == HOST { self.target.host_copy(bytes) } else { self.target.remote_copy(bytes) };
        self.add_chip_wide(Phase::Host, Barrier::None, cost, bytes);
    }
}

/// A view's bytes, with what a broadcast repeats counted once.
fn distinct_bytes(view: &Tensor) -> u64 {
    let (extents, strides) = view.top().merged();
    let repeats: i64 = extents.iter().zip(&strides).filter(|axis| *axis.1 == 0).map(|axis| axis.0).product();
    view.bytes() / repeats as u64
}
