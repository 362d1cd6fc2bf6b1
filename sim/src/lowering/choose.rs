//! Chooses the stages for `--ipus`: the best balanced that fit. Each choice is compiled to see whether it does.

use std::num::NonZeroUsize;

use backend::compile::{Executable, compile};
use backend::error::{Error, Result};
use backend::pool::Pool;
use isa::Parameter;

use super::balance::{Balance, Split};
use super::cuts::cuts_of;
use super::loads::Load;
use super::placement::{place_stages, ties};
use super::prepare::Prepared;
use super::settings::{Io, ModelSettings};
use super::stage::{Stage, WHOLE_MODEL};
use super::state::Lowering;
use crate::graph::Graph;

/// Each costs a compilation, though most of its prices are known from the one before.
const MOST_TRIES: usize = 4;

/// The values of the `--stage` flags, and whether they give up some speed in order to fit.
pub(super) fn choose_stages(
    graph: &Graph,
    forward: &Prepared,
    settings: &ModelSettings,
) -> Result<(Vec<String>, bool)> {
    let _span = tracing::info_span!("choose_stages").entered();
    let (cuts, chip) = (cuts_of(forward, settings), &graph.whole_chip);
    let crossings = if settings.training.is_some() { 2.0 } else { 1.0 };
    let mut balance = Balance {
        cuts: &cuts,
        sums: vec![Load::default(); forward.model.nodes.len() + 1],
        ties: ties(forward, settings).into_values().collect(),
        ipus: settings.ipus as usize,
        link_cycles: crossings * chip.clock_hz() as f64 / chip.value(Parameter::LinkBytesPerSecond) as f64,
    };
    let too_many = || {
        Error::invalid(format!("it cannot be split over {} IPUs", settings.ipus)).with_help(
            "it has too few modules, or they share weights; give fewer `--ipus`, and use `--replicas` for the rest",
        )
    };
    balance.best(&|_, _| Some(0.0)).ok_or_else(too_many)?;

    let alone = ModelSettings { ipus: 1, io: Io::None, ..settings.clone() };
    let loads = trial(graph, forward, &alone, &[WHOLE_MODEL], |lowering, graph, compiled| {
        lowering.loads(graph, compiled, forward, settings.micro_batches)
    })?;
    for (position, load) in loads.into_iter().enumerate() {
        balance.sums[position + 1] = balance.sums[position].plus(load, 1.0);
    }
    let flags_of = |split: &Split| {
        let starts = split.starts.iter().map(|&cut| cuts[cut].glob.clone());
        Vec::from_iter(starts.chain(split.tail.map(|cut| format!("{}@0", cuts[cut].glob))))
    };

    let fastest = balance.best(&|cycles, _| Some(cycles)).ok_or_else(too_many)?;
    let lightest = balance.best(&|_, bytes| Some(bytes)).ok_or_else(too_many)?;
    let (tiles, room) = (f64::from(graph.target.tiles()), chip.tile_bytes() as f64);
    let mut split = fastest.clone();
    for tries in (1..=MOST_TRIES).take_while(|_| lightest.bytes.iter().all(|&bytes| bytes <= room * tiles)) {
        let stages = place_stages(forward, settings, &flags_of(&split))?;
        let needed = trial(graph, forward, settings, &stages, |_, _, compiled| {
            Vec::from_iter(compiled.profile.ipus.iter().map(|ipu| ipu.memory.max_tile_bytes() as f64))
        })?;
        // An IPU that is too full says how much less it may be expected to hold.
        let over = needed.iter().zip(&split.bytes).filter(|(needed, _)| **needed > room);
        let Some(limit) = over.map(|(needed, expected)| expected - (needed - room) * tiles).reduce(f64::min)
        else {
            return Ok((flags_of(&split), split != fastest));
        };
        if split == lightest {
            break;
        }
        let within = balance.best(&|cycles, bytes| (bytes <= limit).then_some(cycles));
        split = within.filter(|_| tries + 1 < MOST_TRIES).unwrap_or_else(|| lightest.clone());
    }
    Ok((flags_of(&fastest), false))
}

/// Lowers and compiles the model in a graph of its own, and gives what `read` makes of that.
fn trial<T>(
    like: &Graph,
    forward: &Prepared,
    settings: &ModelSettings,
    stages: &[Stage],
    read: impl FnOnce(&Lowering, &Graph, &Executable) -> T,
) -> Result<T> {
    let mut graph = like.blank();
    let prepared = forward.completed(&mut graph, settings, stages)?;
    let lowering = Lowering::of_program(&mut graph, &prepared, settings, stages)?;
    // A build does not know how many threads the run may use.
    let (program, pool) = (graph.lowered(), Pool::new(Some(NonZeroUsize::MIN)));
    Ok(read(&lowering, &graph, &compile(&program, &graph.cache, &pool)?))
}
