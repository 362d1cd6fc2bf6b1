//! The `optimizers` key, and the two ops that run one.

use std::path::Path;

use backend::error::{Error, Result};
use traces::text::listed;

use super::form::{Form, Key, OPERAND, required};
use super::node::{FileNode, OpEntry};
use super::optimizer_file::{
    GROUP_KEYS, GROUPS, KIND, hyperparameters_in, load_kind, plain_hyperparameter, selection,
    with_hyperparameters,
};
use super::optimizer_paths::parameter_of;
use crate::file::json::Member;
use crate::graph::Graph;
use crate::optimizers::{
    Domain, Group, HYPERPARAMETERS, Hyperparameter, Optimizer, OptimizerHandle, OptimizerKind, Override,
};
use crate::syntax::Value;

const OWN_KEYS: [Key; 4] = [
    required("kind", KIND, "Such as `sgd1` or `adam`, or an optimizer file, from the program's folder"),
    required("weights", Form::List(&OPERAND), "The tensors that it updates"),
    required("grads", Form::List(&OPERAND), "The gradient of each weight"),
    GROUPS,
];

pub(super) const KEYS: &[Key] =
    &with_hyperparameters::<{ HYPERPARAMETERS.len() + OWN_KEYS.len() }>(&OWN_KEYS);

/// A model has its own weights and gradients, and says the kind itself.
pub(super) const OF_A_MODEL: &[Key] = &with_hyperparameters::<{ HYPERPARAMETERS.len() + 1 }>(&[GROUPS]);

const OPTIMIZER: &[Key] = &[required("optimizer", Form::Text, "One of the `optimizers`")];

pub(super) const OPS: &[OpEntry] = &[
    OpEntry {
        name: "optimizer_accumulate",
        about: "Adds the current gradients to those of the next step",
        keys: OPTIMIZER,
        build: |g, op| g.optimizer_accumulate(&handle(g, op)?),
    },
    OpEntry {
        name: "optimizer_step",
        about: "Updates the weights",
        keys: OPTIMIZER,
        build: |g, op| g.optimizer_step(&handle(g, op)?),
    },
];

fn handle(graph: &Graph, op: FileNode) -> Result<OptimizerHandle> {
    graph.optimizer(&op.at("optimizer").text()?)
}

pub(super) fn declare(graph: &mut Graph, root: FileNode) -> Result<()> {
    root.members_of("optimizers")?.try_for_each(|(member, node)| {
        let optimizer = read(graph, member, node)?;
        graph.add_optimizer(&member.key, optimizer).map(drop).map_err(|error| match error.field() {
            Some(field) if node.get(field).is_some() => node.json.blame(error),
            _ => member.blame(error),
        })
    })
}

/// The keys under which an optimizer's fields can be set from outside the file.
pub(super) fn settable(optimizer: &str) -> impl Iterator<Item = String> {
    let keys = HYPERPARAMETERS.iter().map(|known| known.0).chain(["kind"]);
    keys.map(move |key| format!("{optimizer}.{key}"))
}

fn read(graph: &mut Graph, member: &Member, node: FileNode) -> Result<Optimizer> {
    let chosen = chosen_kind(node.at("kind"), &format!("{}.kind", member.key))?;
    let optimizer = weights(graph, node, Optimizer::of_kind(chosen.kind.clone()))?;
    configured(graph, &member.key, (node, &OWN_KEYS.map(|key| key.name)), &chosen, optimizer)
}

pub(super) struct ChosenKind {
    pub kind: OptimizerKind,
    is_from_outside: bool,
    /// The file's own, if it was replaced and can be read.
    replaced: Option<OptimizerKind>,
}

/// What is set under `key` or for the kind's parameter, or else what is written. A path that is set starts from
/// the current folder.
pub(super) fn chosen_kind(written: FileNode, key: &str) -> Result<ChosenKind> {
    let (program, text) = (written.loader.program, written.json.as_text());
    let (parameter, here) = (text.and_then(parameter_of), Path::new(""));
    let kind = match written.loader.bindings.setting(key, |kind| load_kind(here, kind.text()?))? {
        Some(kind) => kind,
        None if parameter.is_some_and(|name| program.choices.get(name).is_some()) => {
            written.blame(load_kind(here, &written.text()?))?
        }
        None => {
            let kind = written.blame(load_kind(&program.folder, &written.text()?))?;
            return Ok(ChosenKind { kind, is_from_outside: false, replaced: None });
        }
    };
    let own = parameter.map_or(text, |name| program.document.root.get("params")?.get(name)?.as_text());
    Ok(ChosenKind {
        kind,
        is_from_outside: true,
        replaced: own.and_then(|own| load_kind(&program.folder, own).ok()),
    })
}

/// The optimizer with its hyperparameters and its groups. `others` are the object's keys that are neither.
pub(super) fn configured(
    graph: &mut Graph,
    name: &str,
    (node, others): (FileNode, &[&str]),
    chosen: &ChosenKind,
    mut optimizer: Optimizer,
) -> Result<Optimizer> {
    let (program, bindings) = (node.loader.program, &node.loader.bindings);
    let groups = Vec::from_iter(node.optional("groups", FileNode::items)?.into_iter().flatten());
    let kind_of = |group: &FileNode| group.optional("kind", |kind| Ok(chosen_kind(kind, "")?.kind));
    let kinds_of_groups: Vec<Option<OptimizerKind>> = groups.iter().map(kind_of).collect::<Result<_>>()?;
    let all = [&chosen.kind].into_iter().chain(kinds_of_groups.iter().flatten());
    let all = Vec::from_iter(all.flat_map(OptimizerKind::family));

    let mut set = Vec::new();
    for (setting, _) in &program.choices.settings {
        let Some((_, key)) = setting
            .rsplit_once('.')
            .filter(|&(own, key)| own == name && !(key == "kind" && others.contains(&key)))
        else {
            continue;
        };
        let read = |value: &Value| {
            let value = plain(graph, domain_among(&all, key), value);
            OptimizerKind::check_among(&all, graph, key, &value).map(|()| value)
        };
        set.extend(bindings.setting(setting, read)?.map(|value| (key, value)));
    }

    let mut dropped = Vec::new();
    let mut written = |node: FileNode,
                       others: &[&str],
                       kinds: &[&OptimizerKind],
                       is_set: &dyn Fn(&str) -> bool| {
        let mut values = Vec::new();
        for (member, value) in
            hyperparameters_in(node, others).into_iter().filter(|(member, _)| !is_set(&member.key))
        {
            let key = &member.key;
            let was_known = || {
                Domain::of(key).is_some()
                    || chosen
                        .replaced
                        .iter()
                        .flat_map(OptimizerKind::family)
                        .any(|kind| kind.domain(key).is_some())
            };
            let reaches_chosen = kinds.iter().any(|kind| std::ptr::eq(*kind, &chosen.kind));
            match domain_among(kinds, key) {
                None if chosen.is_from_outside && reaches_chosen && was_known() => dropped.push(key.clone()),
                None if Domain::of(key).is_none() => {
                    let own = kinds.iter().flat_map(|kind| kind.defaults().into_keys());
                    return Err(member.blame(Error::unknown("key", key, others.iter().copied().chain(own))));
                }
                domain => {
                    let read = hyperparameter(graph, domain, value)?;
                    value.blame(OptimizerKind::check_among(kinds, graph, key, &read))?;
                    values.push((key.clone(), read));
                }
            }
        }
        Ok(values)
    };
    for (key, value) in written(node, others, &all, &|key| set.iter().any(|(other, _)| *other == key))? {
        optimizer = optimizer.set(&key, value);
    }
    for (node, kind) in groups.iter().zip(&kinds_of_groups) {
        let kinds = kind.as_ref().map_or(all.clone(), |kind| kind.family().collect());
        let values = written(*node, &GROUP_KEYS.map(|key| key.name), &kinds, &|_| false)?;
        optimizer = optimizer.group(Group(Override { kind: kind.clone(), values, ..selection(*node)? }));
    }
    if !dropped.is_empty() {
        dropped.sort();
        dropped.dedup();
        let (kind, keys) = (&chosen.kind.name, listed(&dropped));
        graph.warn(
            "hyperparameter_dropped",
            format!("`{name}` is set to `{kind}`, which has no use for the file's {keys}"),
        );
    }
    Ok(set.into_iter().fold(optimizer, |optimizer, (key, value)| optimizer.set(key, value)))
}

fn domain_among(kinds: &[&OptimizerKind], key: &str) -> Option<Domain> {
    kinds.iter().find_map(|kind| kind.domain(key))
}

fn weights(graph: &Graph, node: FileNode, mut optimizer: Optimizer) -> Result<Optimizer> {
    let (weights, grads) = (node.at("weights").items()?, node.at("grads").items()?);
    if weights.len() != grads.len() {
        let error =
            Error::invalid(format!("there are {} `weights` but {} `grads`", weights.len(), grads.len()));
        return node
            .at("grads")
            .blame(Err(error.with_help("list one gradient for each weight, in the same order")));
    }
    for (text, gradient) in weights.zip(grads) {
        let (weight, gradient) = (text.view(graph)?, gradient.view(graph)?);
        optimizer = match text.json.as_text() {
            Some(view) if weight.elements() < weight.var_len => {
                optimizer.named_weight(view, &weight, &gradient)
            }
            _ => optimizer.weight(&weight, &gradient),
        };
    }
    Ok(optimizer)
}

fn hyperparameter(graph: &Graph, domain: Option<Domain>, node: FileNode) -> Result<Hyperparameter> {
    let is_off = node.text().is_ok_and(|text| text == "none" && !graph.has_tensor("none"));
    if domain.is_some_and(Domain::is_real) && !is_off {
        return Ok(node.scalar(graph)?.into());
    }
    Ok(plain(graph, domain, &*node.value("a value")?))
}

fn plain(graph: &Graph, domain: Option<Domain>, value: &Value) -> Hyperparameter {
    let name = value.text().ok().filter(|_| domain.is_some_and(Domain::is_real));
    match name.and_then(|name| graph.tensor(name).ok()) {
        Some(tensor) => (&tensor).into(),
        None => plain_hyperparameter(value),
    }
}
