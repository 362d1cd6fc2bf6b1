//! Advice on large tensors that sit on a few tiles, while the others idle.

use std::collections::{BTreeMap, BTreeSet};

use backend::ids::VarId;
use backend::price::Cause;
use backend::program::{Action, LoweredProgram};
use traces::text::{grouped, listed};

use super::authorship::Authorship;
use super::finding::{Change, Finding, Trial};
use super::timed_step::TimedStep;

/// The least that a linear mapping puts on a tile.
pub(super) const LEAST_SHARE_BYTES: u64 = 128;

/// The user's tensors that are on at most half of the tiles that a linear mapping would use.
pub(super) struct Crowded<'a> {
    program: &'a LoweredProgram<'a>,
    authorship: &'a Authorship<'a>,
    tensors: BTreeMap<VarId, Tiles>,
}

#[derive(Clone, Copy)]
struct Tiles {
    used: u64,
    if_linear: u64,
}

/// Tensors that steps use together. Spreading only some of them would just add an exchange.
struct Group<'s, 'r> {
    tensors: BTreeSet<VarId>,
    stages: Vec<&'s TimedStep<'r>>,
}

impl<'a> Crowded<'a> {
    pub fn of(program: &'a LoweredProgram<'a>, authorship: &'a Authorship<'a>) -> Self {
        let crowded = |var: VarId| {
            let (variable, shares) = (&program.variables[var], program.layouts[var].shares());
            let is_chosen = authorship.leaders[var] == Some(var) && !authorship.is_auto[var];
            if !is_chosen || shares.first()?.tile >= program.compute_tiles {
                return None;
            }
            let full_shares = variable.len.saturating_mul(variable.ty.size() as u64) / LEAST_SHARE_BYTES;
            let tiles =
                Tiles { used: shares.len() as u64, if_linear: full_shares.min(program.compute_tiles.into()) };
            (2 * tiles.used <= tiles.if_linear).then_some((var, tiles))
        };
        Self { program, authorship, tensors: program.variables.indices().filter_map(crowded).collect() }
    }

    pub fn holds(&self, var: VarId) -> bool {
        self.leader(var).is_some()
    }

    fn leader(&self, var: VarId) -> Option<VarId> {
        self.authorship.leaders[var].filter(|leader| self.tensors.contains_key(leader))
    }

    pub fn findings<'r>(&self, stages: &[TimedStep<'r>]) -> Vec<Finding<'r>> {
        if self.tensors.is_empty() {
            return Vec::new();
        }
        let (mut groups, mut findings) = (Vec::<Group>::new(), Vec::new());
        for stage in stages {
            let tensors: BTreeSet<VarId> = stage.variables().filter_map(|var| self.leader(var)).collect();
            let Some(largest) = self.largest(&tensors) else { continue };
            if self.keeps_vertices_crowded(stage, largest) {
                findings.extend(self.crowded_vertices(stage, largest));
            } else if self.avoidable_cycles(stage) > 0 {
                let mut joined = Group { tensors, stages: vec![stage] };
                let linked = Vec::from_iter(
                    groups.extract_if(.., |group| !group.tensors.is_disjoint(&joined.tensors)),
                );
                for mut group in linked {
                    group.tensors.append(&mut joined.tensors);
                    group.stages.append(&mut joined.stages);
                    joined = group;
                }
                groups.push(joined);
            }
        }
        findings.extend(groups.iter().filter_map(|group| self.spread(group)));
        findings
    }

    fn largest(&self, tensors: &BTreeSet<VarId>) -> Option<VarId> {
        tensors.iter().copied().rev().max_by_key(|&var| self.program.variables[var].len)
    }

    fn place_of(&self, var: VarId) -> String {
        let (name, used) = (&self.program.variables[var].name, self.tensors[&var].used);
        format!("`{name}` sits on {} of {} tiles", grouped(used), grouped(self.program.compute_tiles))
    }

    /// The part of a step's time that is taken to shrink as the tensors spread.
    fn avoidable_cycles(&self, stage: &TimedStep) -> u64 {
        let is_narrow = |tiles: &Tiles| 2 * u64::from(stage.timing.load.active_tiles) <= tiles.if_linear;
        let tensors = stage.variables().filter_map(|var| Some(self.tensors[&self.leader(var)?]));
        let (tiles, fixed) = match (stage.cause, &stage.source.action) {
            (Cause::Exchange { latency, .. }, _) => (tensors.max_by_key(|tiles| tiles.if_linear), *latency),
            (Cause::Vertices { .. }, action) if !matches!(action, Action::User(_)) => {
                (tensors.filter(is_narrow).max_by_key(|tiles| tiles.if_linear), 0)
            }
            _ => (None, 0),
        };
        let cycles = u64::try_from(stage.saving(fixed)).unwrap_or(0);
        tiles.map_or(0, |tiles| cycles - cycles / tiles.if_linear * tiles.used)
    }

    fn spread<'r>(&self, Group { tensors, stages }: &Group<'_, 'r>) -> Option<Finding<'r>> {
        let largest = self.largest(tensors)?;
        let name = |&var: &VarId| self.program.variables[var].name.to_string();
        let others = Vec::from_iter(tensors.iter().filter(|&&var| var != largest).map(name));
        let whom = if others.is_empty() { "it".to_owned() } else { format!("it and {}", listed(&others)) };
        let stake = stages.iter().map(|stage| self.avoidable_cycles(stage)).sum();
        Some(Finding {
            code: "imbalance",
            subject: format!("`{}`", name(&largest)),
            step: &stages.iter().max_by_key(|stage| stage.timing.critical_cycles)?.step.name,
            cycles: i128::from(stake),
            message: format!("{}; map {whom} `linear`", self.place_of(largest)),
            trial: Some(Trial { change: Change::Spread(tensors.iter().map(name).collect()), stake }),
        })
    }

    /// The user's own vertices stay where they are put, whatever the mapping.
    fn keeps_vertices_crowded(&self, stage: &TimedStep, var: VarId) -> bool {
        matches!((&stage.source.action, stage.cause), (Action::User(_), Cause::Vertices { .. }))
            && 2 * u64::from(stage.timing.load.active_tiles) <= self.tensors[&var].if_linear
    }

    fn crowded_vertices<'r>(&self, stage: &TimedStep<'r>, var: VarId) -> Option<Finding<'r>> {
        let (load, tiles) = (stage.timing.load, self.tensors[&var].if_linear);
        let even = u64::try_from(load.tile_cycles / u128::from(tiles)).ok()?;
        Some(Finding {
            code: "imbalance",
            subject: format!("{} vertices", stage.kind()),
            step: &stage.step.name,
            cycles: stage.saving(even),
            message: format!(
                "{}, and the vertices run on {}; split both over {} tiles",
                self.place_of(var),
                grouped(load.active_tiles),
                grouped(tiles)
            ),
            trial: None,
        })
    }
}
