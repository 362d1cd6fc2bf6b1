//! What a plan would cost its busiest tile, from the prices that the compiler gives the steps it lowers to.

use std::sync::Arc;

use isa::{ElementType, Target};
use vertices::cost::{Regions, Work, price};
use vertices::formula::{Formula, Op};

use super::conv_plan::{ConvPlan, LEAST_INPUT_BYTES, LEAST_OUTPUTS, LEAST_WEIGHT_BYTES, reduction_stages};

pub(super) struct ConvCosts<'a> {
    target: &'a Target,
    /// The sync and the longest flight, which every exchange is taken to pay.
    exchange_overhead: u64,
    has_paired_lanes: bool,
    /// From the partials to the output, if their types differ.
    cast: Option<Work>,
}

impl<'a> ConvCosts<'a> {
    pub fn new(target: &'a Target, partials: ElementType, output: ElementType) -> Self {
        let mut cast = Formula::default();
        let input = cast.input(partials, false);
        cast.push(Op::Cast(input), output);
        Self {
            target,
            exchange_overhead: target.sync().total() + target.latency(0, target.tiles() - 1),
            has_paired_lanes: target.partner(0).is_some(),
            cast: (partials != output).then(|| Work::Map { formula: Arc::new(cast), in_place: false }),
        }
    }

    pub fn cycles(&self, plan: &ConvPlan) -> u64 {
        let (block, vertex) = (plan.block, plan.vertex);
        let extents = [block.groups, block.field, block.input_channels, block.output_channels];
        let multiply = price(self.target, &Work::ConvPartial { vertex, extents }, &[]).cycles.total();
        let step = multiply.saturating_add(self.reduction(plan) + self.slices(plan));
        let last_cast = if plan.slices_input_channels() { self.cast(own_outputs(plan)) } else { 0 };
        step.saturating_mul(plan.steps).saturating_add(self.operand_exchanges(plan)).saturating_add(last_cast)
    }

    /// The cycles to bring a tile what it lacks of its two blocks, in all the steps.
    pub fn operand_exchanges(&self, plan: &ConvPlan) -> u64 {
        let (tiles, size) = (plan.tiles, plan.vertex.input.size() as u64);
        let input = Transfer::of(plan.block.inputs() * size, tiles.output_channels, LEAST_INPUT_BYTES);
        let weights = Transfer::of(plan.block.weights() * size, tiles.field, LEAST_WEIGHT_BYTES);
        let lanes = if self.has_paired_lanes && tiles.output_channels.is_multiple_of(2) { 2 } else { 1 };
        let both = self.exchange((input.sent + weights.sent).max(input.received / lanes + weights.received));
        let later = if plan.keeps_input { self.exchange(weights.received) } else { both };
        later.saturating_mul(plan.steps - 1).saturating_add(both)
    }

    /// What poplin expects it to cost to rearrange all three tensors: 5 cycles for 4 elements, and an exchange.
    pub fn rearrangement(&self, plan: &ConvPlan) -> u64 {
        let of = |elements: u64, ty: ElementType| {
            let share = elements.div_ceil(plan.tiles.product());
            share * 5 / 4 + self.words(share * ty.size() as u64)
        };
        of(plan.whole.inputs() + plan.whole.weights(), plan.vertex.input)
            + of(plan.whole.outputs(), plan.output)
    }

    /// The cycles from a step's partials to its result.
    fn reduction(&self, plan: &ConvPlan) -> u64 {
        let (partials, tiles) = (plan.vertex.partials, plan.tiles.input_channels);
        let (outputs, is_final) = (plan.block.outputs(), !plan.slices_input_channels());
        if tiles == 1 {
            return if is_final { self.cast(outputs) } else { 0 };
        }
        let (mut depth, mut held, mut cycles) = (tiles, outputs, 0);
        for left in reduction_stages(tiles) {
            let (own, fan_in) = (piece(outputs, tiles / left, LEAST_OUTPUTS), depth.div_ceil(left));
            let moved =
                if depth == tiles { (held - own).max(own * (fan_in - 1)) } else { held.max(own * fan_in) };
            let output = if left == 1 && is_final { plan.output } else { partials };
            cycles += self.exchange(moved * partials.size() as u64)
                + self.vertex(&Work::ReduceAdd { partials, output }, Regions::repeated(fan_in, own));
            (depth, held) = (left, own);
        }
        cycles
    }

    /// The cycles to slice a step's operands, and to add its result to the sum or put it in its place.
    fn slices(&self, plan: &ConvPlan) -> u64 {
        if plan.steps == 1 {
            return 0;
        }
        let (input, partials) = (plan.vertex.input, plan.vertex.partials);
        let slice = |ty, update, len| {
            self.vertex(&Work::DynamicSlice { ty, slices: 1, update }, Regions::contiguous(len))
        };
        slice(input, false, own_weights(plan))
            + if plan.slices_input_channels() {
                let add = Work::ScaledAdd { x: partials, y: partials, scale: partials };
                slice(input, false, own_inputs(plan))
                    + self.vertex(&add, Regions::contiguous(own_outputs(plan)))
            } else {
                slice(plan.output, true, own_outputs(plan))
            }
    }

    fn cast(&self, len: u64) -> u64 {
        self.cast.as_ref().map_or(0, |cast| self.vertex(cast, Regions::contiguous(len)))
    }

    fn vertex(&self, work: &Work, regions: Regions) -> u64 {
        price(self.target, work, &[regions]).cycles.total()
    }

    fn exchange(&self, bytes: u64) -> u64 {
        if bytes == 0 { 0 } else { self.exchange_overhead + self.words(bytes) }
    }

    fn words(&self, bytes: u64) -> u64 {
        bytes.div_ceil(self.target.exchange_word_bytes())
    }
}

/// The most bytes of temporaries on a tile. As in poplin, a block counts even if it is used in place.
pub(super) fn temporary_bytes(plan: &ConvPlan) -> u64 {
    let (block, size) = (plan.block, plan.vertex.input.size() as u64);
    let partial_size = plan.vertex.partials.size() as u64;
    let (input, partials) = (block.inputs() * size, block.outputs() * partial_size);
    let kept = if plan.keeps_input { input } else { 0 };
    let reducing = if plan.tiles.input_channels > 1 { 2 * partials + kept } else { 0 };
    let sum = if plan.slices_input_channels() { own_outputs(plan) * partial_size } else { 0 };
    (input + block.weights() * size + partials).max(reducing) + sum
}

/// The busiest tiles' bytes when several tiles hold a block in pieces, and each needs it all.
struct Transfer {
    sent: u64,
    received: u64,
}

impl Transfer {
    fn of(bytes: u64, tiles: u64, least: u64) -> Self {
        if tiles == 1 {
            return Self { sent: 0, received: 0 };
        }
        let held_by_all = if bytes / least >= tiles { bytes / tiles } else { 0 };
        Self { sent: piece(bytes, tiles, least), received: bytes - held_by_all }
    }
}

/// A tile's piece of a block that some tiles share.
fn piece(block: u64, tiles: u64, least: u64) -> u64 {
    block.div_ceil(tiles.min(block / least).max(1))
}

fn own_inputs(plan: &ConvPlan) -> u64 {
    piece(
        plan.block.inputs(),
        plan.tiles.output_channels,
        LEAST_INPUT_BYTES / plan.vertex.input.size() as u64,
    )
}

fn own_weights(plan: &ConvPlan) -> u64 {
    piece(plan.block.weights(), plan.tiles.field, LEAST_WEIGHT_BYTES / plan.vertex.input.size() as u64)
}

fn own_outputs(plan: &ConvPlan) -> u64 {
    piece(plan.block.outputs(), plan.tiles.input_channels, LEAST_OUTPUTS)
}
