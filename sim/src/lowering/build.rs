//! A model from its settings to a whole graph.

use backend::error::{Error, Result};
use model::ir::{Norm, NormKind, Op};

use super::choose::choose_stages;
use super::placement::place_stages;
use super::prepare::Prepared;
use super::settings::ModelSettings;
use super::state::Lowering;
use crate::graph::{Graph, ModelRecord};

/// Appends the whole run of a model to an empty graph.
pub(crate) fn lower_model(graph: &mut Graph, settings: &ModelSettings) -> Result<()> {
    if settings.runs().saturating_mul(graph.replicas.into()) > u32::MAX.into() {
        return Err(Error::limit(format!("steps × micro-batches × replicas must be at most {}", u32::MAX)));
    }
    graph.set_ipus(settings.ipus)?;
    graph.files.protect(&settings.file, "the model");
    let forward = Prepared::read(graph, settings)?;
    lower(graph, &forward, settings).map_err(|error| settings.in_file(error))
}

fn lower(graph: &mut Graph, forward: &Prepared, settings: &ModelSettings) -> Result<()> {
    if settings.fuses_attention && settings.training.is_some() {
        graph.warn(
            "attention_not_fused",
            "`fuse_attention` is for inference, and changes nothing in training".to_owned(),
        );
    }
    let is_open = settings.ipus > 1 && settings.stages.is_empty();
    let (chosen, is_split_to_fit) =
        if is_open { choose_stages(graph, forward, settings)? } else { Default::default() };
    let stages = place_stages(forward, settings, if is_open { &chosen } else { &settings.stages })?;
    let prepared = forward.completed(graph, settings, &stages)?;
    let lowering = Lowering::of_program(graph, &prepared, settings, &stages)?;

    lowering.data_files.keys().for_each(|path| graph.files.protect(path, "the model's weights"));
    let missing = lowering.missing();
    if let Some(missing) = &missing {
        graph.warn("no_values", format!("the model is timed without values, since {missing}"));
    }
    graph.model = Some(ModelRecord {
        profile: lowering.profile(graph, chosen)?,
        file: settings.file.clone(),
        dimensions: prepared.dimensions.clone(),
        batch_dim: settings.batch_dim.clone().unwrap_or_else(|| "batch".to_owned()),
        micro_batches: settings.micro_batches,
        available_memory: settings.available_memory,
        recomputes: settings.training.as_ref().is_some_and(|training| training.recomputes),
        has_own_stages: !settings.stages.is_empty(),
        is_split_to_fit,
        mixes_samples: prepared
            .model
            .nodes
            .iter()
            .any(|node| matches!(node.op, Op::Norm(Norm { kind: NormKind::Batch, .. }))),
        missing,
    });
    Ok(())
}
