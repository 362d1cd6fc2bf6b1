//! Cuts a model's forward pass into the stages of a pipeline, where the user says.

use backend::error::{Error, Result};
use indexmap::IndexMap;
use model::ir::{Model, ValueId};
use rustc_hash::FxHashSet;

use super::prepare::Prepared;
use super::settings::ModelSettings;
use super::stage::{Stage, WHOLE_MODEL, stage_at};
use crate::optimizers::NamePattern;

/// A stage's glob and its IPU, given the IPU of the stage before it.
pub(crate) fn split_stage(flag: &str, previous: u32) -> (&str, u32) {
    let placed = flag.rsplit_once('@').and_then(|(glob, ipu)| Some((glob, ipu.parse().ok()?)));
    placed.unwrap_or((flag, previous.saturating_add(1)))
}

/// The stages that `flags` give, each of which is `GLOB` or `GLOB@IPU`.
pub(super) fn place_stages(
    prepared: &Prepared,
    settings: &ModelSettings,
    flags: &[String],
) -> Result<Vec<Stage>> {
    let (nodes, ipus) = (&prepared.model.nodes, settings.ipus);
    let (mut stages, mut previous) = (vec![WHOLE_MODEL], (WHOLE_MODEL, None));
    for flag in flags {
        let (glob, ipu) = split_stage(flag, previous.0.ipu);
        let matches =
            NamePattern::of_paths(glob).select("node", nodes.iter().map(|node| &*node.origin.path))?;
        let stage = Stage { start: matches.iter().take_while(|&&matches| !matches).count(), ipu };
        if stage.start <= previous.0.start {
            let earlier = previous.1.map_or("the first stage".to_owned(), |flag| format!("`--stage {flag}`"));
            let path = &nodes[stage.start].origin.path;
            return Err(Error::invalid(format!(
                "`--stage {flag}` starts at `{path}`, which is not after the start of {earlier}"
            ))
            .with_help("list the stages in the model's order; the first starts by itself, on IPU 0"));
        } else if ipu >= ipus {
            return Err(Error::invalid(format!("`--stage {flag}` is on IPU {ipu}, and `--ipus` is {ipus}"))
                .with_help(format!(
                    "IPUs are numbered from 0: give `--ipus {}`, or place it with `@IPU`",
                    ipu.saturating_add(1)
                )));
        }
        // As in PopART, stages that follow each other on one IPU are one.
        stages.extend((ipu != previous.0.ipu).then(|| stage.clone()));
        previous = (stage, Some(flag));
    }
    if let Some(idle) = (0..ipus).find(|&ipu| stages.iter().all(|stage| stage.ipu != ipu)) {
        return Err(Error::invalid(format!("no stage is on IPU {idle} of the {ipus}"))
            .with_help("give fewer `--ipus` or another `--stage`, or leave the stages to be chosen"));
    }
    check_ties(prepared, settings, &stages).map(|()| stages)
}

/// The positions of the readers of each tensor that only one IPU can hold. Constants are copied to each that reads them.
pub(super) fn ties(prepared: &Prepared, settings: &ModelSettings) -> IndexMap<ValueId, Vec<usize>> {
    let Prepared { model, weights, .. } = prepared;
    let (roots, weights) = (model.roots(), FxHashSet::from_iter(weights.iter().map(|weight| weight.value)));
    let is_given = |value: ValueId| {
        model.stored(value).is_some() && settings.given.contains_key(&*model.values[value].name)
    };
    let mut readers: IndexMap<ValueId, Vec<usize>> = IndexMap::new();
    for (position, node) in model.nodes.iter().enumerate().filter(|(_, node)| !model.is_view(node)) {
        for root in node
            .inputs
            .iter()
            .map(|&input| roots[input])
            .filter(|&root| weights.contains(&root) || is_given(root))
        {
            readers.entry(root).or_default().push(position);
        }
    }
    readers.retain(|_, positions| positions.len() > 1);
    readers
}

fn check_ties(prepared: &Prepared, settings: &ModelSettings, stages: &[Stage]) -> Result<()> {
    let Model { values, nodes, .. } = &prepared.model;
    let ipu_at = |position: usize| stages[stage_at(stages, position)].ipu;
    for (weight, readers) in ties(prepared, settings) {
        let first = readers[0];
        if let Some(&other) = readers.iter().find(|&&other| ipu_at(other) != ipu_at(first)) {
            let place =
                |position: usize| format!("`{}` on IPU {}", nodes[position].origin.path, ipu_at(position));
            let (name, module) = (&values[weight].name, &nodes[other].origin.module);
            return Err(Error::invalid(format!(
                "the weight `{name}` is read by {} and by {}",
                place(first),
                place(other)
            ))
            .with_help(format!(
                "its readers must share an IPU, as with `--stage {module}@{}`",
                ipu_at(first)
            )));
        }
    }
    Ok(())
}
