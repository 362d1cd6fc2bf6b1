//! Builds a step's price, a phase at a time. The other files here say which phases each kind of step has.

use std::cmp::Reverse;
use std::sync::Arc;

use indexmap::IndexMap;
use isa::{Cost, Target};
use traces::profile::{Barrier, EvidenceCycles, Phase, ProfileStep, Span, Transfer};
use traces::schedule::Lane;
use vertices::cost::{Regions, Work};

use super::compute_set::{ComputeSet, VertexPrices};
use super::content::StepContent;
use super::exchange::{Delivery, Exchange, TimedExchange};
use super::step_price::{Cause, StepCode, StepPrice};
use super::tile_bytes::{TileBytes, combined_by_tile, neighbours_joined};
use crate::geometry::Nest;
use crate::ids::VarId;
use crate::program::Layouts;
use crate::tensor::Tensor;
use crate::tiling::{Message, shares_of};

/// Each list has entries of a tile and some bytes, in any order, which are added up at the end.
pub(super) struct Pricer<'a> {
    pub target: &'a Target,
    pub compute_tiles: u32,
    pub layouts: &'a Layouts,
    pub buffers: Vec<(u32, u64)>,
    pub exchange_code: Vec<(u32, u64)>,
    pub link_exchange_code: Vec<(u32, TileBytes)>,
    replica_index: Option<VarId>,
    vertex_prices: &'a mut VertexPrices,
    phases: Vec<(ProfileStep, Arc<Cause>)>,
    vertex_state: Vec<(u32, u64)>,
    control_code: Vec<(u32, u64)>,
    common_code: u64,
    codelets: IndexMap<Arc<str>, Vec<(u32, u64)>>,
}

impl<'a> Pricer<'a> {
    pub fn new(target: &'a Target, step: &'a StepContent, vertex_prices: &'a mut VertexPrices) -> Self {
        Self {
            target,
            compute_tiles: step.compute_tiles,
            layouts: &step.layouts,
            buffers: Vec::new(),
            exchange_code: Vec::new(),
            link_exchange_code: Vec::new(),
            replica_index: step.replica_index,
            vertex_prices,
            phases: Vec::new(),
            vertex_state: Vec::new(),
            control_code: Vec::new(),
            common_code: 0,
            codelets: IndexMap::new(),
        }
    }

    pub fn finish(self) -> StepPrice {
        let codelets = self.codelets.into_iter().map(|(name, tiles)| (name, TileBytes::first_of_each(tiles)));
        let code = StepCode {
            vertex_state: TileBytes::summed(self.vertex_state),
            exchange: TileBytes::summed(self.exchange_code),
            link_exchange: self.link_exchange_code,
            control: TileBytes::summed(self.control_code),
            common_bytes: self.common_code,
            codelets: codelets.collect(),
        };
        StepPrice { phases: self.phases, buffers: TileBytes::summed(self.buffers), code }
    }

    /// Adds a phase that takes every tile the same time.
    pub fn add_chip_wide(&mut self, phase: Phase, barrier: Barrier, cost: Cost, bytes: u64) {
        self.common_code += self.target.control_code_bytes();
        let spans = chip_wide(self.target, cost);
        self.phases.push((ProfileStep { barrier, bytes, ..unnamed(phase, spans) }, Arc::new(Cause::Plain)));
    }

    /// Adds the phase in which the links carry these bytes from IPU to IPU.
    pub fn add_crossings(&mut self, cost: Cost, crossings: Arc<[Transfer]>, cause: Cause) {
        self.common_code += self.target.control_code_bytes();
        let bytes = crossings.iter().map(|crossing| crossing.bytes).fold(0, u64::saturating_add);
        let phase = ProfileStep { bytes, crossings, ..unnamed(Phase::Link, chip_wide(self.target, cost)) };
        self.phases.push((phase, Arc::new(cause)));
    }

    pub fn add_sync(&mut self) {
        self.add_chip_wide(Phase::Sync, Barrier::Chip, self.target.sync(), 0);
    }

    pub fn add_control(&mut self, cost: Cost) {
        self.add_chip_wide(Phase::Control, Barrier::None, cost, 0);
    }

    /// Adds a sync and the exchange, unless nothing in it leaves its tile. Says whether it added them.
    pub fn add_exchange(&mut self, exchange: Exchange) -> bool {
        let Some(TimedExchange { cycles, code, traffic, cause }) = exchange.time() else { return false };
        self.add_sync();
        let phase = ProfileStep {
            bytes: traffic.bytes(),
            traffic: traffic.between_groups().collect(),
            transfers: traffic.largest.into(),
            ..unnamed(Phase::Exchange, spans(code.iter().map(|&(tile, _)| (tile, cycles))))
        };
        self.phases.push((phase, Arc::new(cause)));
        self.exchange_code.extend(code);
        true
    }

    /// Puts one kind of vertex on these tiles, which have the given regions.
    pub fn place<R: AsRef<[Regions]>>(
        &mut self,
        set: &mut ComputeSet,
        work: &Work,
        tiles: impl IntoIterator<Item = (u32, R)>,
    ) {
        set.place((self.target, self.vertex_prices), work, tiles);
    }

    /// Adds a compute set of one kind of vertex.
    pub fn add_vertices<R: AsRef<[Regions]>>(
        &mut self,
        work: &Work,
        tiles: impl IntoIterator<Item = (u32, R)>,
    ) {
        let mut set = ComputeSet::default();
        self.place(&mut set, work, tiles);
        self.add_compute_set(&set);
    }

    /// A tile runs its vertices one after another. An empty set adds nothing.
    pub fn add_compute_set(&mut self, set: &ComputeSet) {
        let busy = set.0.iter().map(|(tile, vertex)| (*tile, vertex.price.cycles));
        let busy = combined_by_tile(busy.collect(), |a, b| a + b);
        let Some(&(tile, _)) = busy.iter().min_by_key(|(_, cycles)| Reverse(cycles.total())) else { return };
        let longest = set.on(tile).min_by_key(|vertex| Reverse(vertex.price.cycles.total()));
        let phase = ProfileStep {
            flops: set.0.iter().map(|(_, vertex)| vertex.price.flops).fold(0, u64::saturating_add),
            vertex: longest.map(|vertex| vertex.codelet.clone()).unwrap_or_default(),
            ..unnamed(Phase::Compute, spans(busy))
        };
        let work = set.on(tile).map(|vertex| ((*vertex.work).clone(), vertex.regions.clone())).collect();
        self.phases.push((phase, Arc::new(Cause::Vertices { tile, work })));

        self.vertex_state.extend(set.0.iter().map(|(tile, vertex)| (*tile, vertex.price.state_bytes)));
        self.control_code.extend(set.0.iter().map(|(tile, _)| (*tile, self.target.control_code_bytes())));
        for alike in set.0.chunk_by(|(_, a), (_, b)| a.codelet == b.codelet) {
            let tiles = self.codelets.entry(alike[0].1.codelet.clone()).or_default();
            tiles.extend(alike.iter().map(|(tile, vertex)| (*tile, vertex.price.code_bytes)));
        }
    }

    /// Multicasts one element to these tiles.
    pub fn send_scalar(&mut self, exchange: &mut Exchange, scalar: &Tensor, tiles: &[u32]) {
        if self.replica_index != Some(scalar.var) {
            let (from, place) = scalar.first_element(&self.layouts[scalar.var]);
            self.multicast(exchange, &[Message::new(scalar, from, Nest::line(1, &[place as i64, 0]))], tiles);
        }
    }

    /// Sends these messages once, into a buffer on each of the tiles.
    pub fn multicast(&mut self, exchange: &mut Exchange, messages: &[Message], tiles: &[u32]) {
        exchange.deliver(messages, tiles, Delivery::Exclusive);
        let bytes = messages.iter().map(Message::bytes).sum::<u64>().next_multiple_of(4);
        let lacks_some = |tile: &&u32| messages.iter().any(|message| message.from != **tile);
        self.buffers.extend(tiles.iter().filter(lacks_some).map(|&tile| (tile, bytes)));
    }

    /// How many of a view's elements each tile holds.
    pub fn elements_by_tile(&self, view: &Tensor) -> Vec<(u32, u64)> {
        if view.covers_variable() {
            return self.layouts[view.var].shares().iter().map(|share| (share.tile, share.len)).collect();
        }
        let count = |(tile, pieces): (u32, Vec<Nest>)| (tile, pieces.iter().map(Nest::elements).sum());
        shares_of(view, self.layouts).into_iter().map(count).collect()
    }
}

/// A nest as regions that are contiguous in these walks.
pub(super) fn runs(nest: &Nest, walks: &[usize]) -> Regions {
    let run = nest.run(walks);
    Regions::repeated(run, nest.elements() / run)
}

fn unnamed(phase: Phase, spans: Arc<[Span]>) -> ProfileStep {
    ProfileStep {
        name: Arc::default(),
        phase,
        barrier: Barrier::None,
        lane: Lane::Compute(0),
        spans,
        bytes: 0,
        flops: 0,
        vertex: Arc::default(),
        tensors: Arc::default(),
        transfers: Arc::default(),
        traffic: Arc::default(),
        crossings: Arc::default(),
        live_bytes: 0,
    }
}

/// The spans of a phase that takes every tile the same time.
pub fn chip_wide(target: &Target, cost: Cost) -> Arc<[Span]> {
    Arc::new([Span { tiles: 0..target.tiles(), cycles: by_evidence(cost) }])
}

fn spans(tiles: impl IntoIterator<Item = (u32, Cost)>) -> Arc<[Span]> {
    let joined = neighbours_joined(tiles.into_iter().map(|(tile, cost)| (tile, by_evidence(cost))));
    joined.into_iter().map(|(tiles, cycles)| Span { tiles, cycles }).collect()
}

fn by_evidence(Cost { measured, vendor, inferred }: Cost) -> EvidenceCycles {
    EvidenceCycles { measured, vendor, inferred }
}
