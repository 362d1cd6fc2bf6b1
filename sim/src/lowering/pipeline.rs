//! A step as PopART's pipeline runs it. In round c, stage s works on micro-batch c - s.

use backend::error::Result;
use backend::program::{ProgramNode, Role};
use backend::tensor::Tensor;
use isa::ElementType::U32;

use super::settings::Io;
use super::state::{LoweredStage, Lowering};
use crate::graph::{Graph, Mapping};
use crate::ops::{Lane, Part};

/// The parts of a round, by the phase that they run in.
#[derive(Default)]
struct Round {
    inputs: Vec<Part>,
    stages: Vec<Part>,
    outputs: Vec<Part>,
}

impl Lowering<'_> {
    pub fn pipeline(&mut self, graph: &mut Graph) -> Result<()> {
        let micro_batches = self.settings.micro_batches;
        for ipu in self.stage_ipus.clone() {
            let stage = graph.on_ipu(ipu, |graph| self.counted_stage(graph))?;
            self.finished.push(stage);
        }
        let mut round = Round::default();
        for (number, stage) in (0..).zip(std::mem::take(&mut self.finished)) {
            let ipu = self.stage_ipus[number as usize];
            graph.on_ipu(ipu, |graph| match self.settings.io {
                Io::Overlapped => self.add_overlapped(graph, &mut round, number, stage),
                Io::None | Io::Blocking => self.add_blocking(graph, &mut round, number, stage),
            })?;
        }
        let copies = graph.capture(|graph| graph.named("links").copy_between_ipus(&self.links))?;
        let links = Vec::from_iter((!self.links.is_empty()).then(|| Part {
            label: "links".to_owned(),
            lane: Lane::Links,
            first_round: None,
            nodes: copies,
        }));
        // The links may overwrite a tensor that is an output, and may still have to pass on one that is an input.
        let mut phases = match self.settings.io {
            Io::Overlapped => vec![round.stages, round.outputs, links, round.inputs],
            Io::None | Io::Blocking => vec![round.inputs, round.stages, round.outputs, links],
        };
        phases.retain(|phase| !phase.is_empty());
        graph.block.nodes.extend(self.stashes.iter().copied().map(ProgramNode::Define));
        graph.pipeline(micro_batches.into(), phases)
    }

    /// Each stage is at another micro-batch, so one that keeps a running mean counts for itself.
    fn counted_stage(&mut self, graph: &mut Graph) -> Result<LoweredStage> {
        let counter = graph.add_variable("micro-batch", U32, &[], Mapping::Tile(0), Role::Declared)?;
        self.micro_batch = Some(counter.clone());
        let mut stage = self.stage(graph)?;
        if self.optimizer.as_ref().is_some_and(|optimizer| optimizer.keeps_a_running_mean()) {
            let count = self.settings.micro_batches.into();
            stage.nodes.extend(graph.capture(|graph| graph.increment_mod(&counter, None, 1.0, count))?);
        }
        Ok(stage)
    }

    fn add_blocking(
        &self,
        graph: &mut Graph,
        round: &mut Round,
        number: u64,
        stage: LoweredStage,
    ) -> Result<()> {
        let place = (Lane::Compute(graph.context.ipu), number);
        if !stage.inputs.is_empty() {
            round.inputs.push(part(graph, "input", place, |graph| self.load(graph, &stage.inputs))?);
        }
        if !stage.outputs.is_empty() {
            round.outputs.push(part(graph, "output", place, |graph| self.store(graph, &stage.outputs))?);
        }
        round.stages.push(Part {
            label: format!("stage {number}"),
            lane: place.0,
            first_round: Some(number),
            nodes: stage.nodes,
        });
        Ok(())
    }

    /// The I/O tiles load a micro-batch in the round before its stage, and store it in the round after.
    fn add_overlapped(
        &self,
        graph: &mut Graph,
        round: &mut Round,
        number: u64,
        stage: LoweredStage,
    ) -> Result<()> {
        let (compute, io) = (Lane::Compute(graph.context.ipu), Lane::Io(graph.context.ipu));
        let (inputs, outputs) = (buffered(graph, &stage.inputs)?, buffered(graph, &stage.outputs)?);
        if !inputs.is_empty() {
            round.stages.push(part(graph, "input", (io, number), |graph| self.load(graph, &inputs))?);
            let copies = stage.inputs.iter().zip(&inputs).map(|(own, buffer)| (&own.1, &buffer.1)).collect();
            let fetch = |graph: &mut Graph| {
                graph.resume("input", |graph| graph.copy_together("from_io_tiles", copies))
            };
            round.inputs.push(part(graph, "from the I/O tiles", (compute, number), fetch)?);
        }
        if !outputs.is_empty() {
            let copies =
                stage.outputs.iter().zip(&outputs).map(|(own, buffer)| (&buffer.1, &own.1)).collect();
            let send = |graph: &mut Graph| {
                graph.resume("output", |graph| graph.copy_together("to_io_tiles", copies))
            };
            round.outputs.push(part(graph, "to the I/O tiles", (compute, number + 1), send)?);
            round.stages.push(part(graph, "output", (io, number + 2), |graph| self.store(graph, &outputs))?);
        }
        round.stages.push(Part {
            label: format!("stage {number}"),
            lane: compute,
            first_round: Some(number + 1),
            nodes: stage.nodes,
        });
        Ok(())
    }
}

fn part(
    graph: &mut Graph,
    label: &str,
    (lane, first_round): (Lane, u64),
    build: impl FnOnce(&mut Graph) -> Result<()>,
) -> Result<Part> {
    Ok(Part { label: label.to_owned(), lane, first_round: Some(first_round), nodes: graph.capture(build)? })
}

/// The same list, with a buffer on the I/O tiles in place of each tensor.
fn buffered<K: Copy>(graph: &mut Graph, tensors: &[(K, Tensor)]) -> Result<Vec<(K, Tensor)>> {
    let buffer = |(key, tensor): &(K, Tensor)| {
        Ok((*key, graph.temporary_on_io_tiles(&format!("{} (I/O)", tensor.name), tensor.ty, tensor.shape())?))
    };
    tensors.iter().map(buffer).collect()
}
