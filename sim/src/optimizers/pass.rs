//! A pass over all an optimizer's weights, one by one or merged: to accumulate, or to take a step.

use super::Instance;
use super::factor::Scalars;
use super::gradient::{Gradient, clip_factor};
use super::location::{Task, piece_limit};
use super::settings::Location;
use super::weight::Weight;
use crate::{Accumulation, Error, Graph, Result, Scalar};

pub(super) struct Pass<'a> {
    pub optimizer: &'a Instance,
    pub scalars: Scalars,
    /// What clipping multiplies every gradient by.
    pub clip: Option<Scalar>,
}

impl<'a> Pass<'a> {
    /// Appends what `build` does, after the scalar steps that it turns out to need.
    pub fn lower(
        graph: &mut Graph,
        optimizer: &'a Instance,
        build: fn(&mut Self, &mut Graph) -> Result<()>,
    ) -> Result<()> {
        if optimizer.graph != graph.id {
            return Err(Error::invalid("the optimizer belongs to another graph"));
        }
        if optimizer.settings[0].replicas != graph.replicas {
            return Err(Error::invalid("the optimizer was added for another number of replicas")
                .with_help("set the replicas before adding optimizers or ops"));
        }
        optimizer.weights.iter().try_for_each(|weight| weight.settle(graph))?;
        let mut pass = Self { optimizer, scalars: Scalars::default(), clip: None };
        let body = graph.capture(|graph| build(&mut pass, graph))?;
        pass.scalars.compute(graph)?;
        graph.block.nodes.extend(body);
        Ok(())
    }

    pub fn accumulate(&mut self, graph: &mut Graph) -> Result<()> {
        let Instance { settings, weights, counter, .. } = self.optimizer;
        if !settings[0].accumulates() {
            return Ok(());
        }
        self.for_each_weight(graph, |pass, graph, number| {
            let (weight, gradient) = (&weights[number], &weights[number].gradient);
            let counter = counter.as_ref().filter(|_| settings[weight.group].keeps_running_mean());
            match (&weight.accumulator, counter) {
                (Some(mean), Some(count)) => graph.accumulate(Accumulation::Mean, mean, gradient, count),
                (Some(sum), None) => graph.accumulate(Accumulation::Add, sum, gradient, 1.0),
                (None, _) => {
                    pass.run(graph, weight, Gradient::of(weight, &settings[weight.group]), Task::Absorb)
                }
            }
        })?;
        counter
            .iter()
            .try_for_each(|count| graph.increment_mod(count, None, 1.0, settings[0].accumulation_steps()))
    }

    pub fn step(&mut self, graph: &mut Graph) -> Result<()> {
        let Instance { kind, settings, weights, .. } = self.optimizer;
        let mut gradients: Vec<Gradient> =
            weights.iter().map(|weight| Gradient::of(weight, &settings[weight.group])).collect();
        if let Some(limit) = settings[0].optional("clip_norm") {
            graph.op("clip_norm", |graph| {
                self.clip = Some(clip_factor(graph, self.optimizer, &mut gradients, limit)?);
                Ok(())
            })?;
        }
        self.for_each_weight(graph, |pass, graph, number| {
            let (weight, settings) = (&weights[number], &settings[weights[number].group]);
            let task =
                if kind.rule.accumulates_in_state(settings) { Task::StepFromState } else { Task::Step };
            pass.run(graph, weight, gradients[number].clone(), task)?;
            match &weight.accumulator {
                Some(sum) if !settings.keeps_running_mean() => graph.named("zero").fill(sum, 0.0),
                _ => Ok(()),
            }
        })
    }

    fn for_each_weight(
        &mut self,
        graph: &mut Graph,
        mut build: impl FnMut(&mut Self, &mut Graph, usize) -> Result<()>,
    ) -> Result<()> {
        let weights = &self.optimizer.weights;
        self.buckets(graph)?.iter().try_for_each(|bucket| match bucket[..] {
            [only] => graph.op(&weights[only].name, |graph| build(self, graph, only)),
            _ => graph
                .op("merged", |graph| graph.merged(bucket.len(), |graph, at| build(self, graph, bucket[at]))),
        })
    }

    /// The weights that are updated together. Their temporaries are all live at once, which limits a bucket.
    fn buckets(&self, graph: &mut Graph) -> Result<Vec<Vec<usize>>> {
        /// State on the chip needs no buffers, so a bucket can be this many pieces large.
        const PIECES: u64 = 4;
        let Instance { settings, weights, .. } = self.optimizer;
        let mut buckets: Vec<Vec<usize>> = Vec::new();
        // The last bucket's elements on each tile, while more may join it.
        let mut open: Option<Vec<u64>> = None;
        for (number, weight) in weights.iter().enumerate().filter(|(_, weight)| weight.tensor.elements() > 0)
        {
            let settings = &settings[weight.group];
            if !settings.is("merge_updates", true) {
                buckets.push(vec![number]);
                open = None;
                continue;
            }
            let limit = piece_limit(graph) * if settings.location() == Location::Remote { 1 } else { PIECES };
            let layout = weight.shard.clone().map_or_else(|| graph.layout_of_view(&weight.tensor), Ok)?;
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
        Ok(buckets)
    }
}
