//! Finds the plan of a convolution as poplin does: it tries each transform with each vertex, and all their splits
//! over the tiles and in time.

use isa::{ElementType, Target};
use vertices::cost::{AmpShape, ConvMethod, ConvVertex};
use vertices::sliding::ConvAxis;

use super::conv_cost::{ConvCosts, temporary_bytes};
use super::conv_forms::{methods, transforms};
use super::conv_parts::{Channels, Part, field_parts, part_sizes};
use super::conv_plan::{ConvPlan, ConvSizes, TileCounts};
use crate::interrupt;

/// Steps are unrolled, so this bounds the work of compiling a plan for very little memory.
const MOST_STEPS: u64 = 256;

/// What a convolution is for, which says how poplin expects its tensors to lie.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Pass {
    /// They lie as swapped operands need them.
    MatMul,
    /// They lie as unswapped operands need them.
    Activations,
    /// Both operands have to be transposed, whatever the plan, as in a weight update.
    Transposed,
}

pub(super) struct ConvProblem {
    pub sizes: ConvSizes,
    /// What each tile takes, if that is decided already. Only the transform and the vertex are then chosen.
    pub block: Option<ConvSizes>,
    pub axes: [ConvAxis; 3],
    pub pass: Pass,
    pub input: ElementType,
    pub partials: ElementType,
    pub output: ElementType,
    pub wide_weight_loads: bool,
    /// The bytes of temporaries that a tile may hold.
    pub budget: u64,
}

#[derive(Clone, Copy)]
pub(super) struct Choice {
    pub plan: ConvPlan,
    pub cycles: u64,
    /// These cycles count against it in the choice. They stand for rearranging its tensors.
    pub surcharge: u64,
    pub budget: u64,
}

/// The best plan within the budget. If there is none, the budget is doubled until there is.
pub(super) fn search(target: &Target, problem: &ConvProblem) -> Choice {
    let ConvProblem { sizes, block: fixed, axes, pass, input, partials, output, wide_weight_loads, budget } =
        *problem;
    let (costs, tiles) = (ConvCosts::new(target, partials, output), target.tiles().into());
    let mut search = Search {
        costs,
        pass,
        tiles,
        budget,
        fields: Vec::new(),
        best: None,
        cramped: false,
        least_bytes: u64::MAX,
    };
    loop {
        for transform in transforms(&sizes, &axes, pass == Pass::MatMul) {
            let whole = if transform.swapped { sizes.swapped() } else { sizes };
            search.fields = field_parts(whole.field, whole.input_channels, &transform.windows, tiles);
            for method in methods(&whole, &transform, input) {
                let vertex = ConvVertex { method, input, partials, wide_weight_loads };
                let Some(shape) = vertex.shape(target) else { continue };
                let (step, block, tiles) = (whole, whole, TileCounts::ONE);
                let unsplit = ConvPlan {
                    transform,
                    vertex,
                    output,
                    whole,
                    step,
                    block,
                    tiles,
                    steps: 1,
                    keeps_input: false,
                };
                match fixed {
                    Some(block) => {
                        search.take_block(&unsplit, if transform.swapped { block.swapped() } else { block })
                    }
                    None => search.split_in_time(&unsplit, shape),
                }
            }
        }
        match search.best {
            Some(choice) => return choice,
            None => {
                let budget = search.budget.max(1);
                let factor =
                    search.least_bytes.div_ceil(budget).checked_next_power_of_two().unwrap_or(u64::MAX);
                search.budget = budget.saturating_mul(factor.max(2));
            }
        }
    }
}

struct Search<'a> {
    costs: ConvCosts<'a>,
    pass: Pass,
    tiles: u64,
    budget: u64,
    /// The parts of the field under the transform that is being tried, smallest first.
    fields: Vec<Part>,
    best: Option<Choice>,
    /// The budget held back a plan that might have won, so more steps are worth a try.
    cramped: bool,
    /// The fewest temporaries of any plan that it held back.
    least_bytes: u64,
}

impl Search<'_> {
    fn take_block(&mut self, unsplit: &ConvPlan, block: ConvSizes) {
        let whole = unsplit.whole;
        let tiles = TileCounts {
            groups: whole.groups.div_ceil(block.groups),
            field: whole.field.count().div_ceil(block.field.count()),
            input_channels: whole.input_channels.count().div_ceil(block.input_channels.count()),
            output_channels: whole.output_channels.count().div_ceil(block.output_channels.count()),
        };
        self.consider(&ConvPlan { block, tiles, ..*unsplit }, 0);
    }

    fn split_in_time(&mut self, unsplit: &ConvPlan, shape: AmpShape) {
        let whole = unsplit.whole;
        if !self.could_win(whole.product() / peak_rate(unsplit, shape).saturating_mul(self.tiles)) {
            return;
        }
        self.split_over_tiles(unsplit, shape);
        if !self.cramped {
            return;
        }
        let (inputs, outputs) = channels(unsplit, shape);
        let side = whole.output_channels;
        let by_outputs = part_sizes(side.first(), outputs.grain(side), MOST_STEPS)
            .map(|(part, steps)| (ConvSizes { output_channels: side.with_first(part), ..whole }, steps));
        self.try_steps(unsplit, shape, by_outputs);
        let side = whole.input_channels;
        let by_inputs = part_sizes(side.first(), inputs.grain(side), MOST_STEPS)
            .map(|(part, steps)| (ConvSizes { input_channels: side.with_first(part), ..whole }, steps));
        self.try_steps(unsplit, shape, by_inputs);
    }

    fn try_steps(
        &mut self,
        unsplit: &ConvPlan,
        shape: AmpShape,
        sizes: impl Iterator<Item = (ConvSizes, u64)>,
    ) {
        for (step, steps) in sizes.skip(1) {
            self.split_over_tiles(&ConvPlan { step, steps, ..*unsplit }, shape);
            if !self.cramped {
                break;
            }
        }
    }

    fn split_over_tiles(&mut self, in_steps: &ConvPlan, shape: AmpShape) {
        interrupt::check();
        let (mut plan, step, (inputs, outputs)) = (*in_steps, in_steps.step, channels(in_steps, shape));
        let (depths, columns) =
            (inputs.parts(step.input_channels, self.tiles), outputs.parts(step.output_channels, self.tiles));
        let (group_grain, rate) = (plan.vertex.method.groups(), peak_rate(&plan, shape));
        self.cramped = false;
        for (groups, group_tiles) in part_sizes(step.groups, group_grain, self.tiles) {
            let spare = self.tiles / group_tiles;
            for &(input_channels, input_tiles) in depths.iter().take_while(|part| part.1 <= spare) {
                let spare = spare / input_tiles;
                let depth = inputs
                    .padded(input_channels)
                    .saturating_mul(groups.next_multiple_of(group_grain) * plan.steps);
                for &(output_channels, output_tiles) in columns.iter().take_while(|part| part.1 <= spare) {
                    plan.block = ConvSizes { groups, input_channels, output_channels, ..step };
                    plan.tiles = TileCounts {
                        groups: group_tiles,
                        field: spare / output_tiles,
                        input_channels: input_tiles,
                        output_channels: output_tiles,
                    };
                    self.split_field(&mut plan, depth.saturating_mul(outputs.padded(output_channels)), rate);
                }
            }
        }
    }

    /// Gives the field all the tiles that the plan has left for it, and then ever fewer while that could win.
    fn split_field(&mut self, plan: &mut ConvPlan, macs_per_position: u64, rate: u64) {
        let spare = plan.tiles.field;
        let least = plan.step.field.count().div_ceil(spare);
        for index in self.fields.partition_point(|part| part.0.count() < least)..self.fields.len() {
            (plan.block.field, plan.tiles.field) = self.fields[index];
            if plan.tiles.field > spare {
                continue;
            }
            let at_peak = macs_per_position.saturating_mul(plan.block.field.count()) / rate;
            if !self.could_win(at_peak) {
                return;
            }
            self.consider(plan, at_peak);
            if temporary_bytes(plan) > self.budget {
                return;
            } else if plan.steps > 1 && !plan.slices_input_channels() && plan.tiles.output_channels > 1 {
                self.consider(&ConvPlan { keeps_input: true, ..*plan }, at_peak);
            }
        }
    }

    fn consider(&mut self, plan: &ConvPlan, at_peak: u64) {
        let at_least = at_peak.saturating_add(self.costs.operand_exchanges(plan));
        if !self.could_win(at_least) {
            return;
        }
        let surcharge = self.surcharge(plan);
        if !self.could_win(at_least.saturating_add(surcharge)) {
            return;
        }
        let bytes = temporary_bytes(plan);
        if bytes > self.budget {
            (self.cramped, self.least_bytes) = (true, self.least_bytes.min(bytes));
            return;
        }
        let mut cycles = self.costs.cycles(plan);
        if self.could_win(cycles.saturating_add(surcharge)) {
            cycles = cycles.saturating_add(self.costs.slower_edges(plan));
        }
        if self.could_win(cycles.saturating_add(surcharge)) {
            self.best = Some(Choice { plan: *plan, cycles, surcharge, budget: self.budget });
        }
    }

    fn surcharge(&self, plan: &ConvPlan) -> u64 {
        // On one tile there is only one layout.
        let is_unusual = plan.transform.swapped != (self.pass == Pass::MatMul) && plan.tiles.product() > 1;
        let combines = matches!(plan.vertex.method, ConvMethod::AmpWindows { groups: 2.., .. });
        let moves_output = is_unusual || combines;
        if plan.transform.expands() {
            self.costs.rearrangement(plan, moves_output).max(self.costs.expansion(plan))
                + self.costs.expansion_overhead()
        } else if moves_output || self.pass == Pass::Transposed {
            self.costs.rearrangement(plan, moves_output)
        } else {
            0
        }
    }

    fn could_win(&self, cycles: u64) -> bool {
        self.best.as_ref().is_none_or(|best| cycles < best.cycles.saturating_add(best.surcharge))
    }
}

/// How the vertex groups the input channels, and the output channels.
fn channels(plan: &ConvPlan, shape: AmpShape) -> (Channels<'_>, Channels<'_>) {
    let inputs = Channels { group: shape.input_group, windows: &plan.transform.windows };
    (inputs, Channels { group: shape.output_group, windows: &[None; 3] })
}

/// The most multiply-adds in a cycle, counting those by a dilated input's zeros, which a vertex may pass over.
fn peak_rate(plan: &ConvPlan, shape: AmpShape) -> u64 {
    let spacings = plan.transform.windows.iter().flatten().map(|window| window.sparseness());
    spacings.fold(shape.macs_per_cycle, u64::saturating_mul)
}
