//! The loops round a model: its steps, their micro-batches, and the update after each step of training.

use backend::error::{Error, Result};
use backend::tensor::Tensor;
use isa::ElementType::U32;
use model::passes::outline;

use super::prepare::{in_file, prepare, statistics};
use super::runs::number_run;
use super::settings::ModelSettings;
use super::state::Lowering;
use super::training::RUNS;
use crate::graph::{Graph, ModelRecord};
use crate::ops::Expr;

/// Appends the whole run of a model to an empty graph.
pub(crate) fn lower_model(graph: &mut Graph, settings: &ModelSettings) -> Result<()> {
    if settings.runs().saturating_mul(graph.replicas.into()) > u32::MAX.into() {
        return Err(Error::limit(format!("steps × micro-batches × replicas must be at most {}", u32::MAX)));
    }
    graph.files.protect(&settings.file, "the model");
    let prepared = prepare(graph, settings)?;
    let _span = tracing::info_span!("lower", nodes = prepared.model.nodes.len()).entered();
    let mut lowering = Lowering::new(&prepared, settings);
    let profile = lowering.profile(graph).and_then(|profile| lowering.program(graph).map(|()| profile));
    let (profile, missing) = (profile.map_err(|error| in_file(settings, error))?, lowering.missing());
    lowering.data_files.keys().for_each(|path| graph.files.protect(path, "the model's weights"));
    if let Some(missing) = &missing {
        graph.warn("no_values", format!("the model is timed without values, since {missing}"));
    }
    graph.model = Some(ModelRecord {
        profile,
        file: settings.file.clone(),
        dimensions: prepared.dimensions.clone(),
        batch_dim: settings.batch_dim.clone().unwrap_or_else(|| "batch".to_owned()),
        micro_batches: settings.micro_batches,
        available_memory: settings.available_memory,
        recomputes: settings.training.as_ref().is_some_and(|training| training.recomputes),
        missing,
    });
    Ok(())
}

impl Lowering<'_> {
    fn program(&mut self, graph: &mut Graph) -> Result<()> {
        self.declare_inputs(graph)?;
        let earlier_runs =
            self.settings.training.as_ref().map(|_| graph.add_record(RUNS, U32, &[])).transpose()?;
        match self.settings.steps {
            1 => self.step(graph, earlier_runs.as_ref())?,
            steps => {
                graph.named("step").repeat(steps.into(), |graph| self.step(graph, earlier_runs.as_ref()))?
            }
        }
        if let Some(runs) = &earlier_runs {
            let more = self.settings.runs() as f64 * f64::from(graph.replicas);
            graph.uncounted(|graph| graph.evaluate(runs, Expr::from(runs) + more))?;
        }
        let changed = self.prepared.trained.iter().copied().chain(statistics(self.model));
        let outputs = self.model.outputs.iter().map(|output| &*output.0);
        outputs
            .chain(changed.map(|value| &*self.resident[&value].name))
            .try_for_each(|name| graph.output(name))
    }

    fn step(&mut self, graph: &mut Graph, earlier_runs: Option<&Tensor>) -> Result<()> {
        let runs = graph.capture(|graph| match self.settings.micro_batches {
            1 => self.run(graph, earlier_runs),
            count => graph.named("micro_batch").counted_loop(0, count, 1, None, |graph, index| {
                self.micro_batch = Some(index.clone());
                self.run(graph, earlier_runs)
            }),
        })?;
        self.optimizer.iter().try_for_each(|optimizer| graph.expect_gradients(optimizer))?;
        graph.block.nodes.extend(runs);
        self.optimizer.iter().try_for_each(|optimizer| graph.named("update").optimizer_step(optimizer))
    }

    /// The nodes are lowered before the inputs' copies, since their readers choose the inputs' layouts.
    fn run(&mut self, graph: &mut Graph, earlier_runs: Option<&Tensor>) -> Result<()> {
        let model = self.model;
        self.run = Some(number_run(graph, earlier_runs)?.overall);
        let body = graph.capture(|graph| self.pieces(graph, &outline(model)))?;
        let output =
            |(name, value): &'_ (String, _)| self.tensor(graph, *value).map(|tensor| (name.clone(), tensor));
        let outputs: Vec<_> = model.outputs.iter().map(output).collect::<Result<_>>()?;
        let inputs = model.inputs.iter().filter_map(|input| Some((*input, self.tensors.get(input)?.clone())));
        self.load(graph, &Vec::from_iter(inputs))?;
        graph.block.nodes.extend(body);
        self.store(
            graph,
            &Vec::from_iter(outputs.iter().map(|(name, tensor)| (name.as_str(), tensor.clone()))),
        )
    }
}
