//! Expands calls of a model's local functions, which gives one flat list of nodes.

use std::sync::Arc;

use prost::Message;
use rustc_hash::FxHashMap;

use super::file::OnnxFile;
use super::origin::origin_of;
use super::proto::{AttributeProto, FunctionProto, NodeProto, damaged, entry, standard_opset};
use crate::error::{ModelError, Result};
use crate::ir::Origin;
use crate::limits::{EXPANDED_BYTES, FUNCTION_DEPTH, NODES};

pub(super) struct FlatNode {
    pub proto: NodeProto,
    /// A function may have another opset than the model.
    pub opset: i64,
    pub origin: Arc<Origin>,
    /// Its place in the file, with the functions expanded.
    pub number: usize,
    /// Whether ipusim's own export has marked it as a place where PyTorch stops the gradient.
    pub is_detached: bool,
}

/// A function by its domain, its name and its overload.
type Functions<'f> = FxHashMap<[&'f str; 3], &'f FunctionProto>;

pub(super) fn flatten(file: &OnnxFile) -> Result<Vec<FlatNode>> {
    check_count(file.graph.node.len())?;
    let functions: Functions = (file.functions.iter())
        .map(|function| ([&*function.domain, &function.name, &function.overload], function))
        .collect();
    let mut expansion = Expansion { functions: &functions, nodes: Vec::new(), count: 0, bytes: 0 };
    for bytes in &file.graph.node {
        expansion.add(NodeProto::decode(bytes.clone()).map_err(damaged)?, file.opset, None, 0)?;
    }
    Ok(expansion.nodes)
}

fn check_count(nodes: usize) -> Result<()> {
    if nodes > NODES {
        return Err(ModelError::limit(format!(
            "it has more than {NODES} nodes, once its functions are expanded"
        )));
    }
    Ok(())
}

struct Expansion<'f> {
    functions: &'f Functions<'f>,
    nodes: Vec<FlatNode>,
    /// The nodes so far, calls included.
    count: usize,
    /// The size of those that come from functions.
    bytes: usize,
}

/// What a copy of a node takes on the host. Its tensors stay in the file.
fn size_of_copy(node: &NodeProto) -> usize {
    let texts = node.input.iter().chain(&node.output).chain([&node.name, &node.op_type, &node.domain]);
    let attribute = |attribute: &AttributeProto| {
        let AttributeProto { name, floats, ints, .. } = attribute;
        size_of_val(attribute) + name.len() + size_of_val(&floats[..]) + size_of_val(&ints[..])
    };
    texts.map(|text| size_of_val(text) + text.len()).chain(node.attribute.iter().map(attribute)).sum()
}

impl Expansion<'_> {
    fn add(&mut self, mut node: NodeProto, opset: i64, caller: Option<&Origin>, depth: usize) -> Result<()> {
        let (number, origin) = (self.count, origin_of(&node, self.count, caller));
        self.count += 1;
        check_count(self.count)?;
        self.bytes += caller.map_or(0, |_| size_of_copy(&node));
        if self.bytes > EXPANDED_BYTES {
            return Err(ModelError::limit(format!(
                "its functions expand to more than {EXPANDED_BYTES} bytes"
            )));
        }
        let Some(&function) = self.functions.get(&[&*node.domain, &node.op_type, &node.overload]) else {
            let is_detached = entry(&std::mem::take(&mut node.metadata_props), "ipusim.detached").is_some();
            self.nodes.push(FlatNode { proto: node, opset, origin: origin.into(), number, is_detached });
            return Ok(());
        };
        if depth == FUNCTION_DEPTH {
            let name = &function.name;
            return Err(ModelError::limit(format!(
                "the function `{name}` calls itself, or is more than {FUNCTION_DEPTH} calls deep"
            )));
        }
        let opset = standard_opset(&function.opset_import).unwrap_or(opset);
        let call = Call::new(function, &node, number);
        function
            .node
            .iter()
            .try_for_each(|inner| self.add(call.bind(inner), opset, Some(&origin), depth + 1))?;
        // A function may hand an input straight back, which no node of its body then writes.
        for (formal, actual) in
            function.output.iter().zip(&node.output).filter(|pair| function.input.contains(pair.0))
        {
            let (input, output) = (vec![call.rename(formal)], vec![actual.clone()]);
            self.add(
                NodeProto { op_type: "Identity".into(), input, output, ..NodeProto::default() },
                opset,
                Some(&origin),
                depth,
            )?;
        }
        Ok(())
    }
}

/// One call, which gives the function's names and attributes their meaning.
struct Call<'c> {
    function: &'c FunctionProto,
    node: &'c NodeProto,
    number: usize,
    arguments: FxHashMap<&'c str, &'c str>,
}

impl<'c> Call<'c> {
    fn new(function: &'c FunctionProto, node: &'c NodeProto, number: usize) -> Self {
        let outputs = function.output.iter().zip(&node.output).filter(|(_, actual)| !actual.is_empty());
        let given = node.input.iter().map(String::as_str).chain(std::iter::repeat(""));
        let inputs = function.input.iter().map(String::as_str).zip(given);
        let arguments = outputs.map(|(formal, actual)| (&**formal, &**actual)).chain(inputs).collect();
        Self { function, node, number, arguments }
    }

    fn rename(&self, name: &str) -> String {
        match self.arguments.get(name) {
            Some(&actual) => actual.to_owned(),
            None if name.is_empty() => String::new(),
            None => format!("{name} (in call {})", self.number),
        }
    }

    fn bind(&self, inner: &NodeProto) -> NodeProto {
        let renamed = |names: &[String]| names.iter().map(|name| self.rename(name)).collect();
        let attribute = inner.attribute.iter().filter_map(|attribute| self.attribute(attribute)).collect();
        NodeProto { input: renamed(&inner.input), output: renamed(&inner.output), attribute, ..inner.clone() }
    }

    /// `None` for a reference to an attribute that the caller leaves out, and that has no default.
    fn attribute(&self, attribute: &AttributeProto) -> Option<AttributeProto> {
        if attribute.ref_attr_name.is_empty() {
            return Some(attribute.clone());
        }
        let mut known = self.node.attribute.iter().chain(&self.function.attribute_proto);
        let given = known.find(|given| given.name == attribute.ref_attr_name)?;
        Some(AttributeProto { name: attribute.name.clone(), ..given.clone() })
    }
}
