//! Hands work to the family of vertices that does it, and prices the schedule that comes back.

use isa::{Cost, Pipeline, Target};

use super::regions::Regions;
use super::streaming::Streaming;
use super::tile::{Schedule, Terms, Tile};
use super::work::Work;
use super::{
    broadcast, class_gather, copy, fill, fused, loop_counter, map, multi_slice, multi_update, non_linearity,
    reduce, reduce_add, scaled_add, slice, transpose, user,
};
use crate::formula::Formula;

/// What one tile pays for its share of a compute set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Price {
    /// The cycles from the launch until the slowest worker ends.
    pub cycles: Cost,
    pub state_bytes: u64,
    /// The size of the code, which all work of the same [`name`](Work::name) on the tile shares.
    pub code_bytes: u64,
    pub flops: u64,
}

/// Prices `work` on a tile that holds `regions`. Convolutions, `ForLoopCounter` and `User` ignore the regions;
/// other work is free when they are empty.
pub fn price(target: &Target, work: &Work, regions: &[Regions]) -> Price {
    let Schedule { pipeline, state_bytes, code_bytes, .. } = schedule(Pipeline::new(target), work, regions);
    Price { cycles: pipeline.cycles(), state_bytes, code_bytes, flops: work.flops(regions) }
}

/// The cycles of a generated codelet if nothing kept its loop from being vectorised.
pub fn price_vectorised(target: &Target, formula: &Formula, regions: &[Regions]) -> Cost {
    let codelet = fused::Codelet::new(target, formula, true);
    let tile = Tile::new(Pipeline::new(target), Terms::Run);
    tile.fastest(|tile| codelet.schedule(tile, regions)).pipeline.cycles()
}

pub(super) fn schedule<'t>(blank: Pipeline<'t>, work: &Work, regions: &[Regions]) -> Schedule<'t> {
    Tile::new(blank, Terms::Run).fastest(|tile| match *work {
        Work::ConvPartial { vertex, extents } => vertex.schedule(tile, extents),
        Work::ConvWindows { vertex, ref sweep } => vertex.schedule_windows(tile, sweep),
        Work::ForLoopCounter => loop_counter::schedule(tile),
        Work::User(ref vertices) => user::schedule(tile, vertices),
        _ if Regions::elements(regions) == 0 => Schedule::idle(tile),
        Work::Map { ref formula, in_place } => map::schedule(tile, formula, in_place, regions),
        Work::ScaledAdd { x, y, scale } => scaled_add::ScaledAdd::add(x, y, scale).schedule(tile, regions),
        Work::AxPlusBy { x, y, scale } => {
            scaled_add::ScaledAdd::ax_plus_by(x, y, scale).schedule(tile, regions)
        }
        Work::NonLinearity(function, ty) => {
            non_linearity::NonLinearityVertex { function, ty }.schedule(tile, regions)
        }
        Work::BroadcastVector(op, repeating, ty) => broadcast::schedule(tile, op, repeating, ty, regions),
        Work::Fill(ty) => fill::Fill(ty).schedule(tile, regions),
        Work::Copy(ty) => copy::schedule(tile, ty, regions),
        Work::Reduce { kind, input, output } => {
            reduce::ReduceVertex { kind, input, output }.schedule(tile, regions)
        }
        Work::ReduceAdd { partials, output } => reduce_add::schedule(tile, partials, output, regions),
        Work::MultiUpdateAdd { ty, offsets } => multi_update::schedule(tile, ty, offsets, regions),
        Work::MultiSlice { ty, offsets } => multi_slice::schedule(tile, ty, offsets, regions),
        Work::ClassGather { ty, .. } => class_gather::schedule(tile, ty, regions),
        Work::Pool(vertex) => vertex.schedule(tile, regions),
        Work::Generator(vertex) => vertex.schedule(tile, regions),
        Work::Transpose(ty) => transpose::schedule(tile, ty, regions),
        Work::DynamicSlice { ty, slices, .. } => slice::schedule(tile, ty, slices, regions),
    })
}
