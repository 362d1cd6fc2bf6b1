//! Writes a run as one HTML page that needs no network.
//!
//! The page is fixed text. All that varies is one block of JSON, which its script shows as text, never as markup.

use std::collections::BTreeMap;
use std::io::{self, Write};

use serde_json::{Value, json};

use crate::profile::{Advice, Profile, ProfileStep, TRAFFIC_GROUPS, Transfer};
use crate::summary::steps::summarize;
use crate::summary::{MemorySummary, Summary};
use crate::text::{duration, frequency, grouped};
use crate::timeline::{StepLoad, StepTiming, Timing, add_times};

const SHOWN_TRANSFERS: usize = 10;

/// Writes the report. With no `timing`, as for a program that does not fit, each step counts once.
pub fn write(
    profile: &Profile,
    timing: Option<&Timing>,
    advice: &[Advice],
    mut out: impl Write,
) -> io::Result<()> {
    // With no `<`, nothing in the data can end its element or start a comment.
    let data = data(profile, timing, advice).to_string().replace('<', "\\u003c");
    write!(
        out,
        include_str!("page.html"),
        style = include_str!("page.css"),
        script = concat!(include_str!("widgets.js"), include_str!("page.js")),
        data = data
    )?;
    out.flush()
}

fn data(profile: &Profile, timing: Option<&Timing>, advice: &[Advice]) -> Value {
    let once = |step: &ProfileStep| StepTiming {
        count: 1,
        load: StepLoad::new(&step.spans),
        ..StepTiming::default()
    };
    let steps =
        timing.map_or_else(|| profile.steps.iter().map(once).collect(), |timing| timing.steps.clone());
    let run = timing.map(|timing| {
        let summary = Summary::new(profile, timing, &[]);
        json!({
            "cycles": summary.cycles,
            "exact_total": grouped(timing.total),
            "duration": duration(summary.seconds),
            "evidence": summary.evidence,
            "exchanged_bytes": summary.exchanged_bytes,
            "scopes": summary.scopes,
            "busy": timing.ipus[profile.memory.ipu as usize].computing,
            "ipus": summary.ipus,
        })
    });
    let on_fullest_ipu = profile.steps.iter().filter(|step| step.lane.ipu() == Some(profile.memory.ipu));
    let mut live: Vec<_> = on_fullest_ipu.map(|step| (&*step.name, step.live_bytes)).collect();
    live.dedup();
    let chip = &profile.chip;
    json!({
        "chip": {"name": chip.name, "tiles": chip.tiles, "clock": frequency(chip.clock_hz), "positions": chip.positions},
        "replicas": profile.replicas,
        "ipus": profile.ipus.len(),
        "params": profile.params,
        "timing_model": profile.timing_model,
        "run": run,
        "steps": summarize(profile, &steps),
        "memory": MemorySummary::new(profile),
        "live": live,
        "traffic": traffic(profile, &steps),
        "warnings": profile.warnings,
        "advice": advice,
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

#[cfg(test)]
mod tests {
    use crate::testing::{compute, profile};

    #[test]
    fn a_name_cannot_leave_the_data() {
        let mut page = Vec::new();
        super::write(&profile(&[compute("</script><!--", &[1])]), None, &[], &mut page).unwrap();
        let page = String::from_utf8(page).unwrap();
        assert_eq!((page.matches("</script>").count(), page.matches("<!--").count()), (2, 0));
        assert!(page.contains(r#""name":"\u003c/script>\u003c!--""#));
    }
}
