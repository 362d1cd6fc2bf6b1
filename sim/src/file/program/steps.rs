//! Finds the op that a step came from, so that a fault can be shown at its line.

use rustc_hash::FxHashMap;

use super::loader::Loader;
use super::node::Node;
use super::{Program, control};
use crate::{Error, ErrorKind};

impl Program {
    /// Shows an error that names a step at that step's op.
    pub(crate) fn place_step(&self, error: Error) -> Error {
        let Some(step) = error.0.step.clone().filter(|_| error.kind() != ErrorKind::DoesNotFit) else {
            return error;
        };
        let Ok(loader) = Loader::new(self) else { return error };
        match find(&[loader.root().at("program")], &step) {
            Some(op) => self.document.place(error.spanning(op.at("op").json.span.clone())),
            None => error,
        }
    }
}

/// The innermost op on a path of labels, among the ops of these blocks.
fn find<'a>(blocks: &[Node<'a>], path: &str) -> Option<Node<'a>> {
    let mut seen: FxHashMap<String, usize> = FxHashMap::default();
    blocks.iter().flat_map(|block| block.items().into_iter().flatten()).find_map(|op| {
        let name = op.get("name").unwrap_or(op.at("op")).text().ok()?;
        let count = seen.entry(name.clone()).and_modify(|count| *count += 1).or_insert(1);
        let label = if *count == 1 { name } else { format!("{name}#{count}") };
        match path.strip_prefix(&label)? {
            "" => Some(op),
            rest => find(&blocks_of(op), rest.strip_prefix('/')?).or(Some(op)),
        }
    })
}

fn blocks_of(op: Node) -> Vec<Node> {
    let mut blocks = control::blocks(op);
    blocks
        .extend(control::callee(op).and_then(|name| op.loader.functions.body(&name, op.loader.root()).ok()));
    blocks
}
