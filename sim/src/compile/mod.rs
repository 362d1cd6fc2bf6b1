//! From a graph to what a run needs: each step's cost, each variable's lifetime, and each tile's memory.
//! It knows the graph's primitives, and nothing of the ops that they came from.

mod expand;
mod liveness;
mod memory;
mod price;
mod unknown;

use std::collections::BTreeSet;
use std::sync::Arc;

pub(crate) use expand::{Item, Kind, visit};
pub(crate) use liveness::Liveness;
pub(crate) use price::Detail;
use price::{Priced, Pricer};
use traces::profile::{self, Chip, Profile};

use crate::geometry::Layout;
use crate::graph::{Size, StepId, linear};
use crate::limits::NAME_BYTES;
use crate::{Error, Graph, Result};

pub(crate) struct Executable<'g> {
    pub graph: &'g Graph,
    pub layouts: Vec<Arc<Layout>>,
    pub items: Vec<Item<'g>>,
    /// How many loops and branches decide something at run time.
    pub sites: usize,
    pub liveness: Liveness,
    /// The positions of the steps whose values cannot be known, and so are not computed.
    pub unknown_readers: BTreeSet<usize>,
    /// By step. Those that never run, or run at no cost, have none.
    pub priced: Vec<Option<Priced>>,
    /// It has no paths yet.
    pub profile: Profile,
    /// One for each of the profile's steps.
    pub facts: Vec<StepFacts>,
}

/// Why one of a profile's steps costs what it does.
#[derive(Clone, Debug)]
pub(crate) struct StepFacts {
    pub step: StepId,
    pub detail: Arc<Detail>,
}

pub(crate) fn compile(graph: &Graph) -> Result<Executable<'_>> {
    let _span = tracing::info_span!("compile", steps = graph.steps.len()).entered();
    if Size::of(&graph.block.nodes).name_bytes > NAME_BYTES {
        return Err(Error::limit(format!(
            "the steps' names take more than {}",
            traces::text::bytes(NAME_BYTES)
        ))
        .with_help("shorten the names of the outer ops, which each step repeats"));
    }
    let layouts = layouts_of(graph);
    let expand::Expanded { items, sites, warnings } = expand::expand(graph);
    let unknown_readers = unknown::readers(graph, &items)?;
    let liveness = Liveness::of(graph, &items);

    let mut pricer = Pricer::new(graph, &layouts);
    let mut priced: Vec<Option<Priced>> = graph.steps.iter().map(|_| None).collect();
    expand::visit(&items, &mut |item| {
        if let Kind::Step { step, free: false, .. } = item.kind {
            priced[step].get_or_insert_with(|| pricer.price(&graph.steps[step]));
        }
    });
    let (memory, live_bytes) =
        memory::account(graph, &layouts, &items, &liveness, &priced, &pricer.into_overheads());
    tracing::debug!(variables = graph.variables.len(), fullest_tile = memory.fullest_tile, "compiled");

    let mut outline =
        Outline { graph, priced: &priced, live_bytes: &live_bytes, steps: Vec::new(), facts: Vec::new() };
    let program = outline.nodes(&items);
    let Outline { steps, facts, .. } = outline;
    let target = &graph.target;
    let chip = Chip {
        name: target.name().to_owned(),
        tiles: target.tiles(),
        clock_hz: target.clock_hz(),
        tile_bytes: target.tile_bytes(),
        positions: (0..target.tiles()).map(|tile| target.position(tile)).collect(),
    };
    let profile = Profile {
        timing_model: isa::TIMING_MODEL,
        chip,
        replicas: graph.replicas,
        params: graph.params.clone(),
        steps,
        program,
        paths: Vec::new(),
        memory,
        warnings: [graph.warnings.clone(), warnings].concat(),
    };
    Ok(Executable { graph, layouts, items, sites, liveness, unknown_readers, priced, profile, facts })
}

/// A variable that is still `auto` was used by no op that had a preference, so it is mapped linearly.
fn layouts_of(graph: &Graph) -> Vec<Arc<Layout>> {
    let mut unsettled = rustc_hash::FxHashMap::default();
    let layout = |(var, variable): (usize, &crate::graph::Variable)| {
        graph.settled(var).cloned().unwrap_or_else(|| {
            let fallback =
                || Arc::new(linear(&graph.target, variable.len, variable.ty, 0, graph.target.tiles()));
            unsettled.entry(variable.slot).or_insert_with(fallback).clone()
        })
    };
    graph.variables.iter().enumerate().map(layout).collect()
}

/// Builds the profile's tree, which leaves out whatever takes no time.
struct Outline<'a> {
    graph: &'a Graph,
    priced: &'a [Option<Priced>],
    live_bytes: &'a [u64],
    steps: Vec<profile::Step>,
    facts: Vec<StepFacts>,
}

impl Outline<'_> {
    fn nodes(&mut self, items: &[Item]) -> Vec<profile::Node> {
        let mut nodes = Vec::new();
        for item in items {
            match &item.kind {
                Kind::Step { step, name, free: false, .. } => {
                    nodes.extend(self.stages(*step, name, item.start))
                }
                Kind::Step { .. } | Kind::Free(_) | Kind::Once { .. } | Kind::Define(_) => {}
                Kind::Scope { label, body } => {
                    let body = self.nodes(body);
                    nodes.extend(
                        (!body.is_empty()).then(|| profile::Node::Scope { label: (*label).to_owned(), body }),
                    );
                }
                Kind::Repeat { count, body, .. } => {
                    nodes.push(profile::Node::Repeat { count: *count, body: self.nodes(body) })
                }
                Kind::While { site, test, body, .. } => {
                    nodes.push(profile::Node::While {
                        site: *site,
                        test: self.nodes(test),
                        body: self.nodes(body),
                    });
                }
                Kind::Switch { site, arms, .. } => {
                    nodes.push(profile::Node::Branch {
                        site: *site,
                        arms: arms.iter().map(|arm| self.nodes(arm)).collect(),
                    });
                }
            }
        }
        nodes
    }

    fn stages(&mut self, step: StepId, name: &Arc<str>, position: usize) -> Vec<profile::Node> {
        const LISTED: usize = 6;
        let (reads, writes) = self.graph.steps[step].action.variables();
        let all = writes.iter().chain(reads.iter().filter(|var| writes.binary_search(var).is_err()));
        let mut names: Vec<&str> =
            all.take(LISTED + 1).map(|&var| &*self.graph.variables[var].name).collect();
        names.iter_mut().skip(LISTED).for_each(|name| *name = "...");
        let tensors: Arc<str> = names.join(", ").into();
        let first = self.steps.len();
        for (stage, detail) in self.priced[step].iter().flat_map(|priced| &priced.stages) {
            let (name, tensors, live_bytes) = (name.clone(), tensors.clone(), self.live_bytes[position]);
            self.steps.push(profile::Step { name, tensors, live_bytes, ..stage.clone() });
            self.facts.push(StepFacts { step, detail: detail.clone() });
        }
        (first..self.steps.len()).map(profile::Node::Step).collect()
    }
}
