//! The engine computes values and finds the path through control flow. It knows nothing of cycles,
//! so it is free to reorder work, and to leave out what `--timing-only` does not need.

mod assemble;
mod bounds;
mod code;
mod collective;
mod endless;
mod floor;
mod indexed;
mod load;
mod machine;
mod memory;
mod needed;
mod pool;
mod queue;
mod strided;
mod surprises;
mod task;
mod tiles;

use code::Code;
use machine::Machine;
use pool::Pool;
use rustc_hash::FxHashSet;
use surprises::{Sightings, all_finite};
use traces::path::Path;
use traces::profile::Warning;
use vertices::kernel::{Simd, Surprise};

use crate::compile::Executable;
use crate::graph::VarId;
use crate::plan::Layouts;
use crate::{Array, Error, ErrorKind, Graph, Result, RunOptions};

pub(crate) struct Outcome {
    /// One if all replicas went the same way.
    pub paths: Vec<Path>,
    pub warnings: Vec<Warning>,
    pub outputs: Vec<(String, Array)>,
}

/// What every part of a run shares.
struct Context<'a> {
    graph: &'a Graph,
    layouts: &'a Layouts,
    options: &'a RunOptions,
    simd: Simd,
    pool: Pool,
    sightings: Sightings,
}

pub(crate) fn run(executable: &Executable, options: &RunOptions) -> Result<Outcome> {
    let mut outcome = simulate(executable, options, &FxHashSet::default())?;
    outcome.warnings.extend(first_not_finite(executable, options, &outcome.outputs)?);
    Ok(outcome)
}

/// Watching every write would slow every run. So a run whose outputs are not all finite is made again,
/// watching those, up to the first step that writes such a value.
fn first_not_finite(
    executable: &Executable,
    options: &RunOptions,
    outputs: &[(String, Array)],
) -> Result<Option<Warning>> {
    let spoilt = outputs.iter().filter(|(_, array)| !all_finite(array.element_type(), array.bytes()));
    let watched: FxHashSet<VarId> = spoilt.map(|(name, _)| executable.graph.names[name].tensor.var).collect();
    if watched.is_empty() {
        return Ok(None);
    }
    match simulate(executable, &RunOptions { progress: None, ..options.clone() }, &watched) {
        Err(stop) if stop.kind() == ErrorKind::Fault => {
            Ok(Some(Warning { code: "not_finite".to_owned(), message: stop.message().to_owned() }))
        }
        finished => finished.map(|_| None),
    }
}

/// A value that is not finite is a fault if it is written to a `watched` variable.
fn simulate(executable: &Executable, options: &RunOptions, watched: &FxHashSet<VarId>) -> Result<Outcome> {
    let graph = executable.graph;
    let simd = if options.portable { Simd::portable() } else { Simd::detect() };
    let (pool, sightings) = (Pool::new(options.threads), Sightings::default());
    let context = Context { graph, layouts: &executable.layouts, options, simd, pool, sightings };
    let needed = needed::Needed::of(executable, options.timing_only);
    // Replicas that cannot differ are simulated once.
    let distinct = if needed.tells_replicas_apart(graph) { graph.replicas } else { 1 };
    let code = Code::compile(&context, executable, &needed, distinct > 1, watched);
    let _span = tracing::info_span!(
        "values",
        simd = simd.name(),
        threads = context.pool.threads(),
        replicas = distinct
    )
    .entered();

    let memories = load::initial(&context, executable, &needed, &code, distinct)?;
    let mut machines: Vec<Machine> = (0..)
        .zip(memories)
        .map(|(replica, memory)| Machine::new(&context, &code, replica, memory, executable.sites))
        .collect();
    // An earlier run on this thread may have stopped before it took its flags.
    drop(Surprise::take());
    loop {
        let resume = |(replica, machine): (usize, &mut Machine)| {
            machine.resume().map_err(|error| if distinct > 1 { on_replica(error, replica) } else { error })
        };
        let stops = machines.iter_mut().enumerate().map(resume).collect::<Result<Vec<_>>>()?;
        if let Some(other) = stops.iter().position(|stop| *stop != stops[0]) {
            return Err(disagreement(&code, [(0, stops[0]), (other, stops[other])]));
        }
        let Some(meeting) = stops[0] else { break };
        collective::meet(&context, &code.meetings[meeting], &mut machines)?;
        context.sightings.collect(machines[0].moment);
    }

    let warnings =
        [std::mem::take(&mut machines[0].warnings), context.sightings.warnings(graph.float)].concat();
    let (mut paths, memories): (Vec<Path>, Vec<_>) =
        machines.into_iter().map(|machine| (machine.path, machine.memory)).unzip();
    if paths.iter().all(|path| *path == paths[0]) {
        paths.truncate(1);
    }
    let outputs = if options.timing_only { Vec::new() } else { load::outputs(&context, memories)? };
    Ok(Outcome { paths, warnings, outputs })
}

fn on_replica(mut error: Error, replica: usize) -> Error {
    if error.kind() == ErrorKind::Fault {
        error.0.message += &format!(", on replica {replica}");
    }
    error
}

/// On the real machine, these two replicas would wait for each other for ever.
fn disagreement(code: &Code, mut stops: [(usize, Option<usize>); 2]) -> Error {
    stops.sort_by_key(|stop| stop.1.is_none());
    let [(waiting, first), (other, second)] =
        stops.map(|(replica, stop)| (replica, stop.map(|at| &*code.meetings[at].name)));
    let elsewhere = second.map_or("has finished".to_owned(), |name| format!("waits at `{name}`"));
    Error::fault(
        first.unwrap_or_default(),
        format!("replica {waiting} waits at this collective, but replica {other} {elsewhere}"),
    )
    .with_help("every replica must reach the same collectives in the same order")
}
