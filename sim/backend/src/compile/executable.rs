//! Compiles a program, pass by pass.

use std::collections::BTreeSet;

use traces::profile::{Chip, IpuProfile, Memory, Profile, Subject};

use super::expand::{Expanded, Item, expand};
use super::liveness::Liveness;
use super::outline::{Outline, StepFacts};
use super::prices::Prices;
use super::{gateway, memory, placement, unknown};
use crate::cache::Cache;
use crate::error::{Error, Result};
use crate::ids::Position;
use crate::limits::NAME_BYTES;
use crate::pool::Pool;
use crate::program::{LoweredProgram, Size};

pub struct Executable<'g> {
    pub program: &'g LoweredProgram<'g>,
    pub items: Vec<Item<'g>>,
    /// How many loops and branches decide something at run time.
    pub sites: usize,
    pub liveness: Liveness,
    /// The steps here have values that cannot be known, and so are not computed.
    pub unknown_readers: BTreeSet<Position>,
    pub prices: Prices,
    /// The paths through its control flow are left empty, since only running the program finds them.
    pub profile: Profile,
    /// There is one for each of the profile's steps.
    pub facts: Vec<StepFacts>,
}

pub fn compile<'g>(program: &'g LoweredProgram<'g>, cache: &Cache, pool: &Pool) -> Result<Executable<'g>> {
    let _span = tracing::info_span!("compile", steps = program.steps.len()).entered();
    if Size::of(program.nodes).name_bytes > NAME_BYTES {
        return Err(Error::limit(format!(
            "the steps' names take more than {}",
            traces::text::bytes(NAME_BYTES)
        ))
        .with_help("shorten the names of the outer ops, which each step repeats"));
    }
    let Expanded { items, sites, warnings } = expand(program);
    if program.ipus > 1 {
        placement::check(program, &items, None)?;
    }
    let unknown_readers = unknown::readers(program, &items)?;
    let liveness = Liveness::of(program, &items);
    let prices = Prices::of(program, &items, cache, pool);
    let (memories, live_bytes) = memory::account(program, &items, &liveness, &prices);
    let ipus = memories.iter().map(|memory| ipu(program, memory)).collect();
    let memory = memories.into_iter().rev().max_by_key(Memory::max_tile_bytes).unwrap_or_default();
    tracing::debug!(variables = program.variables.len(), fullest_tile = memory.fullest_tile, "compiled");

    let mut outline = Outline::new(program, &prices, &live_bytes);
    let nodes = outline.nodes(&items);
    let Outline { mut steps, mut facts, .. } = outline;
    gateway::share(program, &nodes, &mut steps, &mut facts);
    let profile = Profile {
        timing_model: isa::TIMING_MODEL,
        subject: Subject::default(),
        chip: chip(program.target),
        replicas: program.replicas,
        ipus,
        params: program.params.clone(),
        steps,
        program: nodes,
        paths: Vec::new(),
        memory,
        model: program.model.cloned(),
        warnings: [program.warnings, &warnings].concat(),
    };
    Ok(Executable { program, items, sites, liveness, unknown_readers, prices, profile, facts })
}

fn ipu(program: &LoweredProgram, memory: &Memory) -> IpuProfile {
    let stages = match program.stage_ipus {
        [] => vec![memory.ipu],
        ipus => (0..).zip(ipus).filter(|&(_, &ipu)| ipu == memory.ipu).map(|(stage, _)| stage).collect(),
    };
    IpuProfile { stages, memory: memory.clone() }
}

fn chip(target: &isa::Target) -> Chip {
    Chip {
        name: target.name().to_owned(),
        tiles: target.tiles(),
        clock_hz: target.clock_hz(),
        tile_bytes: target.tile_bytes(),
        positions: (0..target.tiles()).map(|tile| target.position(tile)).collect(),
    }
}
