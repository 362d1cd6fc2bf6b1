//! The `functions` key, and the `call` op.

use backend::error::{Error, Result};
use backend::limits::BLOCK_DEPTH;
use backend::tensor::Tensor;

use super::block::{blocks, build_block};
use super::form::{self, Form, Key, OPERAND, optional, required};
use super::node::{FileNode, OpEntry};
use super::tensors;
use crate::graph::{Graph, Mapping};
use crate::ops::{Function, check_called};

/// A function with no arguments may be just its list of ops.
pub(super) const FORM: Form = Form::Either(&[form::OPS, Form::Object(KEYS)]);

const KEYS: &[Key] = &[
    optional("arguments", Form::Map(&Form::Object(ARGUMENT)), "The tensors that each call gives it, by name"),
    required("body", form::OPS, "The list of ops to run"),
];

const ARGUMENT: &[Key] = &[
    tensors::TYPE,
    tensors::SHAPE,
    optional("mapping", tensors::MAPPING, "Where the function's own copy goes; `auto` by default"),
];

pub(super) const OPS: &[OpEntry] = &[OpEntry {
    name: "call",
    about: "Runs one of the `functions`",
    keys: &[
        required("function", Form::Text, "The function's name"),
        optional("arguments", Form::Map(&OPERAND), "A tensor or a view for each of the function's arguments"),
    ],
    build: call,
}];

fn call(graph: &mut Graph, op: FileNode) -> Result<()> {
    let name = op.at("function").text()?;
    let function = op.at("function").blame(function(graph, &name, op.loader.root()))?;
    for (given, _) in op.members_of("arguments")? {
        if function.argument_names().all(|known| known != given.key) {
            return Err(given.blame(
                Error::unknown("argument", &given.key, function.argument_names())
                    .reworded(|_| format!("`{name}` has no argument `{}`", given.key)),
            ));
        }
    }
    let view = |argument: &str| match op.get("arguments").and_then(|given| given.get(argument)) {
        Some(operand) => operand.view(graph),
        None => Err(Error::invalid(format!("the call gives `{name}` no `{argument}`"))
            .with_help(format!(r#"write "arguments": {{"{argument}": ...}}"#))
            .at("arguments")),
    };
    let arguments: Vec<Tensor> = function.argument_names().map(view).collect::<Result<_>>()?;
    graph.call_with(&function, &arguments.iter().collect::<Vec<_>>())
}

/// Builds the functions that nothing calls, for their errors alone.
pub(super) fn check_unused_functions(graph: &mut Graph, root: FileNode) -> Result<()> {
    for (member, _) in root.members_of("functions")? {
        if !root.loader.functions.has_built(&member.key) {
            function(graph, &member.key, root).map_err(|error| member.blame(error))?;
        }
    }
    Ok(())
}

fn function(graph: &mut Graph, name: &str, root: FileNode) -> Result<Function> {
    root.loader.functions.get_or_build(name, || {
        let definition = definition(name, root)?;
        // Functions that read loops' indices are built again under each loop, so this cannot wait for the graph.
        check_called(least_size(name, root, 0))?;
        graph.function(|graph| {
            for (member, argument) in definition.members_of("arguments")? {
                tensors::declare_with(graph, member, argument, Mapping::Auto, Graph::argument)?;
            }
            build_block(graph, Some(body(definition)))
        })
    })
}

fn definition<'a>(name: &str, root: FileNode<'a>) -> Result<FileNode<'a>> {
    let all = root.get("functions").map_or(Ok(&[][..]), |functions| functions.json.members())?;
    let mut positions = root.loader.functions.positions.borrow_mut();
    if positions.is_empty() {
        positions.extend(all.iter().map(|function| function.key.clone()).zip(0..));
    }
    match positions.get(name) {
        Some(&position) => Ok(FileNode { json: &all[position].value, ..root }),
        None => Err(Error::unknown("function", name, all.iter().map(|function| &function.key))),
    }
}

fn body(definition: FileNode) -> FileNode {
    definition.get("body").unwrap_or(definition)
}

/// How many ops a function has with its calls expanded. Errors are ignored here; building it reports them.
fn least_size(name: &str, root: FileNode, depth: usize) -> usize {
    let sizes = &root.loader.functions.sizes;
    if let Some(&known) = sizes.borrow().get(name) {
        return known;
    }
    sizes.borrow_mut().insert(name.to_owned(), 0);
    let size = definition(name, root).map_or(0, |definition| count_ops(body(definition), root, depth));
    sizes.borrow_mut().insert(name.to_owned(), size);
    size
}

fn count_ops(block: FileNode, root: FileNode, depth: usize) -> usize {
    let within = |op: FileNode| {
        let own = blocks(op).into_iter().map(|block| count_ops(block, root, depth + 1));
        let callee = op.get("function").and_then(|name| name.text().ok());
        own.chain(callee.map(|name| least_size(&name, root, depth + 1))).fold(1, usize::saturating_add)
    };
    let ops = block.items().into_iter().flatten().filter(|_| depth < BLOCK_DEPTH);
    ops.map(within).fold(0, usize::saturating_add)
}
