//! What an optimizer file's ops reach for, as far as its text shows.

use crate::file::json::{Content, Json};
use crate::program_file::block::blocks;
use crate::program_file::node::FileNode;
use crate::syntax::{Term, parse};

/// Each of these treats an element alike whichever others it is given with.
const ELEMENT_WISE: [&str; 12] = [
    "map",
    "copy",
    "fill",
    "scaled_add",
    "accumulate",
    "rescale_accumulate",
    "sgd1_accl_update",
    "thresholded_relu",
    "thresholded_relu_grad",
    "sequence",
    "repeat",
    "when",
];

/// The first thing that needs a whole weight, and what to call it.
pub(super) fn first_to_need_whole_weight<'a>(root: FileNode<'a>) -> Option<(&'a Json, String)> {
    let shaped = |table: &str, may_be_scalar: bool| {
        root.members_of(table).ok()?.find_map(|(member, tensor)| {
            let shape = tensor.json.get("shape")?;
            let is_exempt = may_be_scalar && shape.list().is_ok_and(<[Json]>::is_empty);
            (!is_exempt).then(|| (shape, format!("the shape of `{}`", member.key)))
        })
    };
    first_in_block(root.at("update")).or_else(|| shaped("state", false)).or_else(|| shaped("tensors", true))
}

fn first_in_block<'a>(block: FileNode<'a>) -> Option<(&'a Json, String)> {
    block.items().ok()?.find_map(|op| {
        let name = op.at("op").json;
        if let Some(other) = name.as_text().filter(|name| !ELEMENT_WISE.contains(name)) {
            return Some((name, format!("the `{other}`")));
        }
        let view = operands(op.json).find(|(_, term)| term.has_view());
        view.map(|(text, _)| (text, "the view".to_owned()))
            .or_else(|| blocks(op).into_iter().find_map(first_in_block))
    })
}

/// Whether an op, or any op within it, names this tensor.
pub(super) fn mentions(op: FileNode, tensor: &str) -> bool {
    let mut inner = blocks(op).into_iter().filter_map(|block| block.items().ok()).flatten();
    operands(op.json).any(|(_, term)| term.names().contains(&tensor)) || inner.any(|op| mentions(op, tensor))
}

/// Text that does not parse is reported when its op is built.
fn operands(op: &Json) -> impl Iterator<Item = (&Json, Term)> {
    let members = if let Content::Object(members) = &op.content { &members[..] } else { &[] };
    let values = members.iter().filter(|member| member.key != "name").map(|member| &member.value);
    values.filter_map(|value| Some((value, parse(value.as_text()?).ok()?)))
}
