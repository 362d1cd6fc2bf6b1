//! What would make a model fit. Each change is compiled and timed before it is suggested.

use isa::ElementType::F32;
use traces::summary::rate;

use super::job::Job;
use super::settings::{KeyValue, flags, number, word};
use crate::graph::{Graph, ModelRecord};
use crate::run::RunOptions;
use crate::syntax::Value;

/// The flags of each change that fits, with the rate that it gives, and its cycles. The fastest comes first.
pub(super) fn changes_that_fit(
    job: &Job,
    graph: &Graph,
    model: &ModelRecord,
    options: &RunOptions,
) -> Vec<(String, Option<u64>)> {
    let mut fitting = search(job, graph, model, options);
    fitting.sort_by(|a, b| b.samples_per_second.total_cmp(&a.samples_per_second));
    let described = |Fitting { flags, samples_per_second, cycles }| {
        (format!("`{flags}`, at {} samples a second", rate(samples_per_second)), Some(cycles))
    };
    fitting.into_iter().map(described).collect()
}

struct Fitting {
    flags: String,
    samples_per_second: f64,
    cycles: u64,
}

fn search(job: &Job, graph: &Graph, model: &ModelRecord, options: &RunOptions) -> Vec<Fitting> {
    let Ok(job) = job.timed_as(model) else { return Vec::new() };
    let options = RunOptions { threads: options.threads, ..RunOptions::default() }.timing_only(true);
    let suggestion = |change: &Vec<KeyValue>| {
        let run = job.with(change).and_then(|job| job.program()?.run(&options)).ok()?;
        let samples_per_second = run.summary().model?.samples_per_second;
        Some(Fitting { flags: flags(change), samples_per_second, cycles: run.total_cycles() })
    };

    let (changes, batches) = (single_changes(graph, model), smaller_batches(model));
    let alone = changes.iter().chain(batches.first()).filter_map(suggestion);
    let more_ipus =
        (1..=4).map(|doublings| graph.ipus << doublings).filter(|&ipus| ipus <= 16 && !model.has_own_stages);
    let more_ipus = Vec::from_iter(more_ipus.map(|ipus| vec![number("model.ipus", ipus.into())]));
    let found = Vec::from_iter(alone.chain(more_ipus.first().and_then(suggestion)));
    if !found.is_empty() {
        return found;
    }
    let several = (2..=changes.len()).map(|count| changes[..count].concat());
    let all = batches.iter().map(|batch| [changes.concat(), batch.clone()].concat());
    let mut combined = Vec::from_iter(several.chain(all));
    let everything = combined.last().cloned().unwrap_or_else(|| changes.concat());
    // Each goes further than the one before it, so the first that fits is found by halving.
    let mut best = combined.pop().as_ref().and_then(suggestion);
    while best.is_some() && !combined.is_empty() {
        let middle = combined.len() / 2;
        match suggestion(&combined[middle]) {
            Some(milder) => (best, combined) = (Some(milder), combined[..middle].to_vec()),
            None => drop(combined.drain(..=middle)),
        }
    }
    // One IPU may be too small whatever is changed. More then keep the batch if they can.
    let split = |base: &[KeyValue]| more_ipus.iter().find_map(|ipus| suggestion(&[base, ipus].concat()));
    Vec::from_iter(best.or_else(|| split(&changes.concat())).or_else(|| split(&everything)))
}

/// Those that cost least come first.
fn single_changes(graph: &Graph, model: &ModelRecord) -> Vec<Vec<KeyValue>> {
    const LESS_MEMORY: f64 = 0.15;
    let weights = graph.variables.iter().filter(|variable| variable.kind == Some("weights"));
    let (wide, narrow) = weights.fold((0, 0), |(wide, narrow), weight| match weight.ty {
        F32 => (wide + weight.len, narrow),
        _ => (wide, narrow + weight.len),
    });
    let location = if graph.replicas > 1 { "remote_sharded" } else { "remote" };
    let has_state =
        graph.variables.iter().any(|variable| variable.kind == Some("optimizer_state") && variable.len > 1);
    let changes = [
        (wide > narrow, word("model.type", "f16")),
        (model.profile.trains && !model.recomputes, ("model.recompute".to_owned(), Value::Bool(true))),
        (
            model.available_memory > LESS_MEMORY,
            ("model.available_memory".to_owned(), Value::Float(LESS_MEMORY)),
        ),
        (has_state, word("opt.state_location", location)),
    ];
    changes.into_iter().filter(|change| change.0).map(|change| vec![change.1]).collect()
}

/// The batch halved again and again, with as many more micro-batches.
fn smaller_batches(model: &ModelRecord) -> Vec<Vec<KeyValue>> {
    let Some(&batch) = model.dimensions.get(&model.batch_dim) else { return Vec::new() };
    let smaller = (1..=batch.ilog2()).map(|halvings| batch as u64 >> halvings);
    let change = |smaller: u64| {
        let micro_batches = (u64::from(model.micro_batches) * batch as u64).div_ceil(smaller);
        vec![
            number(&format!("dim.{}", model.batch_dim), smaller),
            number("model.micro_batches", micro_batches),
        ]
    };
    smaller.map(change).collect()
}
