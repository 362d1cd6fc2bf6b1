//! Nests a model's steps by its modules.

use backend::error::Result;
use model::passes::module_parts;

use crate::graph::Graph;

/// The labels of the scopes that a module's steps stand in.
pub(super) fn labels_of(module: &str) -> impl Iterator<Item = &str> {
    /// Real modules nest half as deep, and the rest of the limit on blocks is left to the ops.
    const DEEPEST: usize = 20;
    module_parts(module).take(DEEPEST)
}

/// Lowers the items in order, each inside the scopes of its labels from `depth` on.
pub(super) fn in_scopes<T>(
    graph: &mut Graph,
    items: &[(Vec<&str>, T)],
    depth: usize,
    lower: &mut dyn FnMut(&mut Graph, &T) -> Result<()>,
) -> Result<()> {
    items.chunk_by(|a, b| a.0.get(depth) == b.0.get(depth)).try_for_each(|group| {
        match group[0].0.get(depth) {
            Some(label) => graph.resume(label, |graph| in_scopes(graph, group, depth + 1, lower)),
            None => group.iter().try_for_each(|(_, item)| lower(graph, item)),
        }
    })
}
