//! The matmul planner: how to split the batch, m, k and n over tiles and in time.

use isa::{BlockWords, ElementType, Target};
use traces::text::counted;
use vertices::cost::{Regions, Work, amp_shape, price};
use vertices::formula::Reduction;

use crate::program::{BATCH, K, M, N, Split};

/// Slices and passes are unrolled, so this bounds the work of compiling a matmul that could never fit.
const MOST_STEPS: u64 = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MatMulProblem {
    pub extents: [u64; 4],
    pub input: ElementType,
    pub partials: ElementType,
    pub output: ElementType,
    /// The bytes of temporaries that a tile may hold.
    pub budget: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct MatMulPlan {
    pub split: Split,
    /// The planner's own estimate, by which it compares plans.
    pub cycles: u64,
    /// The budget that it keeps to, which is above the problem's if no plan kept to that.
    pub budget: u64,
}

impl MatMulPlan {
    pub fn slices(&self, problem: &MatMulProblem) -> u64 {
        (0..4).map(|axis| problem.extents[axis].div_ceil(self.split.slice[axis])).product()
    }

    /// A line for each of the problem, its split over the tiles, and its steps in time.
    pub fn describe(&self, problem: &MatMulProblem) -> String {
        let product = |[batch, m, k, n]: [u64; 4]| {
            let batch = if problem.extents[BATCH] > 1 { format!("{batch} x ") } else { String::new() };
            format!("{batch}[{m}, {k}] @ [{k}, {n}]")
        };
        let splits = self.split.tiles();
        let [batch, m, k, n] = splits;
        let (weights, tiles) =
            (if self.split.swapped { "a" } else { "b" }, counted(splits.iter().product(), "tile"));
        [
            format!(
                "{} in {}, with {} partials and `{weights}` as the weights",
                product(problem.extents),
                problem.input,
                problem.partials
            ),
            format!(
                "Over tiles: batch {batch} x m {m} x k {k} x n {n} = {tiles}, each with {}",
                product(self.split.block)
            ),
            format!(
                "In time: {} of the result, each in {} along k",
                counted(self.slices(problem), "slice"),
                counted(self.split.passes(), "step")
            ),
        ]
        .join("\n")
    }
}

/// The fastest plan within the budget. If there is none, the budget is doubled until there is.
pub fn plan_matmul(target: &Target, problem: &MatMulProblem) -> MatMulPlan {
    let mut search = Search { target, problem: *problem, best: None, cramped: false };
    let longest = [BATCH, M, N].into_iter().max_by_key(|&axis| problem.extents[axis]).unwrap_or(N);
    loop {
        let mut slices = 1;
        while slices <= MOST_STEPS.min(problem.extents[longest]) {
            let mut slice = problem.extents;
            slice[longest] = slice[longest].div_ceil(slices);
            search.cramped = false;
            [false, true].into_iter().for_each(|swapped| search.splits_of(slice, slices, swapped));
            if !search.cramped {
                break;
            }
            slices += slices.div_ceil(3);
        }
        match search.best {
            Some(plan) => return plan,
            None => search.problem.budget = search.problem.budget.max(1).saturating_mul(2),
        }
    }
}

struct Search<'a> {
    target: &'a Target,
    problem: MatMulProblem,
    best: Option<MatMulPlan>,
    /// The budget held back a plan that might have won.
    cramped: bool,
}

impl Search<'_> {
    fn splits_of(&mut self, slice: [u64; 4], slices: u64, swapped: bool) {
        let amp = amp_shape(self.target, self.problem.input, self.problem.partials)
            .expect("operands and partials are floats");
        let (streamed, loaded) = if swapped { (N, M) } else { (M, N) };
        let tiles = u64::from(self.target.tiles());
        for (batch, batch_tiles) in block_sizes(slice[BATCH], 1, tiles) {
            for (k, k_tiles) in block_sizes(slice[K], amp.input_group, tiles / batch_tiles) {
                for (channels, channel_tiles) in
                    block_sizes(slice[loaded], amp.output_group, tiles / batch_tiles / k_tiles)
                {
                    let mut block = [batch, 0, k, 0];
                    block[loaded] = channels;
                    // Rows are dealt to workers, so fewer than one each gains nothing.
                    let rows = slice[streamed].div_ceil(tiles / batch_tiles / k_tiles / channel_tiles);
                    block[streamed] = rows.max(slice[streamed].min(self.target.workers().into()));
                    let plan = MatMulPlan {
                        split: Split { slice, block, pass_length: k, swapped },
                        cycles: 0,
                        budget: self.problem.budget,
                    };
                    self.consider(plan, slices, amp.input_group, amp.macs_per_cycle);
                }
            }
        }
    }

    fn consider(&mut self, mut plan: MatMulPlan, slices: u64, input_group: u64, macs_per_cycle: u64) {
        let MatMulProblem { input, partials, budget, .. } = self.problem;
        let [batch, m, k, n] = plan.split.block;
        let results = batch * m * n;
        let operand_bytes = |k: u64| (batch * (m + n)).saturating_mul(k * input.size() as u64);
        let alone = plan.split.tiles() == [1; 4];
        let moved = if alone { 0 } else { self.fetch(&plan, k) };
        let at_least = (results.saturating_mul(k) / macs_per_cycle).saturating_add(moved);
        if self
            .best
            .is_some_and(|best| at_least.saturating_mul(slices) > best.cycles.saturating_add(best.cycles / 8))
        {
            return;
        }
        let partial_bytes = results * partials.size() as u64;
        let reducing = if plan.split.tiles()[K] > 1 { 2 * partial_bytes } else { 0 };
        let room = budget.saturating_sub(partial_bytes) / operand_bytes(1);
        if room < k || reducing > budget {
            self.cramped = true;
            let groups = room / input_group;
            if groups == 0 || reducing > budget || k.div_ceil(groups * input_group) > MOST_STEPS / slices {
                return;
            }
            plan.split.pass_length =
                k.div_ceil(k.div_ceil(groups * input_group)).next_multiple_of(input_group);
        }
        let pass = |k: u64, accumulate: bool| {
            let (m, n) = if plan.split.swapped { (n, m) } else { (m, n) };
            let amp =
                price(self.target, &Work::Amp { input, partials, groups: batch, m, k, n, accumulate }, &[]);
            amp.cycles.total().saturating_add(if alone { 0 } else { self.fetch(&plan, k) })
        };
        let later = match plan.split.passes() {
            1 => 0,
            passes => pass(plan.split.pass_length, true)
                .saturating_mul(passes - 2)
                .saturating_add(pass(k - (passes - 1) * plan.split.pass_length, true)),
        };
        let finish = self.finish(results, plan.split.tiles()[K], slices);
        plan.cycles = pass(plan.split.pass_length, false)
            .saturating_add(later)
            .saturating_add(finish)
            .saturating_mul(slices);
        if self.best.is_none_or(|best| plan.cycles < best.cycles) {
            self.best = Some(plan);
        }
    }

    /// The cycles from a tile's partial results to its part of the output.
    fn finish(&self, results: u64, k_tiles: u64, slices: u64) -> u64 {
        let MatMulProblem { partials, output, .. } = self.problem;
        let own = results.div_ceil(k_tiles);
        let copy = || price(self.target, &Work::Copy(partials), &[Regions::contiguous(own)]).cycles.total();
        let placed = if slices > 1 { copy() } else { 0 };
        if k_tiles == 1 {
            return placed + if partials == output { 0 } else { copy() };
        }
        let regions = Regions { strided: own > 1, ..Regions::repeated(k_tiles, own) };
        let reduce =
            price(self.target, &Work::Reduce { kind: Reduction::Sum, input: partials, output }, &[regions]);
        self.exchange(results * partials.size() as u64) + reduce.cycles.total() + placed
    }

    /// The cycles to bring a tile `k` of both its blocks, of each of which it holds an even part.
    fn fetch(&self, plan: &MatMulPlan, k: u64) -> u64 {
        let (streamed, loaded) = if plan.split.swapped { (N, M) } else { (M, N) };
        let words = |axis: usize| {
            self.words(
                (plan.split.block[BATCH] * plan.split.block[axis])
                    .saturating_mul(k * self.problem.input.size() as u64),
            )
        };
        let (rows, weights, splits) = (words(streamed), words(loaded), plan.split.tiles());
        let words = BlockWords {
            sent: rows.div_ceil(splits[loaded]) + weights.div_ceil(splits[streamed]),
            received: rows + weights,
            shared: if splits[loaded].is_multiple_of(2) { rows } else { 0 },
        };
        (self.target.sync() + self.target.block_exchange(self.latency(), words)).total()
    }

    fn exchange(&self, bytes: u64) -> u64 {
        (self.target.sync() + self.target.exchange(self.latency(), self.words(bytes), false)).total()
    }

    fn words(&self, bytes: u64) -> u64 {
        bytes.div_ceil(self.target.exchange_word_bytes())
    }

    fn latency(&self) -> u64 {
        self.target.latency(0, self.target.tiles() / 2)
    }
}

/// The distinct sizes, in whole grains, of a block when up to `tiles` share an axis, each with the tiles that it takes.
fn block_sizes(extent: u64, grain: u64, tiles: u64) -> impl Iterator<Item = (u64, u64)> {
    let grains = extent.div_ceil(grain);
    let smaller = move |&size: &u64| (size > 1).then(|| grains.div_ceil(grains.div_ceil(size - 1)));
    std::iter::successors(Some(grains), smaller)
        .map(move |size| ((size * grain).min(extent), grains.div_ceil(size)))
        .take_while(move |&(_, needed)| needed <= tiles)
}
