//! The PyTorch module that a node belongs to.

use super::proto::{NodeProto, entry};
use crate::ir::Origin;

/// `number` is the node's place in the graph, and `caller` the node whose function it is in.
pub(super) fn origin_of(node: &NodeProto, number: usize, caller: Option<&Origin>) -> Origin {
    // A path is repeated in each of its steps' names.
    const LONGEST: usize = 1024;
    let op_type = node.op_type.clone();
    let scoped = entry(&node.metadata_props, "pkg.torch.onnx.name_scopes").and_then(|list| module_in(&list));
    let mut path = match (scoped, caller) {
        (Some(module), _) => module,
        // PyTorch's older exporter names a function's nodes after the first module that it was traced in.
        (None, Some(caller)) => {
            format!("{}.{}", caller.module, node.name.rsplit('/').next().unwrap_or_default())
        }
        (None, None) => node.name.clone(),
    };
    path.truncate(path.floor_char_boundary(LONGEST));
    let parts: Vec<&str> = path.split(['/', '.']).filter(|part| !part.is_empty()).collect();
    let (path, module) = match &parts[..] {
        [] => (format!("{op_type}_{number}"), format!("{op_type}_{number}")),
        [module @ .., last] if !module.is_empty() && only_names(last, &op_type) => {
            (parts.join("."), module.join("."))
        }
        _ => (parts.join("."), parts.join(".")),
    };
    Origin { path, module, op_type }
}

/// The last entry but one of a list such as `['', 'bert', 'bert.encoder', 'linear_3']`.
fn module_in(list: &str) -> Option<String> {
    let mut entries = list.trim_matches(['[', ']']).rsplit(", ").map(|entry| entry.trim_matches(['\'', '"']));
    entries.nth(1).filter(|module| !module.is_empty()).map(str::to_owned)
}

/// Whether a part of a name is the op's type, perhaps with a number, as `Add_1` is.
fn only_names(part: &str, op_type: &str) -> bool {
    part.strip_prefix(op_type).is_some_and(|rest| rest.chars().all(|c| c == '_' || c.is_ascii_digit()))
}

#[cfg(test)]
mod tests {
    use super::super::proto::{EntryProto, NodeProto};

    fn paths(name: &str, scopes: &'static str) -> [String; 2] {
        let metadata_props =
            vec![EntryProto { key: "pkg.torch.onnx.name_scopes".into(), value: scopes.into() }];
        let node =
            NodeProto { name: name.into(), op_type: "Add".into(), metadata_props, ..NodeProto::default() };
        let origin = super::origin_of(&node, 7, None);
        [origin.path, origin.module]
    }

    #[test]
    fn a_path_comes_from_the_metadata_the_name_or_the_op() {
        assert_eq!(paths("node_add", "['', 'h', 'h.3', 'add_9']"), ["h.3", "h.3"]);
        assert_eq!(paths("/h.3/mlp/Add_1", ""), ["h.3.mlp.Add_1", "h.3.mlp"]);
        assert_eq!(paths("node_add", "['', 'add']"), ["node_add", "node_add"]);
        assert_eq!(paths("/", ""), ["Add_7", "Add_7"]);
    }
}
