//! The figures that the page draws, as JSON.
//!
//! A large model has tens of thousands of steps. So a step is a list, and its name is a place in `names`.

use std::collections::BTreeMap;

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde_json::{Value, json};

use super::pipeline::longest_pipeline;
use crate::profile::{Advice, Profile, ProfileStep, TRAFFIC_GROUPS, TilePeak, Transfer};
use crate::summary::steps::summarize;
use crate::summary::{Summary, rate};
use crate::text::{duration, frequency, grouped};
use crate::timeline::{StepLoad, StepTiming, Timing, add_times};

const SHOWN_TRANSFERS: usize = 10;

type Names<'a> = IndexSet<&'a str, FxBuildHasher>;

pub(super) fn data(profile: &Profile, timing: Option<&Timing>, advice: &[Advice]) -> Value {
    let once = |step: &ProfileStep| {
        let load = StepLoad::new(&step.spans);
        StepTiming { count: 1, load, lane_cycles: load.slowest_cycles, ..StepTiming::default() }
    };
    let timed =
        timing.map_or_else(|| profile.steps.iter().map(once).collect(), |timing| timing.steps.clone());
    let names: Names = profile.steps.iter().map(|step| &*step.name).collect();
    let (chip, memory) = (&profile.chip, &profile.memory);
    json!({
        "subject": profile.subject,
        "chip": {
            "name": chip.name,
            "tiles": chip.tiles,
            "tile_bytes": chip.tile_bytes,
            "clock": frequency(chip.clock_hz),
            "positions": chip.positions,
        },
        "replicas": profile.replicas,
        "params": profile.params,
        "timing_model": profile.timing_model,
        "model": profile.model.as_ref().map(|model| json!({
            "trains": model.trains,
            "modules": model.modules,
            "trust": model.trust,
        })),
        "run": timing.map(|timing| run(profile, timing)),
        "names": Vec::from_iter(&names),
        "steps": steps(profile, &timed, &names),
        "ipus": Vec::from_iter((0..profile.ipus.len()).map(|number| ipu(profile, timing, number, &names))),
        "fullest_ipu": memory.ipu,
        "suggestions": memory.suggestions,
        "suggestion_cycles": memory.suggestion_cycles,
        "remedy": memory.remedy,
        "traffic": traffic(profile, &timed),
        "warnings": profile.warnings,
        "advice": advice,
    })
}

fn run(profile: &Profile, timing: &Timing) -> Value {
    let summary = Summary::new(profile, timing, &[]);
    let model = summary.model.as_ref().map(|model| {
        json!({
            "rate": rate(model.samples_per_second),
            "latency": duration(model.latency_seconds),
            "peak_share": model.peak_share,
            "flops": model.flops,
            "weights": model.weights,
            "stage_flags": model.stage_flags,
        })
    });
    json!({
        "cycles": summary.cycles,
        "exact_total": grouped(timing.total),
        "duration": duration(summary.seconds),
        "evidence": summary.evidence,
        "exchanged_bytes": summary.exchanged_bytes,
        // A model's page has a tree of modules in their place.
        "scopes": if model.is_some() { &[] } else { &summary.scopes[..] },
        "model": model,
        "pipeline": longest_pipeline(profile),
    })
}

/// The order of a step's figures is the one in which `data.js` reads them.
fn steps(profile: &Profile, timed: &[StepTiming], names: &Names) -> Vec<Value> {
    let mut lane_cycles = FxHashMap::<_, u64>::default();
    for (step, timed) in profile.steps.iter().zip(timed) {
        add_times(lane_cycles.entry((&*step.name, step.phase)).or_default(), timed.lane_cycles, 1);
    }
    let rows = summarize(profile, timed);
    Vec::from_iter(rows.iter().map(|step| {
        json!([
            names.get_index_of(step.name.as_str()),
            step.kind,
            step.count,
            step.critical_cycles,
            lane_cycles[&(step.name.as_str(), step.kind)],
            step.cycles,
            step.mean_cycles,
            step.active_tiles,
            step.bytes,
        ])
    }))
}

fn ipu(profile: &Profile, timing: Option<&Timing>, number: usize, names: &Names) -> Value {
    let (own, timed) = (&profile.ipus[number], timing.map(|timing| &timing.ipus[number]));
    let memory = &own.memory;
    let steps = profile.steps.iter().filter(|step| step.lane.ipu() == Some(memory.ipu));
    let mut live = Vec::from_iter(steps.map(|step| (names.get_index_of(&*step.name), step.live_bytes)));
    live.dedup();
    let fullest = TilePeak {
        tile: memory.fullest_tile,
        step: memory.peak_step.clone(),
        by_kind: memory.by_kind.clone(),
        by_tensor: memory.by_tensor.clone(),
    };
    json!({
        "number": number,
        "stages": own.stages,
        "max_tile_bytes": memory.max_tile_bytes(),
        "per_tile_bytes": memory.per_tile_bytes,
        "fullest": fullest,
        "overfull": memory.overfull,
        "live": live,
        "busy_cycles": timed.map(|timed| timed.busy_cycles),
        "computing": timed.map(|timed| &timed.computing),
    })
}

fn traffic(profile: &Profile, timing: &[StepTiming]) -> Value {
    let mut cells = BTreeMap::new();
    let mut largest = Vec::new();
    for (step, timed) in profile.steps.iter().zip(timing).filter(|(_, timed)| timed.count > 0) {
        for &Transfer { from, to, bytes } in step.traffic.iter() {
            add_times(cells.entry((from, to)).or_default(), bytes, timed.count);
        }
        largest.extend(step.transfers.first().map(|transfer| (&*step.name, transfer)));
    }
    largest.sort_by_key(|(_, transfer)| std::cmp::Reverse(transfer.bytes));
    let largest = largest.iter().take(SHOWN_TRANSFERS);
    json!({
        "group_tiles": profile.chip.tiles.div_ceil(TRAFFIC_GROUPS),
        "cells": Vec::from_iter(cells.into_iter().map(|((from, to), bytes)| (from, to, bytes))),
        "largest": Vec::from_iter(largest.map(|(name, Transfer { from, to, bytes })| {
            json!({"name": name, "from": from, "to": to, "bytes": bytes})
        })),
    })
}
