//! The loops round a model: its steps, their micro-batches, and the update after each step of training.

use backend::error::Result;
use isa::ElementType::U32;
use model::ir::Source;
use model::passes::Piece;

use super::prepare::{Prepared, statistics};
use super::runs::number_run;
use super::settings::{Io, ModelSettings};
use super::stage::Stage;
use super::state::{LoweredStage, Lowering};
use super::training::RUNS;
use crate::graph::Graph;
use crate::ops::Expr;

impl<'m> Lowering<'m> {
    /// Appends the whole program to an empty graph.
    pub fn of_program(
        graph: &mut Graph,
        prepared: &'m Prepared,
        settings: &'m ModelSettings,
        stages: &[Stage],
    ) -> Result<Self> {
        let _span = tracing::info_span!("lower", nodes = prepared.model.nodes.len()).entered();
        graph.set_ipus(settings.ipus)?;
        graph.set_io_tiles(if settings.io == Io::Overlapped { settings.io_tiles } else { 0 })?;
        (graph.lookup_memory, graph.shares_equal_steps) = (settings.available_memory, true);
        graph.stage_ipus = stages.iter().map(|stage| stage.ipu).collect();
        let mut lowering = Self::new(prepared, settings, &graph.stage_ipus);
        lowering.program(graph).map(|()| lowering)
    }

    fn program(&mut self, graph: &mut Graph) -> Result<()> {
        self.declare_inputs(graph)?;
        self.earlier_runs =
            self.settings.training.as_ref().map(|_| graph.add_record(RUNS, U32, &[])).transpose()?;
        match self.settings.steps {
            // Its bits follow the steps' names, so one step must be named as several are, or it could not resume them.
            1 if graph.float.stochastic => graph.named("step").sequence(|graph| self.step(graph))?,
            1 => self.step(graph)?,
            steps => graph.named("step").repeat(steps.into(), |graph| self.step(graph))?,
        }
        if let Some(runs) = &self.earlier_runs {
            let more = self.settings.runs() as f64 * f64::from(graph.replicas);
            graph.uncounted(|graph| graph.evaluate(runs, Expr::from(runs) + more))?;
        }
        let changed = self.prepared.trained.iter().copied().chain(statistics(self.model));
        let outputs = self.model.outputs.iter().map(|output| &*output.0);
        outputs.chain(changed.map(|value| self.name_of(value))).try_for_each(|name| graph.output(name))
    }

    fn step(&mut self, graph: &mut Graph) -> Result<()> {
        let runs = graph.capture(|graph| match self.settings.micro_batches {
            _ if self.stage_ipus.len() > 1 || self.settings.io == Io::Overlapped => self.pipeline(graph),
            1 => self.run(graph),
            count => graph.named("micro_batch").counted_loop(0, count, 1, None, |graph, index| {
                self.micro_batch = Some(index.clone());
                self.run(graph)
            }),
        })?;
        self.optimizer.iter().try_for_each(|optimizer| graph.expect_gradients(optimizer))?;
        graph.block.nodes.extend(runs);
        self.optimizer.iter().try_for_each(|optimizer| graph.named("update").optimizer_step(optimizer))
    }

    /// The nodes are lowered before the inputs' copies, since their readers choose the inputs' layouts.
    fn run(&mut self, graph: &mut Graph) -> Result<()> {
        let LoweredStage { nodes, inputs, outputs, .. } = self.stage(graph)?;
        self.load(graph, &inputs)?;
        graph.block.nodes.extend(nodes);
        self.store(graph, &outputs)
    }

    /// Lowers the stage after those that are finished. An output leaves from the stage that makes it.
    pub fn stage(&mut self, graph: &mut Graph) -> Result<LoweredStage> {
        let (model, number, mut outputs) = (self.model, self.finished.len(), Vec::new());
        let count = self.pieces.partition_point(|piece| model.nodes[piece.start()].stage <= number);
        let pieces: Vec<Piece> = self.pieces.drain(..count).collect();
        let nodes = graph.capture(|graph| {
            self.run = Some(number_run(graph, self.earlier_runs.as_ref())?.overall);
            self.lower_pieces(graph, &pieces)?;
            for (place, &(_, value)) in model.outputs.iter().enumerate() {
                let root = model.root(value);
                let is_sent =
                    self.finished.iter().any(|stage| stage.outputs.iter().any(|sent| sent.0 == place));
                if !is_sent && (self.tensors.contains_key(&root) || number + 1 == self.stage_ipus.len()) {
                    outputs.push((place, self.tensor(graph, value)?));
                }
            }
            Ok(())
        })?;
        let mut tensors = std::mem::take(&mut self.tensors);
        // Each stage has its own weights, constants and keys, so only the rest can be passed on.
        tensors.retain(|&value, _| matches!(model.values[value].source, Source::Node | Source::Input));
        Ok(LoweredStage { nodes, tensors, inputs: std::mem::take(&mut self.streamed), outputs })
    }
}
