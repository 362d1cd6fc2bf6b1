//! `ConvPartial1x1Out`: the supervisor loads a block of weights, and the workers stream rows through it.

use isa::Class::{self, LoadStore, LoadWeights};
use isa::ElementType::{self, F16, F32};
use isa::{Bundle, Evidence, Parameter, Pipeline, Target};

use super::tile::{Schedule, Tile, alu, slower, supervisor};

/// The block of weights that the matrix unit holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AmpShape {
    /// The block's extent along `k`.
    pub input_group: u64,
    /// The block's extent along `n`.
    pub output_group: u64,
    /// The most multiply-accumulates that a tile can do in a cycle.
    pub macs_per_cycle: u64,
}

/// The units of the narrow `f16` vertex.
pub(super) const NARROW_UNITS: u64 = 8;

impl AmpShape {
    pub(super) fn narrowed(self) -> Self {
        let output_group = self.output_group.min(NARROW_UNITS);
        Self { output_group, macs_per_cycle: self.macs_per_cycle * output_group / self.output_group, ..self }
    }
}

/// Returns the matrix unit's block for these types, or `None` if the unit does not take them.
pub fn amp_shape(target: &Target, input: ElementType, partials: ElementType) -> Option<AmpShape> {
    let supported = matches!((input, partials), (F16, F16 | F32) | (F32, F32));
    supported.then(|| shape(target, target.data_path_bytes(), input, partials))
}

pub(super) fn shape(target: &Target, path_bytes: u64, input: ElementType, partials: ElementType) -> AmpShape {
    let slots = u64::from(row_slots(input));
    let input_group = 4 * path_bytes / input.size() as u64;
    // Each slot can move one vector of partials, which limits the units that can be kept busy.
    let output_group = target.value(Parameter::AmpUnits).min(slots * path_bytes / partials.size() as u64);
    AmpShape { input_group, output_group, macs_per_cycle: (input_group * output_group).div_ceil(slots) }
}

/// The slots for one row to pass through the unit.
pub(super) fn row_slots(input: ElementType) -> u32 {
    if input == F16 { 4 } else { 8 }
}

#[derive(Clone, Copy)]
pub struct AmpVertex {
    pub input: ElementType,
    pub partials: ElementType,
    pub is_narrow: bool,
    pub wide_weight_loads: bool,
}

/// A guess at the supervisor's and the workers' code.
const CODE_BYTES: u64 = 900;
/// How long the supervisor takes to notice the end of a pass, unless a slower worker hides it.
const JOIN_CYCLES: u32 = 14;

impl AmpVertex {
    pub fn schedule<'t>(self, tile: &Tile<'t>, [groups, m, k, n]: [u64; 4]) -> Schedule<'t> {
        let whole = shape(tile.target(), tile.path_bytes(), self.input, self.partials);
        let unit = if self.is_narrow { whole.narrowed() } else { whole };
        let input_groups = k.div_ceil(unit.input_group);
        let output_groups = n.div_ceil(unit.output_group).saturating_mul(groups);
        let passes = input_groups.saturating_mul(output_groups);
        let (set_up, per_input_group) =
            if self.input == F16 && !self.is_narrow { (116, 33) } else { (74, 15) };
        let load_bytes = tile.path_bytes() << u8::from(self.wide_weight_loads);
        let weights = unit.input_group * unit.output_group * self.input.size() as u64 / load_bytes;

        let mut pipeline = tile.pipeline();
        pipeline.run("set-up", &[supervisor(set_up)], 1, Evidence::Vendor);
        let steps = input_groups.saturating_mul(groups) - 1;
        pipeline.run("next input group", &[supervisor(per_input_group)], steps, Evidence::Vendor);
        let load = [supervisor(25), Bundle::one(LoadWeights).times(weights as u32)];
        pipeline.run("load weights", &load, passes, Evidence::Vendor);
        pipeline.append(&self.pass(tile, m, true), output_groups);
        pipeline.append(&self.pass(tile, m, false), passes - output_groups);
        let state_bytes = 32 + 6 * tile.workers();
        Schedule {
            pipeline,
            form: "supervisor",
            vertices: 1,
            workers: m.min(tile.workers()),
            state_bytes,
            code_bytes: CODE_BYTES,
        }
    }

    fn pass<'t>(self, tile: &Tile<'t>, m: u64, clears: bool) -> Pipeline<'t> {
        let mut first_done = self.worker(tile, m / tile.workers(), clears);
        first_done.run("join", &[supervisor(JOIN_CYCLES)], 1, Evidence::Vendor);
        slower(self.worker(tile, m.div_ceil(tile.workers()), clears), first_done)
    }

    /// Builds one worker's code for a pass over `rows`. `clears` says that the pass is the first to write its
    /// partials.
    fn worker<'t>(self, tile: &Tile<'t>, rows: u64, clears: bool) -> Pipeline<'t> {
        // These are the slots of entering and leaving the loop. One and two rows have their own code, outside
        // the loop.
        let ends = match (self.input, clears) {
            _ if self.is_narrow && clears => [24, 37, 34, 31],
            _ if self.is_narrow => [24, 35, 32, 29],
            (F16, false) => [15, 22, 27, 19],
            (F16, true) => [14, 21, 26, 18],
            (_, false) => [24, 39, 30, 22],
            (_, true) => [24, 41, 32, 24],
        };
        let mut worker = tile.pipeline();
        let label = if clears { "fill and drain, first pass" } else { "fill and drain" };
        worker.run(label, &[alu(ends[rows.min(3) as usize])], 1, Evidence::Vendor);
        if clears && (self.is_narrow || self.input != F16) {
            let stores = if self.is_narrow { 2 } else { 8 };
            worker.run("clear partials", &[Bundle::one(Class::Store).times(stores)], rows, Evidence::Vendor);
        }
        let row = Bundle::pair(LoadStore, Class::Amp).times(row_slots(self.input));
        worker.run("loop", &[row], rows, Evidence::Vendor);
        worker
    }
}
