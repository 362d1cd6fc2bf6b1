//! Builds the profile's tree, which leaves out whatever takes no time.

use std::sync::Arc;

use index_vec::IndexVec;
use traces::profile::{Barrier, ProfileNode, ProfileStep};
use traces::schedule::Lane;

use super::caller_names::CallerNames;
use super::expand::{Item, ItemKind};
use super::prices::{PricedStep, Prices};
use crate::ids::{Position, StepId, VarId};
use crate::price::Cause;
use crate::program::{Action, LoweredProgram};

/// Why one of a profile's steps costs what it does.
#[derive(Clone, Debug)]
pub struct StepFacts {
    pub step: StepId,
    pub cause: Arc<Cause>,
    /// The program's variable for each of those that the cause speaks of.
    pub variables: Arc<IndexVec<VarId, VarId>>,
    pub names: CallerNames,
}

pub(super) struct Outline<'a> {
    program: &'a LoweredProgram<'a>,
    prices: &'a Prices,
    /// The bytes on the fullest tile of each step's IPU.
    live_bytes: &'a IndexVec<Position, u64>,
    /// That of the part being outlined, if one is.
    lane: Option<Lane>,
    pub steps: Vec<ProfileStep>,
    pub facts: Vec<StepFacts>,
}

impl<'a> Outline<'a> {
    pub fn new(
        program: &'a LoweredProgram<'a>,
        prices: &'a Prices,
        live_bytes: &'a IndexVec<Position, u64>,
    ) -> Self {
        Self { program, prices, live_bytes, lane: None, steps: Vec::new(), facts: Vec::new() }
    }

    pub fn nodes(&mut self, items: &[Item]) -> Vec<ProfileNode> {
        let mut nodes = Vec::new();
        for item in items {
            match &item.kind {
                ItemKind::Step { step, name, names, free: false, .. } => {
                    nodes.extend(self.phases(*step, name, names, item.start))
                }
                ItemKind::Step { .. } | ItemKind::Free(_) | ItemKind::Once { .. } | ItemKind::Define(_) => {}
                ItemKind::Scope { label, body } => {
                    let body = self.nodes(body);
                    nodes.extend(
                        (!body.is_empty()).then(|| ProfileNode::Scope { label: (*label).to_owned(), body }),
                    );
                }
                ItemKind::Repeat { count, body, .. } => {
                    nodes.push(ProfileNode::Repeat { count: *count, body: self.nodes(body) })
                }
                ItemKind::While { site, test, body, .. } => {
                    nodes.push(ProfileNode::While {
                        site: *site,
                        test: self.nodes(test),
                        body: self.nodes(body),
                    });
                }
                ItemKind::Switch { site, arms, .. } => {
                    nodes.push(ProfileNode::Branch {
                        site: *site,
                        arms: arms.iter().map(|arm| self.nodes(arm)).collect(),
                    });
                }
                ItemKind::Pipeline(pipeline) => {
                    nodes.push(ProfileNode::Pipeline(pipeline.map(|part| {
                        self.lane = Some(part.lane);
                        self.nodes(&part.nodes)
                    })));
                    self.lane = None;
                }
            }
        }
        nodes
    }

    fn phases(
        &mut self,
        step: StepId,
        name: &Arc<str>,
        names: &CallerNames,
        position: Position,
    ) -> Vec<ProfileNode> {
        let Some(PricedStep { price, variables }) = self.prices.get(step) else { return Vec::new() };
        let (first, tensors) = (self.steps.len(), self.tensors(step, names));
        let source = &self.program.steps[step];
        let lane = match (&source.action, self.lane) {
            (Action::LinkCopy(_), _) => Lane::Links,
            (_, Some(io @ Lane::Io(_))) => io,
            _ => Lane::Compute(source.ipu),
        };
        for (phase, cause) in &price.phases {
            // Only a pipeline's lanes run side by side, so otherwise one IPU waits for the one before it.
            let takes_over = self.steps.last().is_some_and(|last| last.lane != lane);
            let barrier =
                if takes_over && phase.barrier == Barrier::None { Barrier::Chip } else { phase.barrier };
            let (name, tensors, live_bytes) = (name.clone(), tensors.clone(), self.live_bytes[position]);
            self.steps.push(ProfileStep { name, barrier, lane, tensors, live_bytes, ..phase.clone() });
            self.facts.push(StepFacts {
                step,
                cause: cause.clone(),
                variables: variables.clone(),
                names: names.clone(),
            });
        }
        (first..self.steps.len()).map(ProfileNode::Step).collect()
    }

    /// The names of the first few tensors that a step writes and reads.
    fn tensors(&self, step: StepId, names: &CallerNames) -> Arc<str> {
        const LISTED: usize = 6;
        let (reads, writes) = self.program.steps[step].action.variables();
        let all = writes.iter().chain(reads.iter().filter(|var| writes.binary_search(var).is_err()));
        let mut listed: Vec<Arc<str>> =
            all.take(LISTED + 1).map(|&var| names.name_of(self.program, var)).collect();
        listed.iter_mut().skip(LISTED).for_each(|name| *name = "...".into());
        listed.join(", ").into()
    }
}
