//! The pooling vertices. The workers share the positions of the field, and each takes all the tile's channels.

use isa::{ElementType, Evidence};

use super::regions::Regions;
use super::tile::{Schedule, Tile, alu};
use crate::window::{PoolKind, Window};

/// Its regions are the rows of the result, and their `rows` is how many channels those belong to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PoolVertex {
    pub kind: PoolKind,
    pub ty: ElementType,
    /// The kernel's positions that reach one row of the result.
    positions: u64,
    /// Each position reaches one in so many of the row's elements.
    stride: u64,
}

impl PoolVertex {
    pub fn new(window: &Window, ty: ElementType) -> Self {
        let (kind, [depth, height, width]) = (window.kind, window.axes);
        if !kind.is_gradient() {
            return Self { kind, ty, positions: window.size(), stride: 1 };
        }
        let rows = [depth, height].map(|axis| axis.kernel.div_ceil(axis.stride) as u64);
        let positions = rows.into_iter().fold(width.kernel as u64, u64::saturating_mul);
        Self { kind, ty, positions, stride: width.stride as u64 }
    }

    /// The regions of a tile that writes a block of these extents for each of so many channels.
    pub fn regions(channels: u64, [depth, height, width]: [u64; 3]) -> Regions {
        Regions { rows: channels, ..Regions::repeated(width, channels * depth * height) }
    }

    pub(super) fn name(&self) -> String {
        let family = match self.kind {
            PoolKind::Max => "MaxPooling",
            PoolKind::MaxGrad => "MaxPoolingGrad",
            PoolKind::Average { .. } | PoolKind::AverageGrad { .. } => "SumPooling",
        };
        format!("{family}<{}>", self.ty)
    }

    pub(super) fn flops_per_element(&self) -> u64 {
        self.positions.div_ceil(self.stride)
    }

    pub(super) fn schedule<'t>(&self, tile: &Tile<'t>, regions: &[Regions]) -> Schedule<'t> {
        const VECTORS_IN_GROUP: u64 = 4;
        let (per_vector, per_element) = match self.kind {
            PoolKind::Max => (4, 3),
            PoolKind::MaxGrad => (5, 5),
            PoolKind::Average { .. } | PoolKind::AverageGrad { .. } => (5, 3),
        };
        let (mut pipeline, mut workers, mut state_bytes) = (tile.launched(13), 0, 40_u64);
        pipeline.run("set-up", &[alu(40)], 1, Evidence::Vendor);
        for Regions { len, count, rows: channels, .. } in Regions::filled(regions) {
            let (field, vectors) = (len * (count / channels), channels.div_ceil(tile.width(self.ty)));
            let share = field.div_ceil(tile.workers());
            let rows = share.div_ceil(len);
            let passes = rows.saturating_mul(self.positions);
            let reached = share.div_ceil(self.stride).saturating_mul(self.positions);
            for (part, slots, trips) in [
                ("clearing", 1, (field * vectors).div_ceil(tile.workers())),
                ("row", 15, rows),
                ("position", 23, passes),
                ("group", 6, passes.saturating_mul(vectors.div_ceil(VECTORS_IN_GROUP))),
                ("vector", per_vector, passes.saturating_mul(vectors)),
                ("loop", per_element, reached.saturating_mul(vectors)),
            ] {
                pipeline.run(part, &[alu(slots)], trips, Evidence::Vendor);
            }
            workers = workers.max(field.div_ceil(share));
            // The work list has three 16-bit numbers for each row and position. No tile holds the bound.
            state_bytes += passes.min(1 << 48) * 6 * workers;
        }
        Schedule::single(pipeline, "1D", workers, state_bytes)
    }
}
