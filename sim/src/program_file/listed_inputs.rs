//! The `inputs` key: the files from which a program's tensors start, unless the run gives them other values.

use std::path::Path;

use backend::error::Result;
use rustc_hash::FxHashMap;

use super::form::{Form, Key, optional};
use super::inputs::{Inputs, Values, pick};
use super::node::FileNode;
use crate::file::tensors;
use crate::graph::Graph;
use crate::storage::Files;

pub(super) const FORM: Form = Form::Map(&Form::Either(&[Form::Text, Form::Object(KEYS)]));

const KEYS: &[Key] = &[
    optional("file", Form::Text, "From the program's folder. Without it, the run must give the values"),
    optional("tensor", Form::Text, "The tensor's name in that file; its own by default"),
];

/// A file that cannot be read is an error only if the run turns out to need its values.
pub(super) fn read(ledger: &mut Files, root: FileNode, folder: &Path) -> Result<Inputs> {
    let (mut inputs, mut files) = (Inputs::default(), FxHashMap::<Option<String>, Vec<_>>::default());
    for (member, input) in root.members_of("inputs")? {
        // A path or a name is never a parameter.
        let text = |node: Option<FileNode>| node.and_then(|node| node.json.as_text()).map(str::to_owned);
        let (file, tensor) =
            (text(Some(input)).or_else(|| text(input.get("file"))), text(input.get("tensor")));
        files
            .entry(file)
            .or_default()
            .push((member.key.clone(), tensor.unwrap_or_else(|| member.key.clone())));
    }
    for (file, wanted) in files {
        // The program may make up its gradients, so what it starts from is never updated in place.
        file.iter().for_each(|file| ledger.protect(&folder.join(file), "one of the program's `inputs`"));
        let source = file.map(|file| tensors::open(&folder.join(file)));
        let values = |stored: &str| match source
            .as_ref()
            .map(|source| pick(source.as_ref().map_err(Clone::clone)?, stored))
        {
            Some(Ok(values)) => values,
            Some(Err(error)) => Values::Missing(Some(error.message().to_owned())),
            None => Values::Missing(None),
        };
        let values = wanted.into_iter().map(|(tensor, stored)| (tensor, values(&stored))).collect();
        inputs.push(values, source.and_then(Result::ok).map(|source| (source, "an input")));
    }
    Ok(inputs)
}

/// Each must name one of the graph's tensors.
pub(super) fn check(graph: &Graph, root: FileNode) -> Result<()> {
    root.members_of("inputs")?.try_for_each(|(member, _)| {
        graph.declared(&member.key).map(drop).map_err(|error| member.blame(error))
    })
}
