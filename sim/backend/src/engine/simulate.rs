//! Runs all the replicas, from loading their values to reading their outputs.

use rustc_hash::FxHashSet;
use traces::path::Path;
use traces::profile::Warning;
use vertices::kernel::{Simd, Surprise};

use super::code::FlatCode;
use super::context::RunContext;
use super::machine::Machine;
use super::options::EngineOptions;
use super::plan_store::PlanBudget;
use super::spare::Spares;
use super::surprises::{Sightings, all_finite};
use super::workers::Workers;
use super::{collective, load, needed, storage};
use crate::array::Array;
use crate::compile::Executable;
use crate::error::{Error, ErrorKind, Result};
use crate::ids::VarId;
use crate::pool::Pool;

pub struct Simulated {
    /// There is only one if all replicas went the same way.
    pub paths: Vec<Path>,
    pub warnings: Vec<Warning>,
    pub outputs: Vec<(String, Array)>,
}

pub fn simulate(executable: &Executable, options: &EngineOptions, pool: &Pool) -> Result<Simulated> {
    let mut outcome = simulate_watching(executable, options, pool, &FxHashSet::default())?;
    outcome.warnings.extend(first_not_finite(executable, options, pool, &outcome.outputs)?);
    Ok(outcome)
}

/// Watching every write would slow every run. So a run whose outputs are not all finite is made again,
/// watching those, up to the first step that writes such a value.
fn first_not_finite(
    executable: &Executable,
    options: &EngineOptions,
    pool: &Pool,
    outputs: &[(String, Array)],
) -> Result<Option<Warning>> {
    let spoilt = outputs.iter().filter(|(_, array)| !all_finite(array.element_type(), array.bytes()));
    let watched: FxHashSet<VarId> =
        spoilt.map(|(name, _)| executable.program.names[name].tensor.var).collect();
    if watched.is_empty() {
        return Ok(None);
    }
    match simulate_watching(executable, &EngineOptions { progress: None, ..options.clone() }, pool, &watched)
    {
        Err(stop) if stop.kind() == ErrorKind::Fault => {
            Ok(Some(Warning { code: "not_finite".to_owned(), message: stop.message().to_owned() }))
        }
        finished => finished.map(|_| None),
    }
}

/// A value that is not finite is a fault if it is written to a `watched` variable.
fn simulate_watching(
    executable: &Executable,
    options: &EngineOptions,
    pool: &Pool,
    watched: &FxHashSet<VarId>,
) -> Result<Simulated> {
    let program = executable.program;
    let simd = if options.portable { Simd::portable() } else { Simd::detect() };
    let arrays = (!options.tile_by_tile).then(|| storage::whole_arrays(program));
    let context = RunContext {
        program,
        layouts: arrays.as_ref().unwrap_or(&program.layouts),
        options,
        simd,
        workers: Workers::new(pool),
        sightings: Sightings::default(),
        plan_budget: PlanBudget::default(),
        spares: Spares::default(),
    };
    let needed = needed::Needed::of(executable, options.timing_only);
    // Replicas that cannot differ are simulated once.
    let distinct = if needed.tells_replicas_apart(program) { program.replicas } else { 1 };
    let code = FlatCode::assemble(&context, executable, &needed, distinct > 1, watched);
    let _span =
        tracing::info_span!("values", simd = simd.name(), threads = pool.threads(), replicas = distinct)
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
        let Some(rendezvous) = stops[0] else { break };
        collective::meet(&context, &code.rendezvous[rendezvous], &mut machines)?;
        context.sightings.collect(machines[0].moment);
    }

    let warnings =
        [std::mem::take(&mut machines[0].warnings), context.sightings.warnings(program.float)].concat();
    let (mut paths, memories): (Vec<Path>, Vec<_>) =
        machines.into_iter().map(|machine| (machine.path, machine.memory)).unzip();
    if paths.iter().all(|path| *path == paths[0]) {
        paths.truncate(1);
    }
    let outputs = if options.timing_only { Vec::new() } else { load::outputs(&context, memories)? };
    Ok(Simulated { paths, warnings, outputs })
}

fn on_replica(error: Error, replica: usize) -> Error {
    if error.kind() == ErrorKind::Fault {
        error.reworded(|why| format!("{why}, on replica {replica}"))
    } else {
        error
    }
}

/// On the real machine, these two replicas would wait for each other for ever.
fn disagreement(code: &FlatCode, mut stops: [(usize, Option<usize>); 2]) -> Error {
    stops.sort_by_key(|stop| stop.1.is_none());
    let [(waiting, first), (other, second)] =
        stops.map(|(replica, stop)| (replica, stop.map(|at| &*code.rendezvous[at].name)));
    let elsewhere = second.map_or("has finished".to_owned(), |name| format!("waits at `{name}`"));
    Error::fault(
        first.unwrap_or_default(),
        format!("replica {waiting} waits at this collective, but replica {other} {elsewhere}"),
    )
    .with_help("every replica must reach the same collectives in the same order")
}
