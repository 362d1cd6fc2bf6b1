//! Decides the stages of a reduction, after PopLibs.
//!
//! 1. Each tile reduces the inputs that it holds, if that saves more than it costs.
//! 2. While each output has too many partial results for one tile, they are reduced in groups on other tiles.
//! 3. A last stage combines what is left, on the outputs' own tiles or spread over the chip.
//!
//! If every input lies on its output's tile, the last stage is the only one.

use std::sync::Arc;

use isa::{ElementType, Target};
use vertices::cost::{Regions, Work, price};
use vertices::formula::Reduction;
use vertices::kernel::reduce::accumulator_type;

use crate::geometry::{Layout, Nest, locate};
use crate::program::{ReductionInputs, parts_of};
use crate::tensor::INDEX;
use crate::tiling::{Holding, OUTPUT, holdings, reduction_regions};

/// More partial results than this for each output call for a further stage.
const FAN_IN: u64 = 64;
/// The vertex that reduces columns takes so many bytes of them at a time.
const GRAIN_BYTES: u64 = 8;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ReductionProblem {
    pub inputs: Arc<ReductionInputs>,
    pub ty: ElementType,
    /// Where the outputs lie.
    pub home: Arc<Layout>,
}

/// The layout of what each stage leaves.
#[derive(Debug, Default)]
pub struct Staging {
    pub on_tiles: Option<Arc<Layout>>,
    /// Each of these has all the outputs once for each group.
    pub in_groups: Vec<Arc<Layout>>,
    /// Present if the last stage does not run at the outputs' home, so that a copy must follow it.
    pub spread: Option<Arc<Layout>>,
}

/// What is left to combine.
#[derive(Clone, Copy)]
struct Partials {
    ty: ElementType,
    elements: u64,
    holders: u64,
    /// The most elements on one tile.
    most: u64,
}

impl Partials {
    fn of(ty: ElementType, layout: &Layout) -> Self {
        Self {
            ty,
            elements: layout.elements(),
            holders: layout.shares().len() as u64,
            most: largest_share(layout),
        }
    }
}

struct Stager<'a> {
    target: &'a Target,
    problem: &'a ReductionProblem,
    outputs: u64,
}

pub fn plan_reduction(target: &Target, problem: &ReductionProblem) -> Staging {
    let ReductionProblem { inputs, ty, home } = problem;
    let holdings = holdings(inputs);
    if holdings.iter().all(|holding| is_at_home(holding, home)) {
        return Staging::default();
    }
    let stager = Stager { target, problem, outputs: inputs.outputs() };
    let held = Layout::runs(holdings.iter().map(|holding| (holding.tile, holding.elements())));
    let reduced =
        Layout::runs(holdings.iter().map(|holding| (holding.tile, holding.clone().reduced().elements())));
    let (direct, direct_cycles) = stager.across_tiles(Partials::of(*ty, &held));
    if reduced.elements() == inputs.elements() {
        return direct;
    }
    let (later, later_cycles) = stager.across_tiles(Partials::of(accumulator_type(*ty), &reduced));
    let outputs_of = |holding: &Holding| reduced.share_on(holding.tile).map_or(1, |share| share.len);
    let busiest = holdings.iter().max_by_key(|holding| (outputs_of(holding), holding.elements()));
    let first_cycles = busiest.map_or(0, |holding| {
        stager.vertex(*ty, reduction_regions(holding.pieces.iter(), outputs_of(holding)))
    });
    // Where the first stage finishes the job, it is kept for the memory that it saves.
    if reduced.elements() == stager.outputs {
        Staging { on_tiles: Some(reduced.into()), ..Staging::default() }
    } else if first_cycles + later_cycles <= direct_cycles {
        Staging { on_tiles: Some(reduced.into()), ..later }
    } else {
        direct
    }
}

impl Stager<'_> {
    /// The stages that bring the partials together, and roughly their cycles.
    fn across_tiles(&self, mut partials: Partials) -> (Staging, u64) {
        let (mut staging, mut cycles) = (Staging::default(), 0);
        while let Some(layout) = self.in_groups(partials) {
            cycles += self.stage(partials, &layout);
            partials = Partials::of(accumulator_type(partials.ty), &layout);
            staging.in_groups.push(layout.into());
        }
        let (home, spread) =
            (&self.problem.home, Layout::runs(self.tiles_from(0).zip(self.chunks(partials, 1))));
        let at_home = self.stage(partials, home);
        let elsewhere = self.stage(partials, &spread) + self.exchange(partials.ty, largest_share(home));
        staging.spread = (elsewhere < at_home).then(|| spread.into());
        (staging, cycles + at_home.min(elsewhere))
    }

    /// The tiles that a stage takes, in order. They move with the data and with the outputs, which keeps many
    /// reductions' exchange code off the same few tiles.
    fn tiles_from(&self, first: u32) -> impl Iterator<Item = u32> {
        let home =
            self.problem.home.shares().iter().find(|share| share.start == 0).map_or(0, |share| share.tile);
        (first + home..).map(|tile| tile % self.target.tiles())
    }

    fn fan_in(&self, partials: Partials) -> u64 {
        partials.elements / self.outputs
    }

    /// The outputs in chunks of whole vectors and at least `least`, for as many tiles as can each get [`FAN_IN`] partials.
    fn chunks(&self, partials: Partials, least: u64) -> impl Iterator<Item = u64> + Clone + use<> {
        let least = FAN_IN.div_ceil(self.fan_in(partials).max(1)).max(least);
        let length = self.outputs.div_ceil(self.target.tiles().into()).max(least);
        let length = length.next_multiple_of(GRAIN_BYTES / partials.ty.size() as u64);
        parts_of(0..self.outputs, length).map(|chunk| chunk.end - chunk.start)
    }

    /// The layout of what a further stage would leave, if one is called for: all the outputs, once for each group.
    fn in_groups(&self, partials: Partials) -> Option<Layout> {
        // Every holder sends to every tile of its group, so the chunks are long runs, as in a linear mapping. Inferred.
        const LONG_RUN: u64 = 32;
        let (tiles, fan_in) = (u64::from(self.target.tiles()), self.fan_in(partials));
        // PopLibs goes straight to the last stage when the partials are on over three quarters of the tiles, and
        // each output has fewer of them than twice the square root of the tiles.
        let is_crowded = 4 * partials.holders > 3 * tiles && fan_in.saturating_mul(fan_in) < 4 * tiles;
        if fan_in <= FAN_IN || partials.holders == 1 || is_crowded {
            return None;
        }
        let chunks = self.chunks(partials, LONG_RUN);
        let count = chunks.clone().count() as u64;
        // A tile takes at least `FAN_IN` elements, and leaves no more partials than the last stage can take.
        let groups = (partials.elements / count / FAN_IN)
            .min(tiles / count)
            .min(partials.holders / 2)
            .clamp(1, FAN_IN);
        let places = self.tiles_from(first_tile(&self.problem.inputs));
        Some(Layout::runs(places.zip((0..groups).flat_map(|_| chunks.clone()))))
    }

    /// Roughly the cycles of a stage that leaves its results in this layout.
    fn stage(&self, partials: Partials, results: &Layout) -> u64 {
        let regions = Regions::repeated(partials.elements / results.elements(), largest_share(results));
        self.exchange(partials.ty, partials.most.max(regions.len * regions.count))
            + self.vertex(partials.ty, Regions { strided: regions.count > 1, ..regions })
    }

    fn exchange(&self, ty: ElementType, elements: u64) -> u64 {
        let words = (elements * ty.size() as u64).div_ceil(self.target.exchange_word_bytes());
        (self.target.sync() + self.target.exchange(0, words, false)).total()
    }

    fn vertex(&self, input: ElementType, regions: Regions) -> u64 {
        let work = Work::Reduce { kind: Reduction::Sum, input, output: accumulator_type(input) };
        price(self.target, &work, &[regions]).cycles.total()
    }
}

fn largest_share(layout: &Layout) -> u64 {
    layout.shares().iter().map(|share| share.len).max().unwrap_or(0)
}

fn is_at_home(holding: &Holding, home: &Layout) -> bool {
    holding.pieces.iter().all(|piece| {
        let mut at_home = true;
        home.locate(piece.clone(), OUTPUT, &mut |tile, _| at_home &= tile == holding.tile);
        at_home
    })
}

/// The tile of the first input.
fn first_tile(inputs: &ReductionInputs) -> u32 {
    let mut first = 0;
    locate(&inputs.layers, &inputs.layout, Nest::line(1, &[0]), INDEX, &mut |tile, _| first = tile);
    first
}
