//! What a plan would cost its busiest tile, from the prices that the compiler gives the steps it lowers to.

use std::sync::Arc;

use isa::{ElementType, Target};
use vertices::cost::{Regions, Work, price};
use vertices::formula::{Formula, Op};

use super::conv_plan::{
    ConvPlan, LEAST_INPUT_BYTES, LEAST_OUTPUTS, LEAST_WEIGHT_BYTES, Transform, reduction_stages,
};

pub(super) struct ConvCosts<'a> {
    target: &'a Target,
    /// The sync and the longest flight, which every exchange is taken to pay.
    exchange_overhead: u64,
    expansion_launches: u64,
    has_paired_lanes: bool,
    /// From the partials to the output, if their types differ.
    cast: Option<Work>,
}

impl<'a> ConvCosts<'a> {
    pub fn new(target: &'a Target, partials: ElementType, output: ElementType) -> Self {
        let mut cast = Formula::default();
        let input = cast.input(partials, false);
        cast.push(Op::Cast(input), output);
        let one_round = [Regions::contiguous(u64::from(target.workers()) * target.vector_width(output))];
        let launch = |work: Work| price(target, &work, &one_round).cycles.total();
        Self {
            target,
            expansion_launches: launch(Work::Fill(output)) + launch(Work::Copy(output)),
            exchange_overhead: target.sync().total() + target.latency(0, target.tiles() - 1),
            has_paired_lanes: target.partner(0).is_some(),
            cast: (partials != output).then(|| Work::Map { formula: Arc::new(cast), in_place: false }),
        }
    }

    pub fn cycles(&self, plan: &ConvPlan) -> u64 {
        let step = self.multiply(plan).saturating_add(self.reduction(plan) + self.slices(plan));
        let last_cast = if plan.slices_input_channels() { self.cast(own_outputs(plan)) } else { 0 };
        step.saturating_mul(plan.steps).saturating_add(self.operand_exchanges(plan)).saturating_add(last_cast)
    }

    /// The cycles to bring a tile what it lacks of its two blocks, in all the steps.
    pub fn operand_exchanges(&self, plan: &ConvPlan) -> u64 {
        let (tiles, size) = (plan.tiles, plan.vertex.input.size() as u64);
        let (all, spread) = (plan.block_inputs() * size, InputSpread::of(plan));
        let (held, wanted) = (spread.held * size, spread.wanted.saturating_mul(size));
        let mut input =
            Transfer::of(held, tiles.output_channels, LEAST_INPUT_BYTES).with_halo(held, all, wanted);
        if spread.splits_kernel {
            input.received = all;
        }
        let weights = Transfer::of(plan.block.weights() * size, tiles.field, LEAST_WEIGHT_BYTES);
        let lanes = if self.has_paired_lanes && tiles.output_channels.is_multiple_of(2) { 2 } else { 1 };
        let both = self.exchange((input.sent + weights.sent).max(input.received / lanes + weights.received));
        let later = if plan.keeps_input { self.exchange(weights.received) } else { both };
        later.saturating_mul(plan.steps - 1).saturating_add(both)
    }

    /// What poplin expects it to cost to rearrange both operands, and with `output` the result too. That is 5 cycles
    /// for 4 elements, and an exchange.
    pub fn rearrangement(&self, plan: &ConvPlan, output: bool) -> u64 {
        let of = |elements: u64, ty: ElementType| {
            let share = elements.div_ceil(plan.tiles.product());
            share * 5 / 4 + self.words(share * ty.size() as u64)
        };
        of(plan.whole.inputs(&plan.transform.windows) + plan.whole.weights(), plan.vertex.input)
            + if output { of(plan.whole.outputs(), plan.output) } else { 0 }
    }

    /// The least that it takes to expand the input, where a tile sends what it holds once for each window.
    pub fn expansion(&self, plan: &ConvPlan) -> u64 {
        let (Transform { swapped, repeats, .. }, size) = (plan.transform, plan.vertex.input.size() as u64);
        let (block, sharers, least) = match swapped {
            true => (plan.block.weights(), plan.tiles.field, LEAST_WEIGHT_BYTES),
            false => (plan.block_inputs(), plan.tiles.output_channels, LEAST_INPUT_BYTES),
        };
        self.words(piece(block.div_ceil(repeats) * size, sharers, least).saturating_mul(repeats))
    }

    /// What an expansion costs however small it is: a sync, a flight, and the vertices that write zeros and stray elements.
    pub fn expansion_overhead(&self) -> u64 {
        self.exchange_overhead + self.expansion_launches
    }

    /// By how much a smaller block at the end of the field outlasts a whole one, in all the steps. Its rows may
    /// not divide among the workers.
    pub fn slower_edges(&self, plan: &ConvPlan) -> u64 {
        if !plan.transform.slides() {
            return 0;
        }
        let mut blocks = vec![*plan];
        for axis in 0..4 {
            let rest = plan.step.field.0[axis] % plan.block.field.0[axis];
            for number in 0..if rest > 0 { blocks.len() } else { 0 } {
                let mut edge = blocks[number];
                edge.block.field.0[axis] = rest;
                blocks.push(edge);
            }
        }
        let slowest = blocks.iter().map(|block| self.multiply(block)).fold(0, u64::max);
        (slowest - self.multiply(plan)).saturating_mul(plan.steps)
    }

    fn multiply(&self, plan: &ConvPlan) -> u64 {
        price(self.target, &plan.work(), &[]).cycles.total()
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
    let (input, partials) = (plan.block_inputs() * size, block.outputs() * partial_size);
    let kept = if plan.keeps_input { input } else { 0 };
    let reducing = if plan.tiles.input_channels > 1 { 2 * partials + kept } else { 0 };
    let sum = if plan.slices_input_channels() { own_outputs(plan) * partial_size } else { 0 };
    (input + block.weights() * size + partials).max(reducing) + sum + expanded_share(plan) * size
}

/// A tile's share of an input that has been written out, which lives through all the steps.
fn expanded_share(plan: &ConvPlan) -> u64 {
    match plan.transform {
        transform if !transform.expands() => 0,
        Transform { swapped: true, .. } => plan.whole.weights().div_ceil(plan.tiles.product()),
        Transform { windows, .. } => plan.whole.inputs(&windows).div_ceil(plan.tiles.product()),
    }
}

/// How a block's inputs lie, where windows overlap.
struct InputSpread {
    /// The elements on the tiles that share the block. Its neighbours hold the rest.
    held: u64,
    /// Those elements, once for each block that needs them.
    wanted: u64,
    /// Whether a kernel that slides is split. Some blocks then need nothing of what their own tiles hold.
    splits_kernel: bool,
}

impl InputSpread {
    fn of(plan: &ConvPlan) -> Self {
        let (block, step) = (&plan.block, &plan.step);
        let planes = block.groups * block.field.first() * block.input_channels.first();
        let mut spread = Self { held: planes, wanted: planes, splits_kernel: false };
        for (axis, window) in (1..).zip(&plan.transform.windows) {
            let (field, kernel) = (block.field.0[axis], block.input_channels.0[axis]);
            let (held, wanted) = window.map_or((field * kernel, field * kernel), |window| {
                let (span, kernel_parts) =
                    (window.span(field, kernel), step.input_channels.0[axis].div_ceil(kernel));
                let parts = step.field.0[axis].div_ceil(field) * kernel_parts;
                let held = match (parts, kernel_parts) {
                    (1, _) => window.input,
                    (_, 1) => (field * window.stride).div_ceil(window.input_dilation),
                    _ => window.input.div_ceil(parts),
                };
                let (held, readers) = (held.min(span), parts.saturating_mul(span).div_ceil(window.input));
                (held, if kernel_parts == 1 { span } else { span.max(held.saturating_mul(readers)) })
            });
            (spread.held, spread.wanted) = (spread.held * held, spread.wanted.saturating_mul(wanted));
            spread.splits_kernel |= window.is_some() && kernel < step.input_channels.0[axis];
        }
        spread
    }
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

    /// The same when the tiles hold only some of all the bytes that they need, and are asked for `wanted` in all.
    fn with_halo(self, held: u64, all: u64, wanted: u64) -> Self {
        if wanted == held {
            return self;
        }
        let pieces = held.checked_div(self.sent).unwrap_or(1);
        Self { sent: self.sent + (wanted - held) / pieces, received: self.received + all - held }
    }
}

/// A tile's piece of a block that some tiles share.
fn piece(block: u64, tiles: u64, least: u64) -> u64 {
    block.div_ceil(tiles.min(block / least).max(1))
}

fn own_inputs(plan: &ConvPlan) -> u64 {
    piece(
        InputSpread::of(plan).held,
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
