//! Shows where a step's cycles come from.

use std::collections::BTreeSet;

use isa::{BlockWords, Parameter, Target};
use traces::profile::{Barrier, Phase};
use traces::text::{bytes, counted, grouped, printable, share};
use vertices::cost::{self, Work, amp_shape};

use super::Stage;
use crate::compile::Detail;
use crate::graph::Action;
use crate::{Error, Graph, Result, Run};

/// Of a scope with more phases than this, only the costliest are shown.
const MOST_SHOWN: usize = 8;
const MOST_LISTED: usize = 4;

/// Explains the steps that `name` stands for: a step, a scope, or a part of their names.
pub(crate) fn explain(graph: &Graph, run: &Run, name: &str) -> Result<String> {
    let all: Vec<Stage> = Stage::all(graph, &run.profile.steps, &run.facts, &run.timing).collect();
    let chosen = select(&all, name.trim_matches('/'))?;
    let critical: u64 = chosen.iter().map(|stage| stage.timing.critical_cycles).sum();
    let mut text = format!(
        "{} on {}: {} of the run's {} ({})\n",
        printable(name),
        printable(graph.target.name()),
        grouped(critical),
        counted(run.timing.total, "cycle"),
        share(critical, run.timing.total),
    );

    let mut phases = merge(&chosen);
    let hidden = phases.len().saturating_sub(MOST_SHOWN);
    if hidden > 0 {
        let mut order: Vec<usize> = (0..phases.len()).collect();
        order.sort_by_key(|&index| std::cmp::Reverse(phases[index].critical));
        order[..MOST_SHOWN].sort_unstable();
        phases = order[..MOST_SHOWN].iter().map(|&index| phases[index]).collect();
    }
    for Merged { stage, count, critical, varies } in phases {
        text += &format!(
            "\n== {} ({}): {}, {} on the critical tile\n",
            printable(&stage.step.name),
            stage.step.phase.name(),
            counted(count, "execution"),
            counted(critical, "cycle"),
        );
        text += &line("Shown", if varies { "the longest of its executions, which differ" } else { "" });
        text += &describe(graph, stage, &all);
    }
    if hidden > 0 {
        text += &format!(
            "\nThese are the costliest of {} phases. Name one step to see all of it.\n",
            grouped((hidden + MOST_SHOWN) as u64)
        );
    }
    Ok(text)
}

fn select<'s, 'r>(all: &'s [Stage<'r>], name: &str) -> Result<Vec<&'s Stage<'r>>> {
    let wanted = format!("/{name}/");
    let matching = |test: fn(&str, &str) -> bool| -> Option<Vec<_>> {
        let found: Vec<_> =
            all.iter().filter(|stage| test(&format!("/{}/", stage.step.name), &wanted)).collect();
        (!found.is_empty()).then_some(found)
    };
    matching(|path, wanted| path.starts_with(wanted))
        .or_else(|| matching(|path, wanted| path.contains(wanted)))
        .ok_or_else(|| {
            let paths = all.iter().map(|stage| &*stage.step.name);
            let labels = paths.clone().flat_map(|path| path.split('/')).filter(|_| !name.contains('/'));
            let near = Error::unknown("step", name, labels.collect::<BTreeSet<_>>());
            match near.help() {
                Some(help) if help.starts_with("did you mean") => near,
                _ => Error::unknown("step", name, paths.collect::<BTreeSet<_>>()),
            }
        })
}

/// The stages of one name and phase, as the summary has them, shown by the costliest.
#[derive(Clone, Copy)]
struct Merged<'s, 'r> {
    stage: &'s Stage<'r>,
    count: u64,
    critical: u64,
    varies: bool,
}

fn merge<'s, 'r>(stages: &[&'s Stage<'r>]) -> Vec<Merged<'s, 'r>> {
    let mut merged: Vec<Merged> = Vec::new();
    let mut places = rustc_hash::FxHashMap::default();
    for &stage in stages {
        let place = *places.entry((&stage.step.name, stage.step.phase)).or_insert_with(|| {
            merged.push(Merged { stage, count: 0, critical: 0, varies: false });
            merged.len() - 1
        });
        let entry = &mut merged[place];
        entry.count = entry.count.saturating_add(stage.timing.count);
        entry.critical += stage.timing.critical_cycles;
        entry.varies |= stage.timing.load != entry.stage.timing.load;
        if stage.timing.load.slowest_cycles > entry.stage.timing.load.slowest_cycles {
            entry.stage = stage;
        }
    }
    merged
}

fn describe(graph: &Graph, stage: &Stage, all: &[Stage]) -> String {
    let (target, load) = (&*graph.target, stage.timing.load);
    match stage.detail {
        Detail::Plain => fixed(graph, stage),
        Detail::Exchange { .. } => exchange(graph, stage),
        Detail::Vertices { tile, work } => {
            let mean = (load.tile_cycles / u128::from(load.active_tiles.max(1))) as u64;
            let (cycles, tiles) =
                (counted(load.slowest_cycles, "cycle"), counted(load.active_tiles.into(), "tile"));
            let mut text = line("Tensors", &stage.step.tensors);
            text += &matmul(target, stage, &work[0].0, all).unwrap_or_default();
            text += &line(
                "Slowest",
                &format!("tile {tile}, with {cycles}; the mean of {tiles} is {}", grouped(mean)),
            );
            let schedules: Vec<String> =
                work.iter().map(|(work, regions)| cost::explain(target, work, regions)).collect();
            text + &schedules.join("\n")
        }
    }
}

/// The plan, and the share of the peak that the multiply and the whole op reach.
fn matmul(target: &Target, stage: &Stage, work: &Work, all: &[Stage]) -> Option<String> {
    let (Action::Amp(amp), &Work::Amp { input, partials, .. }) = (&stage.source.action, work) else {
        return None;
    };
    let peak = 2.0 * (amp_shape(target, input, partials)?.macs_per_cycle * u64::from(target.tiles())) as f64;
    let inside = format!("{}/", stage.step.name);
    let parts = || {
        all.iter().filter(|other| other.step.name == stage.step.name || other.step.name.starts_with(&inside))
    };
    let multiplies =
        || parts().filter(|part| part.step.phase == Phase::Compute && part.step.name == stage.step.name);
    let flops: f64 = multiplies().map(|part| part.step.flops as f64).sum();
    let cycles = |part: &Stage| part.timing.load.slowest_cycles as f64;
    let (whole, alone) =
        (flops / parts().map(cycles).sum::<f64>(), flops / multiplies().map(cycles).sum::<f64>());
    let tera = |per_cycle: f64| per_cycle * target.clock_hz() as f64 / 1e12;
    let rates = format!(
        "{:.1}% of the peak of {:.1} TFLOP/s for these types, or {:.1} TFLOP/s; {:.1}% in the multiply alone",
        100.0 * whole / peak,
        tera(peak),
        tera(whole),
        100.0 * alone / peak,
    );
    let plan =
        amp.plan.lines().enumerate().map(|(index, part)| line(if index == 0 { "Plan" } else { "" }, part));
    Some(plan.collect::<String>() + &line("Reaches", &rates))
}

fn exchange(graph: &Graph, stage: &Stage) -> String {
    let Detail::Exchange { sender, receiver, latency, paired, in_turn, messages, variables } = stage.detail
    else {
        return String::new();
    };
    let (step, load) = (stage.step, stage.timing.load);
    let end =
        |&(tile, words): &(u32, u64)| format!("tile {tile} is the busiest, with {}", counted(words, "word"));
    let moved = variables
        .iter()
        .take(MOST_LISTED)
        .map(|&(var, count)| format!("{} of {}", bytes(count), graph.variables[var].name));
    let transfers = step
        .transfers
        .iter()
        .take(MOST_LISTED)
        .map(|each| format!("{} from {} to {}", bytes(each.bytes), each.from, each.to));
    let payload = load.slowest_cycles.saturating_sub(*latency);
    let rate = graph.target.exchange_word_bytes() << u8::from(*paired);
    let lanes = if *paired { ", on the lanes of a pair" } else { "" };
    let (payload_text, bound) = match *in_turn {
        Some((tile, BlockWords { sent, received, shared })) => (
            format!(
                "{sent} words sent + {} received + {shared} received on the lanes of a pair / 2",
                received - shared
            ),
            format!("what tile {tile} sends and then receives"),
        ),
        None => (
            format!("{payload} at {rate} bytes a cycle{lanes}"),
            match sender.1.cmp(&receiver.1) {
                _ if *latency >= payload => "the latency".to_owned(),
                std::cmp::Ordering::Greater => format!("what tile {} sends", sender.0),
                _ => format!("what tile {} receives", receiver.0),
            },
        ),
    };
    let (messages, tiles) = (counted(*messages, "message"), counted(load.active_tiles.into(), "tile"));
    [
        line("Moves", &format!("{} in {messages} among {tiles}", bytes(step.bytes))),
        line("Tensors", &moved.collect::<Vec<_>>().join(", ")),
        line("Largest", &transfers.collect::<Vec<_>>().join(", ")),
        line("Sender", &end(sender)),
        line("Receiver", &end(receiver)),
        line("Cycles", &format!("{} = {latency} of latency + {payload_text}", load.slowest_cycles)),
        line("Bound by", &bound),
    ]
    .concat()
}

/// A phase that holds up the whole chip for a time that a few parameters set.
fn fixed(graph: &Graph, stage: &Stage) -> String {
    use Parameter::*;
    let (step, moved) = (stage.step, bytes(stage.step.bytes));
    let (what, parameters): (String, &[Parameter]) = match (step.phase, &stage.source.action) {
        (Phase::Sync, _) if step.barrier == Barrier::Replicas => {
            ("after the last replica arrives".into(), &[LinkSyncCycles])
        }
        (Phase::Sync, _) => ("after the last tile arrives".into(), &[SyncCycles]),
        (Phase::Link, _) => {
            let what = format!(
                "for each of {} to pass {moved} round the ring",
                counted(graph.replicas.into(), "replica")
            );
            (what, &[LinkLatencyNs, LinkBytesPerSecond])
        }
        (Phase::Host, action) => {
            let mut remote = false;
            action.for_each_operand(|tensor, _| {
                remote |= graph
                    .settled(tensor.var)
                    .is_some_and(|layout| layout.off_chip() == Some(crate::geometry::REMOTE));
            });
            let parameters: &[_] = if remote {
                &[RemoteLatencyNs, RemoteBytesPerSecond]
            } else {
                &[HostLatencyNs, HostBytesPerSecond]
            };
            (format!("to copy {moved} on or off the chip"), parameters)
        }
        (_, Action::LoopTrip) => ("to count a trip".into(), &[LoopTripCycles]),
        (_, Action::Call) => ("to call and return".into(), &[CallCycles]),
        _ => ("to branch on the predicate".into(), &[BranchCycles]),
    };
    let source = |&parameter: &Parameter| {
        let isa::Setting { value, evidence, source } = graph.target.setting(parameter);
        line("From", &format!("{} = {value} ({}: {source})", parameter.key(), evidence.name()))
    };
    line("Cycles", &format!("{} {what}", stage.timing.load.slowest_cycles))
        + &parameters.iter().map(source).collect::<String>()
}

/// A labelled line, or nothing if there is nothing to say.
fn line(label: &str, text: &str) -> String {
    let label = if label.is_empty() { String::new() } else { format!("{label}:") };
    if text.is_empty() { String::new() } else { format!("{label:<10} {}\n", printable(text)) }
}
