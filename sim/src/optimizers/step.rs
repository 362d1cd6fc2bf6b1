//! An optimizer's two ops, over its weights one by one or merged: to accumulate, and to take a step.

use backend::error::Result;
use backend::program::Requirement;
use backend::tensor::Tensor;
use rustc_hash::FxHashSet;

use super::gradient::Gradient;
use super::instance::Instance;
use super::joint::{clip_factors, combine_together, squared_norm};
use super::location::{Duty, piece_limit};
use super::pass::OptimizerPass;
use super::weight::Weight;
use crate::graph::Graph;
use crate::ops::{Accumulation, Expr};

impl<'a> OptimizerPass<'a> {
    /// State that starts from its weight takes the weight that the first gradient meets, which
    /// the program may have loaded. State that the program has written itself is left alone.
    pub fn start_state(&self, graph: &mut Graph) -> Result<()> {
        let weights = &self.optimizer.weights;
        let mut starts = weights.iter().flat_map(|weight| weight.starts(self.settings(weight))).peekable();
        if starts.peek().is_none() {
            return Ok(());
        }
        let others = graph.steps.iter().filter(|step| !step.in_optimizer);
        let written: FxHashSet<_> = others.flat_map(|step| step.action.variables().1).collect();
        starts
            .filter(|start| !written.contains(&start.state.var))
            .try_for_each(|start| graph.at_first_use(start.state, |graph| start.build(graph)))
    }

    /// A sum needs one gradient at least, and a mean exactly as many as it divides by.
    fn gradients_needed(&self, taken: &Tensor) -> Requirement {
        let Instance { name, settings, weights, .. } = self.optimizer;
        let count = settings[0].accumulation_steps() as i64;
        let (allowed, problem) = match weights
            .iter()
            .all(|weight| self.settings(weight).is("accumulation", "sum"))
        {
            true => (1..=i64::MAX, "so the step has no gradient".to_owned()),
            false => (count..=count, format!("but its mean is over `accumulation_steps`, which is {count}")),
        };
        Requirement {
            value: taken.clone(),
            allowed,
            subject: format!("the count of gradients that `{name}` has taken since its last step"),
            problem,
            help: "run `optimizer_accumulate` `accumulation_steps` times before each step".to_owned(),
        }
    }

    pub fn accumulate(&mut self, graph: &mut Graph) -> Result<()> {
        let Instance { settings, weights, counter, records, .. } = self.optimizer;
        let Some(taken) = &records.taken else { return Ok(()) };
        self.start_state(graph)?;
        graph.uncounted(|graph| graph.evaluate(taken, Expr::from(taken) + 1.0))?;
        for bucket in self.buckets(graph) {
            graph.op(self.label(&bucket), |graph| {
                graph.merged(bucket.len(), |graph, at| self.accumulate_one(graph, &weights[bucket[at]]))
            })?;
        }
        counter
            .iter()
            .try_for_each(|count| graph.increment_mod(count, None, 1.0, settings[0].accumulation_steps()))
    }

    fn accumulate_one(&mut self, graph: &mut Graph, weight: &Weight) -> Result<()> {
        let (settings, gradient) = (self.settings(weight), &weight.gradient);
        let counter = self.optimizer.counter.as_ref().filter(|_| settings.keeps_running_mean());
        match (&weight.accumulator, counter) {
            (Some(mean), Some(count)) => graph.accumulate(Accumulation::Mean, mean, gradient, count),
            (Some(sum), None) => graph.accumulate(Accumulation::Add, sum, gradient, 1.0),
            (None, _) => self.run(graph, weight, Gradient::of(weight, settings), Duty::Absorb),
        }
    }

    pub fn step(&mut self, graph: &mut Graph) -> Result<()> {
        let optimizer = self.optimizer;
        self.start_state(graph)?;
        if let Some(taken) = &optimizer.records.taken {
            graph.require(self.gradients_needed(taken))?;
            graph.uncounted(|graph| graph.evaluate(taken, 0.0.into()))?;
        }
        let mut gradients: Vec<Gradient> =
            optimizer.weights.iter().map(|weight| Gradient::of(weight, self.settings(weight))).collect();
        let mut clips = Vec::new();
        if let Some(limit) = optimizer.settings[0].optional("clip_norm") {
            graph.op("clip_norm", |graph| {
                let mut squares = Vec::new();
                graph.on_each_ipu("norm", |graph| {
                    let buckets = self.buckets(graph);
                    let combine =
                        |bucket: &Vec<usize>| combine_together(graph, optimizer, bucket, &mut gradients);
                    buckets.iter().try_for_each(combine)?;
                    squared_norm(graph, optimizer, &mut gradients).map(|square| squares.push(square))
                })?;
                clip_factors(graph, squares, limit).map(|factors| clips = factors)
            })?;
        }
        graph.on_each_ipu("update", |graph| {
            self.clip = clips.get(graph.context.ipu as usize).cloned();
            self.buckets(graph).iter().try_for_each(|bucket| {
                graph.op(self.label(bucket), |graph| {
                    combine_together(graph, optimizer, bucket, &mut gradients)?;
                    graph.merged(bucket.len(), |graph, at| {
                        self.step_one(graph, &optimizer.weights[bucket[at]], gradients[bucket[at]].clone())
                    })
                })
            })
        })?;
        let steps = &optimizer.records.steps;
        graph.uncounted(|graph| graph.evaluate(steps, Expr::from(steps) + 1.0))
    }

    fn step_one(&mut self, graph: &mut Graph, weight: &Weight, gradient: Gradient) -> Result<()> {
        let settings = self.settings(weight);
        let absorbed = self.optimizer.rule(weight).accumulates_in_state(settings);
        self.run(graph, weight, gradient, if absorbed { Duty::StepFromState } else { Duty::Step })?;
        match &weight.accumulator {
            Some(sum) if !settings.keeps_running_mean() => graph.named("zero").fill(sum, 0.0),
            _ => Ok(()),
        }
    }

    fn label(&self, bucket: &[usize]) -> &'a str {
        if let [only] = *bucket { &self.optimizer.weights[only].name } else { "merged" }
    }

    /// The current IPU's weights that are updated together. Their temporaries are all live at once, which limits a bucket.
    fn buckets(&self, graph: &mut Graph) -> Vec<Vec<usize>> {
        /// State on the chip needs no buffers, so a bucket can be this many pieces large.
        const PIECES: u64 = 4;
        let Instance { settings, weights, .. } = self.optimizer;
        let mut buckets: Vec<Vec<usize>> = Vec::new();
        // The last bucket's elements on each tile, while more may join it.
        let mut open: Option<Vec<u64>> = None;
        for (number, weight) in weights.iter().enumerate() {
            if weight.tensor.elements() == 0 || !weight.is_here(graph) {
                continue;
            }
            let settings = &settings[weight.group];
            if !settings.is("merge_updates", true) {
                buckets.push(vec![number]);
                open = None;
                continue;
            }
            let limit = piece_limit(graph) * if settings.is_remote() { 1 } else { PIECES };
            let layout = weight.shard.clone().unwrap_or_else(|| graph.layout_of_view(&weight.tensor));
            let has_room = |load: &Vec<u64>| {
                layout.shares().iter().all(|share| load[share.tile as usize] + share.len <= limit)
            };
            let clashes = |bucket: &Vec<usize>| {
                bucket.iter().any(|&other| Weight::interferes_with(weight, &weights[other]))
            };
            let mut load = match (open.take().filter(has_room), buckets.last_mut()) {
                (Some(load), Some(bucket)) if !clashes(bucket) => {
                    bucket.push(number);
                    load
                }
                _ => {
                    buckets.push(vec![number]);
                    vec![0; graph.target.tiles() as usize]
                }
            };
            layout.shares().iter().for_each(|share| load[share.tile as usize] += share.len);
            open = load.iter().all(|&elements| elements <= limit).then_some(load);
        }
        buckets
    }
}
