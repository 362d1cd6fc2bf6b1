//! Compiles a program, pass by pass.

use std::collections::BTreeSet;

use traces::profile::{Chip, Profile};

use super::expand::{Expanded, Item, expand};
use super::liveness::Liveness;
use super::outline::{Outline, StepFacts};
use super::prices::Prices;
use super::{memory, unknown};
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
    let unknown_readers = unknown::readers(program, &items)?;
    let liveness = Liveness::of(program, &items);
    let prices = Prices::of(program, &items, cache, pool);
    let (memory, live_bytes) = memory::account(program, &items, &liveness, &prices);
    tracing::debug!(variables = program.variables.len(), fullest_tile = memory.fullest_tile, "compiled");

    let mut outline = Outline::new(program, &prices, &live_bytes);
    let nodes = outline.nodes(&items);
    let Outline { steps, facts, .. } = outline;
    let profile = Profile {
        timing_model: isa::TIMING_MODEL,
        chip: chip(program.target),
        replicas: program.replicas,
        params: program.params.clone(),
        steps,
        program: nodes,
        paths: Vec::new(),
        memory,
        model: program.model,
        warnings: [program.warnings, &warnings].concat(),
    };
    Ok(Executable { program, items, sites, liveness, unknown_readers, prices, profile, facts })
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
