//! Builds a list of ops.

use backend::error::{Error, Result};

use super::form::{Form, Key, optional, required};
use super::node::{FileNode, OpEntry};
use crate::graph::Graph;

/// The keys that every op has.
pub(super) const COMMON: &[Key] = &[
    required("op", Form::Text, "Which op this is"),
    optional("name", Form::Text, "Its part of the steps' names; the op by default"),
];

pub(super) fn find_op(node: FileNode) -> Result<&'static OpEntry> {
    let missing =
        || node.json.blame(Error::invalid("missing key `op`").with_help(r#"write {"op": "copy", ...}"#));
    let key = node.get("op").ok_or_else(missing)?;
    let (name, all) = (key.text()?, || node.loader.ops.iter().copied().flatten());
    key.blame(
        all().find(|op| op.name == name).ok_or_else(|| Error::unknown("op", &name, all().map(|op| op.name))),
    )
}

/// Appends a list of ops, which may have been left out.
pub(super) fn build_block(graph: &mut Graph, block: Option<FileNode>) -> Result<()> {
    let Some(block) = block else { return Ok(()) };
    block.items()?.try_for_each(|node| build_op(graph, node))
}

pub(super) fn build_op(graph: &mut Graph, node: FileNode) -> Result<()> {
    let op = find_op(node)?;
    if let Some(name) = node.optional("name", FileNode::text)? {
        graph.named(&name);
    }
    if node.loader.places_faults {
        graph.read_from(node.at("op").json.span.clone());
    }
    (op.build)(graph, node).map_err(|error| match error.field() {
        Some(field) if node.get(field).is_some() => node.json.blame(error),
        _ => node.at("op").json.blame(error),
    })
}

/// What builds the list of ops under one of an op's keys.
pub(super) fn block(op: FileNode, key: &str) -> impl FnOnce(&mut Graph) -> Result<()> {
    move |graph| build_block(graph, op.get(key))
}

/// An op's own lists of ops, in the order in which they are built.
pub(super) fn blocks(op: FileNode) -> Vec<FileNode> {
    let cases = op.members_of("cases").into_iter().flatten().map(|(_, case)| case);
    cases
        .chain(["cond", "body", "then", "else", "default", "values"].iter().filter_map(|key| op.get(key)))
        .collect()
}
