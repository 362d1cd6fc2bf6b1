//! The `optimizers` key, and the two ops that run one.

use backend::error::{Error, Result};

use super::form::{Form, Key, OPERAND, SCALAR, optional, required};
use super::node::{FileNode, OpEntry};
use crate::file::json::Member;
use crate::graph::Graph;
use crate::optimizers::{
    Domain, Group, HYPERPARAMETERS, Hyperparameter, Optimizer, OptimizerHandle, OptimizerKind,
};
use crate::syntax::Value;

pub(super) const KEYS: &[Key] = &with_hyperparameters::<{ HYPERPARAMETERS.len() + 4 }>(&[
    required("kind", KIND, "Such as `sgd1` or `adam`"),
    required("weights", Form::List(&OPERAND), "The tensors that it updates"),
    required("grads", Form::List(&OPERAND), "The gradient of each weight"),
    GROUPS,
]);

/// A model has its own weights and gradients, and says the kind itself.
pub(super) const OF_A_MODEL: &[Key] = &with_hyperparameters::<{ HYPERPARAMETERS.len() + 1 }>(&[GROUPS]);

pub(super) const KIND: Form = Form::Choice(|| OptimizerKind::all().map(|kind| kind.name).collect());

const GROUPS: Key =
    optional("groups", Form::List(&Form::Object(GROUP)), "Other hyperparameters for some of the weights");

const GROUP: &[Key] = &with_hyperparameters::<{ HYPERPARAMETERS.len() + 1 }>(&[required(
    "weights",
    Form::List(&Form::Text),
    "Globs of the weights' names",
)]);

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

const fn with_hyperparameters<const N: usize>(own: &[Key]) -> [Key; N] {
    let mut keys = [own[0]; N];
    let mut at = 0;
    while at < N {
        keys[at] = if at < own.len() {
            own[at]
        } else {
            let (name, domain, about) = HYPERPARAMETERS[at - own.len()];
            let form = match domain {
                Domain::Real(..) => SCALAR,
                Domain::Count(..) => Form::Integer,
                Domain::Flag => Form::Bool,
                Domain::Choice(names) => Form::Choice(names),
            };
            optional(name, form, about)
        };
        at += 1;
    }
    keys
}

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

fn read(graph: &Graph, member: &Member, node: FileNode) -> Result<Optimizer> {
    let (bindings, name) = (&node.loader.bindings, &member.key);
    let kind = match bindings.setting(&format!("{name}.kind"), |kind| OptimizerKind::named(kind.text()?))? {
        Some(kind) => kind,
        None => node.blame(OptimizerKind::named(&node.at("kind").text()?))?,
    };
    configured(graph, name, node, kind, weights(graph, node, Optimizer::new(kind.name)?)?)
}

/// The optimizer with its hyperparameters and its groups.
pub(super) fn configured(
    graph: &Graph,
    name: &str,
    node: FileNode,
    kind: OptimizerKind,
    mut optimizer: Optimizer,
) -> Result<Optimizer> {
    for &(key, domain, _) in HYPERPARAMETERS {
        let set = node.loader.bindings.setting(&format!("{name}.{key}"), |value| {
            let value = plain(graph, domain, value);
            kind.check(graph, key, &value).map(|_| value)
        })?;
        let written =
            || node.optional(key, |node| hyperparameter(graph, kind, (key, domain), node)).transpose();
        if let Some(value) = set.map(Ok).or_else(written) {
            optimizer = optimizer.set(key, value?);
        }
    }
    for node in node.optional("groups", FileNode::items)?.into_iter().flatten() {
        let mut group = Group::new(node.at("weights").each(FileNode::text)?);
        for &(key, domain, _) in HYPERPARAMETERS {
            if let Some(node) = node.get(key) {
                group = group.set(key, hyperparameter(graph, kind, (key, domain), node)?);
            }
        }
        optimizer = optimizer.group(group);
    }
    Ok(optimizer)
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

fn hyperparameter(
    graph: &Graph,
    kind: OptimizerKind,
    (key, domain): (&str, Domain),
    node: FileNode,
) -> Result<Hyperparameter> {
    let value = match domain {
        Domain::Real(..) if !node.text().is_ok_and(|text| text == "none" && !graph.has_tensor("none")) => {
            node.scalar(graph)?.into()
        }
        _ => plain(graph, domain, &*node.value("a value")?),
    };
    node.blame(kind.check(graph, key, &value)).map(|_| value)
}

fn plain(graph: &Graph, domain: Domain, value: &Value) -> Hyperparameter {
    match (value, domain) {
        (Value::Text(name), Domain::Real(..)) if let Ok(tensor) = graph.tensor(name) => (&tensor).into(),
        (Value::Text(name), _) => name.as_str().into(),
        (Value::Bool(flag), _) => (*flag).into(),
        (number, _) => number.number().unwrap_or(f64::NAN).into(),
    }
}
