//! What would make a program with optimizers, or a model, fit. Each change is compiled and timed before it is suggested.

use backend::error::Error;
use isa::ElementType::F16;
use traces::profile::Memory;
use traces::text::{bytes, counted};

use super::fitting_model::changes_that_fit;
use super::job::Job;
use super::settings::{KeyValue, flags, word};
use crate::graph::Graph;
use crate::run::RunOptions;
use crate::syntax::Value;

/// Adds to an out-of-memory error the changes that mend it, or why none can.
pub(super) fn suggest_changes(error: Error, job: &Job, graph: &Graph, options: &RunOptions) -> Error {
    let Some(mut profile) = error.out_of_memory().cloned() else { return error };
    if let Some(model) = &graph.model {
        suggest(&mut profile.memory, changes_that_fit(job, graph, model, options));
        let help = match profile.memory.suggestions.is_empty() {
            true => "no narrower type, smaller batch or other setting makes it fit; \
                     `--allow-oversize` times it as if it did"
                .to_owned(),
            false => format!("it fits with {}", profile.memory.suggestions.join("; or with ")),
        };
        return error.with_out_of_memory(profile).with_help(help);
    } else if graph.optimizers().next().is_none() {
        return error;
    }
    let candidates = match job.checkpoint() {
        Some(checkpoint) => match why_nothing_fits(checkpoint.elements(), graph) {
            Some(reason) => return error.with_help(reason),
            None => checkpoint_changes(job, graph),
        },
        None => state_changes(graph),
    };
    let (mut found, mut timed) = (Vec::<Vec<KeyValue>>::new(), Vec::new());
    let mut options = options.clone().timing_only(true).allow_oversize(false);
    options.engine.progress = None;
    for change in candidates {
        // One that only goes further than an earlier one is no news.
        let is_covered = |earlier: &Vec<_>| {
            earlier.iter().all(|setting: &KeyValue| setting.0 == "replicas" || change.contains(setting))
        };
        if found.iter().any(is_covered) {
            continue;
        }
        let Ok(changed) = job.with(&change).and_then(|job| job.program()?.graph()) else { continue };
        let cycles = match changed.run(&options) {
            Ok(run) => Some(run.total_cycles()),
            // A program may fit, and then stop at a fault or at its limit of cycles.
            Err(error) if error.out_of_memory().is_none() && changed.fits(&options).unwrap_or(false) => None,
            Err(_) => continue,
        };
        timed.push((flags(&change), cycles));
        found.push(change);
    }
    timed.sort_by_key(|&(_, cycles)| cycles.unwrap_or(u64::MAX));
    let priced = |(flags, cycles): &(String, Option<u64>)| {
        format!(
            "`{flags}`{}",
            cycles.map_or(String::new(), |cycles| format!(" in {}", counted(cycles, "cycle")))
        )
    };
    let help = match timed.is_empty() {
        true => "neither f16 nor moving the optimizer's state makes it fit; put fewer tensors on the chip, \
                 or pass `--allow-oversize` to time it as if it did"
            .to_owned(),
        false => format!("it fits with {}", Vec::from_iter(timed.iter().map(priced)).join(", or with ")),
    };
    suggest(&mut profile.memory, timed);
    error.with_out_of_memory(profile).with_help(help)
}

/// Records the changes that fit, each with the cycles of the run that it gives.
pub(super) fn suggest(memory: &mut Memory, changes: Vec<(String, Option<u64>)>) {
    (memory.suggestions, memory.suggestion_cycles) = changes.into_iter().unzip();
}

/// Merged updates have less code and vertex state.
fn merging(prefix: &str) -> KeyValue {
    (format!("{prefix}merge_updates"), Value::Bool(true))
}

/// A program file's optimizers can have their state made narrower or moved, or their updates merged.
fn state_changes(graph: &Graph) -> Vec<Vec<KeyValue>> {
    let mut options = vec![("state_type", "f16"), ("state_location", "remote")];
    options.extend((graph.replicas > 1).then_some(("state_location", "sharded")));
    let for_all =
        |(key, value)| graph.optimizers().map(|(name, _)| word(&format!("{name}.{key}"), value)).collect();
    let unmerged = graph.optimizers().filter(|(_, optimizer)| optimizer.could_merge_updates());
    let merged = Vec::from_iter(unmerged.map(|(name, _)| merging(&format!("{name}."))));
    options.into_iter().map(for_all).chain((!merged.is_empty()).then_some(merged)).collect()
}

/// A checkpoint's type and replicas can change too. Each change comes before those that include it.
fn checkpoint_changes(job: &Job, graph: &Graph) -> Vec<Vec<KeyValue>> {
    const REPLICAS: [u32; 6] = [2, 4, 8, 16, 32, 64];
    let sharded = |replicas: u32| {
        let more =
            (replicas > graph.replicas).then(|| ("replicas".to_owned(), Value::Integer(replicas.into())));
        more.into_iter().chain([word("state_location", "sharded")]).collect()
    };
    let mut locations: Vec<Vec<_>> = vec![vec![word("state_location", "remote")]];
    locations.extend((graph.replicas > 1).then(|| sharded(graph.replicas)));
    locations.extend(REPLICAS.into_iter().filter(|&replicas| replicas > graph.replicas).map(sharded));

    let mut changes = vec![vec![merging("")], vec![word("type", "f16"), word("state_type", "f16")]];
    changes.extend(locations.clone());
    changes.extend(locations.into_iter().map(|location| [vec![word("type", "f16")], location].concat()));
    let weights = job.checkpoint().into_iter().flat_map(|checkpoint| checkpoint.names());
    let is_half = weights.filter_map(|name| graph.tensor(name).ok()).all(|weight| weight.ty == F16);
    let is_news = |(key, value): &KeyValue| job.get(key) != Some(value) && !(key == "type" && is_half);
    changes.iter_mut().for_each(|change| change.retain(is_news));
    changes.retain(|change| !change.is_empty());
    changes
}

fn why_nothing_fits(weights: u64, graph: &Graph) -> Option<String> {
    let least = weights.saturating_mul(2 * F16.size() as u64);
    let room = graph.target.tile_bytes().saturating_mul(graph.target.tiles().into());
    (least > room).then(|| {
        format!(
            "nothing makes it fit: even in f16 the weights and gradients take {}, and the chip has {}; \
             leave some out with `--exclude`, or pass `--allow-oversize` to time it as if it did",
            bytes(least),
            bytes(room)
        )
    })
}
