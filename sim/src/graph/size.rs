//! How large some nodes are once their calls are expanded, found without expanding them.

use super::Node;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Size {
    pub nodes: usize,
    pub depth: usize,
    /// Of the scopes' names, each a path from here.
    pub name_bytes: u64,
    scopes: u64,
}

impl Size {
    pub fn of(nodes: &[Node]) -> Self {
        let mut all = Self { nodes: nodes.len(), depth: 1, ..Self::default() };
        for node in nodes {
            match node {
                Node::Call(callee) => all.enclose(callee.size),
                Node::Scope { label, body } => {
                    let mut inner = Self::of(body);
                    inner.scopes += 1;
                    inner.name_bytes += inner.scopes * (label.len() as u64 + 1);
                    all.enclose(inner);
                }
                _ => node.blocks().into_iter().for_each(|block| all.enclose(Self::of(block))),
            }
        }
        all
    }

    fn enclose(&mut self, block: Self) {
        self.nodes += block.nodes;
        self.depth = self.depth.max(block.depth + 1);
        self.name_bytes += block.name_bytes;
        self.scopes += block.scopes;
    }
}
