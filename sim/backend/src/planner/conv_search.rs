//! Finds the plan of a convolution as poplin does: it tries the operands in both roles with each vertex, and all
//! their splits over the tiles and in time.

use std::iter::successors;

use isa::{ElementType, Target};
use vertices::cost::{AmpShape, ConvMethod, ConvVertex};

use super::conv_cost::{ConvCosts, temporary_bytes};
use super::conv_plan::{ConvPlan, ConvSizes};

/// Steps are unrolled, so this bounds the work of compiling a plan for very little memory.
const MOST_STEPS: u64 = 256;

pub(super) struct ConvProblem {
    pub sizes: ConvSizes,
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
    /// These cycles count against it in the choice, but are not spent.
    pub surcharge: u64,
    pub budget: u64,
}

/// The best plan within the budget. If there is none, the budget is doubled until there is.
pub(super) fn search(target: &Target, problem: &ConvProblem) -> Choice {
    let ConvProblem { sizes, input, partials, output, wide_weight_loads, budget } = *problem;
    let costs = ConvCosts::new(target, partials, output);
    let mut search = Search { costs, tiles: target.tiles().into(), budget, best: None, cramped: false };
    loop {
        for (swapped, whole) in [(true, sizes.swapped()), (false, sizes)] {
            for method in [ConvMethod::Amp, ConvMethod::NarrowAmp, ConvMethod::Hmac] {
                let vertex = ConvVertex { method, input, partials, wide_weight_loads };
                let Some(shape) = vertex.shape(target) else { continue };
                let (step, block, tiles) = (whole, whole, whole.parts(whole));
                let unsplit = ConvPlan {
                    swapped,
                    vertex,
                    output,
                    whole,
                    step,
                    block,
                    tiles,
                    steps: 1,
                    keeps_input: false,
                };
                search.split_in_time(unsplit, shape);
            }
        }
        match search.best {
            Some(choice) => return choice,
            None => search.budget = search.budget.max(1).saturating_mul(2),
        }
    }
}

struct Search<'a> {
    costs: ConvCosts<'a>,
    tiles: u64,
    budget: u64,
    best: Option<Choice>,
    /// The budget held back a plan that might have won, so more steps are worth a try.
    cramped: bool,
}

impl Search<'_> {
    fn split_in_time(&mut self, unsplit: ConvPlan, shape: AmpShape) {
        let whole = unsplit.whole;
        if !self.could_win(whole.product() / (self.tiles * shape.macs_per_cycle)) {
            return;
        }
        self.split_over_tiles(unsplit, shape);
        if !self.cramped {
            return;
        }
        let by_outputs = part_sizes(whole.output_channels, shape.output_group, MOST_STEPS)
            .map(|(output_channels, steps)| (ConvSizes { output_channels, ..whole }, steps));
        self.try_steps(unsplit, shape, by_outputs);
        let by_inputs = part_sizes(whole.input_channels, shape.input_group, MOST_STEPS)
            .map(|(input_channels, steps)| (ConvSizes { input_channels, ..whole }, steps));
        self.try_steps(unsplit, shape, by_inputs);
    }

    fn try_steps(
        &mut self,
        unsplit: ConvPlan,
        shape: AmpShape,
        sizes: impl Iterator<Item = (ConvSizes, u64)>,
    ) {
        for (step, steps) in sizes.skip(1) {
            self.split_over_tiles(ConvPlan { step, steps, ..unsplit }, shape);
            if !self.cramped {
                break;
            }
        }
    }

    fn split_over_tiles(&mut self, plan: ConvPlan, shape: AmpShape) {
        let step = plan.step;
        self.cramped = false;
        for (groups, group_tiles) in part_sizes(step.groups, 1, self.tiles) {
            let spare = self.tiles / group_tiles;
            for (input_channels, input_tiles) in part_sizes(step.input_channels, shape.input_group, spare) {
                let spare = spare / input_tiles;
                for (output_channels, output_tiles) in
                    part_sizes(step.output_channels, shape.output_group, spare)
                {
                    let block = ConvSizes { groups, field: 1, input_channels, output_channels };
                    let tiles = ConvSizes {
                        groups: group_tiles,
                        field: spare / output_tiles,
                        input_channels: input_tiles,
                        output_channels: output_tiles,
                    };
                    self.split_field(ConvPlan { block, tiles, ..plan }, shape);
                }
            }
        }
    }

    /// Gives the field all the tiles that the plan has left for it, and then ever fewer while that could win.
    fn split_field(&mut self, mut plan: ConvPlan, shape: AmpShape) {
        let padded = plan.block.input_channels.next_multiple_of(shape.input_group)
            * plan.block.output_channels.next_multiple_of(shape.output_group);
        let macs_per_row = padded.saturating_mul(plan.block.groups * plan.steps);
        while plan.tiles.field > 0 {
            plan.block.field = plan.step.field.div_ceil(plan.tiles.field);
            plan.tiles.field = plan.step.field.div_ceil(plan.block.field);
            let at_peak = macs_per_row.saturating_mul(plan.block.field) / shape.macs_per_cycle;
            if !self.could_win(at_peak) {
                return;
            }
            self.consider(&plan, at_peak);
            if temporary_bytes(&plan) > self.budget {
                return;
            } else if plan.steps > 1 && !plan.slices_input_channels() && plan.tiles.output_channels > 1 {
                self.consider(&ConvPlan { keeps_input: true, ..plan }, at_peak);
            }
            plan.tiles.field -= 1;
        }
    }

    fn consider(&mut self, plan: &ConvPlan, at_peak: u64) {
        let at_least = at_peak.saturating_add(self.costs.operand_exchanges(plan));
        if !self.could_win(at_least) {
            return;
        }
        // Poplin lays a matmul's tensors out for swapped operands. On one tile there is only one layout.
        let is_usual = plan.swapped || plan.tiles.product() == 1;
        let surcharge = if is_usual { 0 } else { self.costs.rearrangement(plan) };
        if !self.could_win(at_least.saturating_add(surcharge)) {
            return;
        } else if temporary_bytes(plan) > self.budget {
            self.cramped = true;
            return;
        }
        let cycles = self.costs.cycles(plan);
        if self.could_win(cycles.saturating_add(surcharge)) {
            self.best = Some(Choice { plan: *plan, cycles, surcharge, budget: self.budget });
        }
    }

    fn could_win(&self, cycles: u64) -> bool {
        self.best.as_ref().is_none_or(|best| cycles < best.cycles.saturating_add(best.surcharge))
    }
}

/// The distinct sizes, in whole grains, of a part of an axis, each with the number of parts, up to `most_parts`.
fn part_sizes(extent: u64, grain: u64, most_parts: u64) -> impl Iterator<Item = (u64, u64)> {
    let grains = extent.div_ceil(grain);
    let smaller = move |&size: &u64| (size > 1).then(|| grains.div_ceil(grains.div_ceil(size - 1)));
    successors(Some(grains), smaller)
        .map(move |size| ((size * grain).min(extent), grains.div_ceil(size)))
        .take_while(move |&(_, parts)| parts <= most_parts)
}
