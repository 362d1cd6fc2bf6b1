//! Shows where a step's cycles come from.

use std::collections::BTreeSet;

use backend::compile::StepFacts;
use backend::error::{Error, Result};
use backend::geometry::REMOTE;
use backend::price::Cause;
use backend::program::{Action, LoweredProgram};
use isa::{Parameter, Target};
use traces::profile::{Barrier, Phase, Profile};
use traces::text::{bytes, counted, grouped, printable, share};
use traces::timeline::Timing;
use vertices::cost::{self, amp_shape};

use super::timed_step::TimedStep;

/// Of a scope with more phases than this, only the costliest are shown.
const MOST_SHOWN: usize = 8;
const MOST_LISTED: usize = 4;

/// Explains the steps that `name` stands for: a step, a scope, or a part of their names.
pub(crate) fn explain(
    program: &LoweredProgram,
    profile: &Profile,
    facts: &[StepFacts],
    timing: &Timing,
    name: &str,
) -> Result<String> {
    let all: Vec<TimedStep> = TimedStep::all(program, &profile.steps, facts, timing).collect();
    let chosen = select(&all, name.trim_matches('/'))?;
    let critical: u64 = chosen.iter().map(|stage| stage.timing.critical_cycles).sum();
    let mut text = format!(
        "{} on {}: {} of the run's {} ({})\n",
        printable(name),
        printable(program.target.name()),
        grouped(critical),
        counted(timing.total, "cycle"),
        share(critical, timing.total),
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
        text += &describe(program, stage, &all);
    }
    if hidden > 0 {
        text += &format!(
            "\nThese are the costliest of {} phases. Name one step to see all of it.\n",
            grouped((hidden + MOST_SHOWN) as u64)
        );
    }
    Ok(text)
}

fn select<'s, 'r>(all: &'s [TimedStep<'r>], name: &str) -> Result<Vec<&'s TimedStep<'r>>> {
    let wanted = format!("/{name}/");
    let matching = |test: fn(&str, &str) -> bool| -> Option<Vec<_>> {
        let found: Vec<_> =
            all.iter().filter(|stage| test(&format!("/{}/", stage.step.name), &wanted)).collect();
        (!found.is_empty()).then_some(found)
    };
    matching(|path, wanted| path.starts_with(wanted))
        .or_else(|| matching(|path, wanted| path.contains(wanted)))
        // A model's modules are written with dots.
        .or_else(|| matching(|path, wanted| path.replace('/', ".").contains(&wanted.replace('/', "."))))
        .ok_or_else(|| {
            let paths = all.iter().map(|stage| &*stage.step.name);
            let labels = paths.clone().flat_map(|path| path.split('/')).filter(|_| !name.contains('/'));
            let labels: BTreeSet<&str> = labels.collect();
            let is_near_a_label = isa::closest(name, labels.iter().copied()).is_some();
            Error::unknown("step", name, if is_near_a_label { labels } else { paths.collect() })
        })
}

/// The stages of one name and phase, as the summary has them, shown by the costliest.
#[derive(Clone, Copy)]
struct Merged<'s, 'r> {
    stage: &'s TimedStep<'r>,
    count: u64,
    critical: u64,
    varies: bool,
}

fn merge<'s, 'r>(stages: &[&'s TimedStep<'r>]) -> Vec<Merged<'s, 'r>> {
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

fn describe(program: &LoweredProgram, stage: &TimedStep, all: &[TimedStep]) -> String {
    let (target, load) = (&**program.target, stage.timing.load);
    match stage.cause {
        Cause::Plain | Cause::Links { .. } | Cause::SharedGateway { .. } => fixed(program, stage),
        Cause::Exchange { .. } => {
            exchange(program, stage) + &line("Why", why_exchanged(&stage.source.action))
        }
        Cause::Vertices { tile, work } => {
            let mean = (load.tile_cycles / u128::from(load.active_tiles.max(1))) as u64;
            let (cycles, tiles) =
                (counted(load.slowest_cycles, "cycle"), counted(load.active_tiles.into(), "tile"));
            let mut text = line("Tensors", &stage.step.tensors);
            text += &matmul(target, stage, all).unwrap_or_default();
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
fn matmul(target: &Target, stage: &TimedStep, all: &[TimedStep]) -> Option<String> {
    let Action::Amp(amp) = &stage.source.action else { return None };
    let (input, partials) = (amp.vertex.input, amp.vertex.partials);
    let peak = 2.0 * (amp_shape(target, input, partials)?.macs_per_cycle * u64::from(target.tiles())) as f64;
    let inside = format!("{}/", stage.step.name);
    let parts = || {
        all.iter().filter(|other| other.step.name == stage.step.name || other.step.name.starts_with(&inside))
    };
    let multiplies =
        || parts().filter(|part| part.step.phase == Phase::Compute && part.step.name == stage.step.name);
    let flops: f64 = multiplies().map(|part| part.step.flops as f64).sum();
    let cycles = |part: &TimedStep| part.timing.load.slowest_cycles as f64;
    let (all_cycles, multiplying) = (parts().map(cycles).sum::<f64>(), multiplies().map(cycles).sum::<f64>());
    let (whole, alone) = (flops / all_cycles, flops / multiplying);
    let tera = |per_cycle: f64| per_cycle * target.clock_hz() as f64 / 1e12;
    let rates = format!(
        "{:.1}% of the peak of {:.1} TFLOP/s for these types, or {:.1} TFLOP/s; {:.1}% in the multiply alone",
        100.0 * whole / peak,
        tera(peak),
        tera(whole),
        100.0 * alone / peak,
    );
    let spent = |phase: Phase| parts().filter(|part| part.step.phase == phase).map(cycles).sum::<f64>();
    let shares = [
        (multiplying, "the multiply"),
        (spent(Phase::Compute) - multiplying, "other vertices"),
        (spent(Phase::Exchange), "exchanges"),
        (spent(Phase::Sync), "syncs"),
    ];
    let shares = shares.map(|(cycles, what)| format!("{:.1}% in {what}", 100.0 * cycles / all_cycles));
    let plan =
        amp.plan.lines().enumerate().map(|(index, part)| line(if index == 0 { "Plan" } else { "" }, part));
    Some(plan.collect::<String>() + &line("Reaches", &rates) + &line("Spends", &shares.join(", ")))
}

fn exchange(program: &LoweredProgram, stage: &TimedStep) -> String {
    let Cause::Exchange { sender, receiver, latency, paired, shared, messages, .. } = stage.cause else {
        return String::new();
    };
    let (step, load) = (stage.step, stage.timing.load);
    let end =
        |&(tile, words): &(u32, u64)| format!("tile {tile} is the busiest, with {}", counted(words, "word"));
    let moved = stage
        .received()
        .into_iter()
        .take(MOST_LISTED)
        .map(|(var, count)| format!("{} of {}", bytes(count), stage.facts.names.name_of(program, var)));
    let transfers = step
        .transfers
        .iter()
        .take(MOST_LISTED)
        .map(|each| format!("{} from {} to {}", bytes(each.bytes), each.from, each.to));
    let payload = load.slowest_cycles.saturating_sub(*latency);
    let rate = program.target.exchange_word_bytes() << u8::from(*paired);
    let lanes = if *paired { ", on the lanes of a pair" } else { "" };
    let (own_lane, shared) = (receiver.1 - shared / 2, *shared);
    let payload_text = match shared > 0 && own_lane >= sender.1 {
        true => format!("{} words + {shared} on the lanes of a pair / 2", receiver.1 - shared),
        false => format!("{payload} at {rate} bytes a cycle{lanes}"),
    };
    let bound = match sender.1.cmp(&own_lane) {
        _ if *latency >= payload => "the latency".to_owned(),
        std::cmp::Ordering::Greater => format!("what tile {} sends", sender.0),
        _ => format!("what tile {} receives", receiver.0),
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

/// The rule of PopLibs that makes a step exchange, where that is not plain from the op.
fn why_exchanged(action: &Action) -> &'static str {
    match action {
        Action::Map(_) => {
            "as in PopLibs, a map runs where its result lies, and these operands are mapped otherwise"
        }
        Action::Pooling(_) => "each tile fetches the block that its windows cover, with its halo",
        Action::Indexed(_) => "the messages are fixed when compiling, so they must serve for any indices",
        Action::Reduce(stages) if stages.iter().all(|stage| stage.moves_only) => {
            "each output's inputs lie on one tile, so PopLibs takes one stage and only moves its results"
        }
        Action::Reduce(_) => {
            "some outputs have inputs on several tiles, so PopLibs takes a stage to combine them"
        }
        _ => "",
    }
}

/// A phase that holds up the whole chip for a time that a few parameters set.
fn fixed(program: &LoweredProgram, stage: &TimedStep) -> String {
    use Parameter::*;
    let (step, moved) = (stage.step, bytes(stage.step.bytes));
    let (what, parameters): (String, &[Parameter]) = match (step.phase, &stage.source.action) {
        (Phase::Sync, _) if step.barrier == Barrier::Replicas => {
            ("after the last replica arrives".into(), &[LinkSyncCycles])
        }
        (Phase::Sync, Action::LinkCopy(_)) => ("after the last IPU arrives".into(), &[LinkSyncCycles]),
        (Phase::Sync, _) => ("after the last tile arrives".into(), &[SyncCycles]),
        (Phase::Link, _) if let Cause::Links { load, tile_bytes } = stage.cause => {
            let links = counted(program.target.value(load.links), "link");
            let what = format!(
                "to copy {moved} between IPUs, over at most {}; the busiest neighbours pass {} on {links}, and the busiest tile {}",
                counted(load.hops.into(), "hop"),
                bytes(load.bytes),
                bytes(*tile_bytes),
            );
            (what, &[LinkLatencyNs, LinkHopNs, LinkBytesPerSecond, load.links])
        }
        (Phase::Host, _) if let Cause::SharedGateway { all_bytes } = stage.cause => {
            let all = bytes(*all_bytes);
            let what =
                format!("to copy {moved} on or off the chip, while the machine's IPUs move {all} in all");
            (what, &[HostLinkBytesPerSecond, IpusPerMachine])
        }
        (Phase::Link, _) => {
            let what = format!(
                "for each of {} to pass {moved} round the ring",
                counted(program.replicas.into(), "replica")
            );
            const IN_A_RACK: usize = 5;
            let all = &[
                LinkLatencyNs,
                LinkHopNs,
                LinkBytesPerSecond,
                RungLinks,
                RailLinks,
                GatewayLatencyNs,
                GatewayBytesPerSecond,
            ];
            let spans_racks = program.replicas > program.target.replicas_per_rack(program.ipus);
            (what, if spans_racks { all } else { &all[..IN_A_RACK] })
        }
        (Phase::Host, action) => {
            let mut remote = false;
            action.for_each_operand(|tensor, _| {
                remote |= program.layouts[tensor.var].off_chip() == Some(REMOTE);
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
        let isa::Setting { value, evidence, source } = program.target.setting(parameter);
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
