//! Takes a model from its file through the passes, to the list of nodes that is lowered.

use backend::error::{Error, ErrorKind, Result};
use model::error::{ModelError, Problem};
use model::ir::{DataType, HandOver, Model, Op, ValueId};
use model::onnx::{Dimensions, ImportOptions, OnnxFile, import};
use model::passes::{self, Weight};
use model::train;
use rustc_hash::FxHashSet;
use traces::text::listed;

use super::settings::{ModelSettings, Training};
use super::stage::{Stage, stage_at};
use crate::graph::Graph;
use crate::optimizers::NamePattern;

#[derive(Clone)]
pub(super) struct Prepared {
    pub model: Model,
    pub dimensions: Dimensions,
    pub weights: Vec<Weight>,
    /// The weights that get a gradient, in the order in which the model first reads them.
    pub trained: Vec<ValueId>,
}

pub(crate) fn from_model_error(ModelError { problem, message, help }: ModelError) -> Error {
    let kind = match problem {
        Problem::Invalid => ErrorKind::Invalid,
        Problem::Limit => ErrorKind::Limit,
        Problem::Unreadable => ErrorKind::Io,
    };
    help.into_iter().fold(Error::new(kind, message), Error::with_help)
}

impl Prepared {
    /// The forward pass with any loss, whose views are still nodes. The graph only takes the warnings.
    pub fn read(graph: &mut Graph, settings: &ModelSettings) -> Result<Self> {
        let _span = tracing::info_span!("import").entered();
        let options = ImportOptions {
            dimensions: settings.dimensions.clone(),
            shapes: settings.shapes.clone(),
            given: settings.given.clone(),
            trains: settings.training.is_some(),
        };
        let imported = OnnxFile::open(&settings.file).and_then(|file| import(&file, &options));
        let (model, dimensions) = imported.map_err(from_model_error)?;
        if settings.float.is_none() && model.values.iter().any(|value| value.tensor_type.ty == DataType::Bf16)
        {
            graph.warn(
                "bf16",
                "the IPU has no bf16, so this runs in f32; `--type f16` is much faster".to_owned(),
            );
        }
        let model = tidied(model, settings).map_err(|error| settings.in_file(from_model_error(error)))?;
        let weights = passes::weights_of(&model);
        let trained = settings.training.as_ref().map(|training| unfrozen(&model, &weights, &training.freeze));
        let trained = trained.transpose().map_err(|error| settings.in_file(error))?.unwrap_or_default();
        Ok(Self { model, dimensions, weights, trained })
    }

    /// The same in these stages, with any backward pass, and ready to be lowered.
    pub fn completed(&self, graph: &mut Graph, settings: &ModelSettings, stages: &[Stage]) -> Result<Self> {
        let Self { mut model, dimensions, weights, mut trained } = self.clone();
        model
            .nodes
            .iter_mut()
            .enumerate()
            .for_each(|(position, node)| node.stage = stage_at(stages, position));
        if let Some(training) = &settings.training {
            model = with_backward_pass(graph, model, training, &mut trained)?;
            check_ties(graph, &model, &weights, &trained)?;
        }
        passes::detach_views(&mut model);
        Ok(Self { model, dimensions, weights, trained })
    }
}

fn tidied(model: Model, settings: &ModelSettings) -> Result<Model, ModelError> {
    let mut model = passes::recognise(model)?;
    if settings.uses_tanh_gelu {
        passes::use_tanh_gelu(&mut model);
    }
    if let Some(training) = &settings.training {
        model = train::choose_loss(model, &training.loss)?;
    }
    model.float = settings.float;
    passes::widen_statistics(&mut model);
    passes::mark_masks(&mut model);
    Ok(model)
}

fn unfrozen(model: &Model, weights: &[Weight], globs: &[String]) -> Result<Vec<ValueId>> {
    let names = |weight| names_of(model, weight);
    let patterns = Vec::from_iter(globs.iter().map(|glob| NamePattern::of_paths(glob)));
    for pattern in &patterns {
        pattern.select("weight, and no node that reads one", weights.iter().flat_map(names))?;
    }
    let is_frozen = |weight| names(weight).any(|name| patterns.iter().any(|pattern| pattern.matches(name)));
    Ok(weights
        .iter()
        .filter(|weight| weight.can_be_trained() && !is_frozen(weight))
        .map(|weight| weight.value)
        .collect())
}

/// Its own name, and the paths of its readers.
fn names_of<'m>(model: &'m Model, weight: &'m Weight) -> impl Iterator<Item = &'m str> + Clone {
    [&*model.values[weight.value].name].into_iter().chain(weight.readers.iter().map(|reader| &*reader.path))
}

/// Drops from `trained` the weights that no gradient reaches.
fn with_backward_pass(
    graph: &mut Graph,
    model: Model,
    training: &Training,
    trained: &mut Vec<ValueId>,
) -> Result<Model> {
    let mut segments = if training.recomputes { train::blocks_to_recompute(&model) } else { Vec::new() };
    if !segments.is_empty() {
        segments = train::segments_to_recompute(&model, segments);
    } else if training.recomputes {
        let text =
            "`--recompute` changes nothing, since no module is one of a numbered run, such as `layer.3`";
        graph.warn("no_blocks", text.to_owned());
    }
    let model = train::append_backward_pass(model, trained, &segments).map_err(from_model_error)?;
    let reached = FxHashSet::from_iter(model.nodes.iter().filter_map(|node| match node.op {
        Op::HandOver(kind, weight) if kind != HandOver::Statistic => Some(weight),
        _ => None,
    }));
    trained.retain(|weight| reached.contains(weight));
    if trained.is_empty() {
        return Err(Error::invalid("the loss depends on no weight that can be trained").with_help(
            "weights are floating-point initializers with an axis; freeze fewer, or export with them",
        ));
    }
    Ok(model)
}

/// Exporters merge tensors that are merely equal, and training those as one would give another model.
fn check_ties(graph: &mut Graph, model: &Model, weights: &[Weight], trained: &[ValueId]) -> Result<()> {
    let mut changed = FxHashSet::from_iter(trained.iter().copied());
    changed.extend(statistics(model));
    let shared = weights.iter().filter(|weight| weight.readers.len() > 1 && changed.contains(&weight.value));
    let (merged, tied): (Vec<_>, Vec<_>) = shared.partition(|weight| {
        weight.role.is_none() && model.stored(weight.value).is_some_and(|stored| stored.is_uniform())
    });
    let names = |weights: &[&Weight]| {
        listed(&Vec::from_iter(weights.iter().map(|weight| &*model.values[weight.value].name)))
    };
    if !merged.is_empty() {
        return Err(Error::invalid(format!(
            "the exporter seems to have merged equal weights: several nodes read {}, whose elements are all equal",
            names(&merged)
        ))
        .with_help("export with `torch.onnx.export(..., optimize=False)`, or freeze them with `--freeze`"));
    } else if !tied.is_empty() {
        graph.warn(
            "tied_weights",
            format!("several nodes read {}, so each is trained as one weight", names(&tied)),
        );
    }
    Ok(())
}

/// The running statistics that each run moves.
pub(super) fn statistics(model: &Model) -> impl Iterator<Item = ValueId> {
    model.nodes.iter().filter_map(|node| match node.op {
        Op::HandOver(HandOver::Statistic, statistic) => Some(statistic),
        _ => None,
    })
}
