//! Which kind and which settings an optimizer's description gives each weight.

use std::collections::{BTreeMap, BTreeSet};

use backend::error::{Error, Result};

use super::description::{Optimizer, Pair};
use super::group::Override;
use super::hyperparameter::Hyperparameter;
use super::kinds::OptimizerKind;
use super::settings::Settings;
use crate::graph::Graph;

pub(super) struct Resolved {
    /// The distinct settings, starting with the optimizer's own.
    pub settings: Vec<Settings>,
    /// The kind that goes with each of them.
    pub kinds: Vec<OptimizerKind>,
    /// Each weight's place among them.
    pub chosen: Vec<usize>,
}

/// The optimizer's groups that a weight is in, and then those of the kind that they give it.
#[derive(Default, PartialEq)]
struct Membership {
    given: Vec<usize>,
    of_kind: Vec<usize>,
}

impl Optimizer {
    pub(super) fn resolve(&self, graph: &Graph) -> Result<Resolved> {
        self.check_values(graph)?;
        let mut memberships = vec![Membership::default()];
        let (kind, own) = self.settings_of(graph, &memberships[0], 0)?;
        let mut resolved = Resolved { settings: vec![own], kinds: vec![kind], chosen: Vec::new() };
        for pair in &self.weights {
            let given = groups_of(pair, &self.groups);
            let membership = Membership { of_kind: groups_of(pair, &self.kind_in(&given).groups), given };
            let number =
                memberships.iter().position(|known| *known == membership).unwrap_or(memberships.len());
            if number == memberships.len() {
                let (kind, settings) =
                    self.settings_of(graph, &membership, number).map_err(|error| error.at("groups"))?;
                resolved.kinds.push(kind);
                resolved.settings.push(settings);
                memberships.push(membership);
            }
            check_can_split(&resolved.kinds[number], &resolved.settings[number], &pair.name)?;
            resolved.chosen.push(number);
        }
        resolved.keep_small_weights_whole(&self.weights);
        Ok(resolved)
    }

    /// Each value must suit some kind that it can reach.
    fn check_values(&self, graph: &Graph) -> Result<()> {
        let check = |kinds: &[&OptimizerKind], values: &[(String, Hyperparameter)]| {
            values.iter().try_for_each(|(key, value)| OptimizerKind::check_among(kinds, graph, key, value))
        };
        let all = Vec::from_iter(self.kinds());
        check(&all, &self.values)?;
        let weights =
            Vec::from_iter(self.weights.iter().map(|pair| (pair.name.as_str(), pair.weight.shape().len())));
        let check_group = |group: &Override<OptimizerKind>| {
            group.check()?;
            group.check_members(&weights)?;
            check(&group.kind.as_ref().map_or(all.clone(), |kind| kind.family().collect()), &group.values)
        };
        self.groups.iter().try_for_each(check_group).map_err(|error| error.at("groups"))
    }

    /// Every kind that a weight could end up with, its own first.
    pub(super) fn kinds(&self) -> impl Iterator<Item = &OptimizerKind> {
        let of_groups = self.groups.iter().filter_map(|group| group.kind.as_ref());
        [&self.kind].into_iter().chain(of_groups).flat_map(OptimizerKind::family)
    }

    fn kind_in(&self, groups: &[usize]) -> &OptimizerKind {
        last_kind(&self.groups, groups).unwrap_or(&self.kind)
    }

    fn settings_of(
        &self,
        graph: &Graph,
        membership: &Membership,
        number: usize,
    ) -> Result<(OptimizerKind, Settings)> {
        let outer = self.kind_in(&membership.given);
        let kind = last_kind(&outer.groups, &membership.of_kind).unwrap_or(outer);
        // A kind that hands a weight to another hands on its defaults too.
        let handed_on = if std::ptr::eq(kind, outer) { Vec::new() } else { outer.rule.defaults() };
        let of_kind = membership.of_kind.iter().flat_map(|&group| &outer.groups[group].values);
        let given = membership.given.iter().flat_map(|&group| &self.groups[group].values);
        let set =
            self.values.iter().chain(of_kind).chain(given).map(|(key, value)| (key.as_str(), value.clone()));
        let mut set = BTreeMap::from_iter(handed_on.into_iter().chain(set));
        set.retain(|key, _| kind.domain(key).is_some());
        set.iter().try_for_each(|(key, value)| kind.check(key, value))?;

        let values = kind.defaults().into_iter().chain(set).map(|(key, value)| (key.to_owned(), value));
        let settings = Settings { number, replicas: graph.replicas, values: values.collect() };
        kind.rule.check(&settings).map(|()| (kind.clone(), settings))
    }
}

fn groups_of(pair: &Pair, groups: &[Override<OptimizerKind>]) -> Vec<usize> {
    (0..groups.len()).filter(|&group| groups[group].includes(&pair.name, pair.weight.shape().len())).collect()
}

fn last_kind<'a>(groups: &'a [Override<OptimizerKind>], among: &[usize]) -> Option<&'a OptimizerKind> {
    among.iter().rev().find_map(|&group| groups[group].kind.as_ref())
}

fn check_can_split(kind: &OptimizerKind, settings: &Settings, weight: &str) -> Result<()> {
    let Some(cause) = kind.rule.needs_whole_weight() else { return Ok(()) };
    let (key, plain, what) = if !settings.is("state_location", "sram") {
        ("state_location", "sram", "have remote or sharded state")
    } else if settings.is("merge_updates", true) {
        ("merge_updates", "false", "have its updates merged")
    } else {
        return Ok(());
    };
    Err(Error::invalid(format!("`{}` is not element-wise, so it cannot {what}: {cause}", kind.name))
        .with_help(format!(
            "set `{key}` to `{plain}`, for all the weights or in a group with those such as `{weight}`"
        ))
        .at(key))
}

impl Resolved {
    /// Moves the weights that are too small to shard to settings of their own.
    fn keep_small_weights_whole(&mut self, weights: &[Pair]) {
        let Self { settings, kinds, chosen } = self;
        let mut unsharded = vec![None; settings.len()];
        for (pair, number) in weights.iter().zip(chosen) {
            let given = *number;
            if settings[given].is_sharded() && settings[given].is_below_shard_threshold(&pair.weight) {
                *number = *unsharded[given].get_or_insert_with(|| {
                    settings.push(settings[given].unsharded(settings.len()));
                    kinds.push(kinds[given].clone());
                    settings.len() - 1
                });
            }
        }
    }

    /// The names of the kinds that the weights have, as in `adam+muon`.
    pub fn joint_name(&self) -> String {
        let used = self.chosen.iter().map(|&number| self.kinds[number].name.as_str());
        let names = Vec::from_iter(BTreeSet::from_iter(used));
        if names.is_empty() { self.kinds[0].name.clone() } else { names.join("+") }
    }
}
