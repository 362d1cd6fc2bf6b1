//! Decides the stages of a reduction, after PopLibs.
//!
//! 1. Each tile reduces the inputs that it holds, if that leaves fewer elements.
//! 2. While each output has too many partial results for one tile, they are reduced in groups on other tiles.
//! 3. A last stage combines what is left, on the outputs' own tiles or spread over the chip.
//!
//! If every input lies on its output's tile, the last stage is the only one.

use std::sync::Arc;

use isa::{ElementType, Target};

use crate::geometry::{Layout, Nest, locate};
use crate::program::{ReductionInputs, parts_of};
use crate::tensor::INDEX;
use crate::tiling::{Holding, OUTPUT, holdings};

/// More partial results than this for each output call for a further stage.
const FAN_IN: u64 = 64;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ReductionProblem {
    pub inputs: Arc<ReductionInputs>,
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

/// How many elements are left to combine, and how many tiles hold them.
#[derive(Clone, Copy)]
struct Partials {
    elements: u64,
    holders: u64,
}

struct Stager<'a> {
    target: &'a Target,
    outputs: u64,
}

pub fn plan_reduction(target: &Target, ReductionProblem { inputs, home }: &ReductionProblem) -> Staging {
    let (mut staging, holdings) = (Staging::default(), holdings(inputs));
    if holdings.iter().all(|holding| is_at_home(holding, home)) {
        return staging;
    }
    let stager = Stager { target, outputs: inputs.outputs() };
    let mut partials = Partials { elements: inputs.elements(), holders: inputs.layout.shares().len() as u64 };
    let left_by = |layout: Layout| {
        (Partials { elements: layout.elements(), holders: layout.shares().len() as u64 }, Arc::new(layout))
    };

    let reduced = holdings.into_iter().map(|holding| (holding.tile, holding.reduced().elements()));
    let (fewer, layout) = left_by(Layout::runs(reduced));
    if fewer.elements < partials.elements {
        (partials, staging.on_tiles) = (fewer, Some(layout));
        if partials.elements == stager.outputs {
            return staging;
        }
    }
    while let Some(groups) = stager.groups(partials) {
        let (fewer, layout) = left_by(stager.layout_of_groups(partials, groups, first_tile(inputs)));
        partials = fewer;
        staging.in_groups.push(layout);
    }
    let spread = Layout::runs((0..).zip(stager.chunks(partials)));
    staging.spread = stager.pays_to_spread(partials, home, &spread).then(|| Arc::new(spread));
    staging
}

impl Stager<'_> {
    fn fan_in(&self, partials: Partials) -> u64 {
        partials.elements / self.outputs
    }

    /// The outputs in chunks of whole vectors, for as many tiles as can each get [`FAN_IN`] partials.
    fn chunks(&self, partials: Partials) -> impl Iterator<Item = u64> + use<> {
        // Every holder sends to every such tile, so beyond this many tiles the chunks grow towards the linear
        // mapping's long runs. Both figures are inferred.
        const FINE_TILES: u64 = 128;
        const LONG_RUN: u64 = 32;
        let least =
            FAN_IN.div_ceil(self.fan_in(partials).max(1)).max(LONG_RUN.min(self.outputs / FINE_TILES));
        let length = self.outputs.div_ceil(self.target.tiles().into()).max(least);
        let length = length.next_multiple_of(self.target.vector_width(ElementType::F32));
        parts_of(0..self.outputs, length).map(|chunk| chunk.end - chunk.start)
    }

    /// How many groups a further stage would leave for each output, if one is called for.
    fn groups(&self, partials: Partials) -> Option<u64> {
        let (tiles, fan_in) = (u64::from(self.target.tiles()), self.fan_in(partials));
        // PopLibs goes straight to the last stage when the partials are on over three quarters of the tiles, and
        // each output has fewer of them than twice the square root of the tiles.
        let is_crowded = 4 * partials.holders > 3 * tiles && fan_in.saturating_mul(fan_in) < 4 * tiles;
        let groups =
            (fan_in.min(partials.holders) / FAN_IN).min(tiles / self.chunks(partials).count() as u64);
        (!is_crowded && groups > 1).then_some(groups)
    }

    /// Starting where the data starts keeps many reductions' exchange code off the same few tiles.
    fn layout_of_groups(&self, partials: Partials, groups: u64, first_tile: u32) -> Layout {
        let tiles = (first_tile..).map(|tile| tile % self.target.tiles());
        Layout::runs(tiles.zip((0..groups).flat_map(|_| self.chunks(partials))))
    }

    /// Whether the last stage is cheaper over the whole chip, with a copy after it, than at the outputs' home.
    fn pays_to_spread(&self, partials: Partials, home: &Layout, spread: &Layout) -> bool {
        let largest = |layout: &Layout| layout.shares().iter().map(|share| share.len).max().unwrap_or(0);
        let exchange =
            |words: u64| self.target.sync().total() + self.target.exchange(0, words, false).total();
        let fan_in = self.fan_in(partials);
        exchange(largest(spread) * fan_in) + exchange(largest(home)) < exchange(largest(home) * fan_in)
    }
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
