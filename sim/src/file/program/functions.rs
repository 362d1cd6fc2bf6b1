//! Builds each function at its first call, where it can see the indices of the loops that are open.

use std::cell::{Cell, RefCell};

use rustc_hash::FxHashMap;

use super::node::Node;
use super::{control, ops};
use crate::limits::BLOCK_DEPTH;
use crate::ops::check_called;
use crate::{Error, Function, Graph, Result};

#[derive(Default)]
pub(super) struct Functions {
    /// Each function's position in the file.
    positions: RefCell<FxHashMap<String, usize>>,
    built: RefCell<FxHashMap<String, Built>>,
    /// Those being built, outermost first, each with the indices that it has read so far.
    open: RefCell<Vec<(String, Vec<LoopIndex>)>>,
    indices: RefCell<Vec<LoopIndex>>,
    /// How many ops each has at least, with its own calls expanded.
    sizes: RefCell<FxHashMap<String, usize>>,
    loops_seen: Cell<usize>,
}

#[derive(Clone)]
struct Built {
    function: Function,
    /// It is built again when called under other loops than these.
    reads: Vec<LoopIndex>,
}

/// Two loops may give their indices one name.
#[derive(Clone, PartialEq)]
struct LoopIndex {
    name: String,
    of_loop: usize,
}

impl Functions {
    pub fn get(&self, graph: &mut Graph, name: &str, root: Node) -> Result<Function> {
        let is_current =
            |built: &Built| built.reads.iter().all(|index| self.indices.borrow().contains(index));
        let known = self.built.borrow().get(name).cloned().filter(is_current);
        let built = known.map_or_else(|| self.build(graph, name, root), Ok)?;
        built.reads.iter().for_each(|index| self.mention(&index.name));
        Ok(built.function)
    }

    fn build(&self, graph: &mut Graph, name: &str, root: Node) -> Result<Built> {
        let body = self.body(name, root)?;
        let callers: Vec<String> = self.open.borrow().iter().map(|(caller, _)| caller.clone()).collect();
        if let Some(first) = callers.iter().position(|caller| caller == name) {
            let circle = format!("{} -> {name}", callers[first..].join(" -> "));
            return Err(Error::invalid(format!("the function `{name}` is recursive: {circle}"))
                .with_help("use a loop, such as `repeat_while_true`"));
        }
        // Functions that read loops' indices are built again under each loop, so this cannot wait for the graph.
        check_called(self.size(name, root, 0))?;
        self.open.borrow_mut().push((name.to_owned(), Vec::new()));
        let function = graph.function(|graph| ops::build_block(graph, Some(body)));
        let mut reads = self.open.borrow_mut().pop().unwrap_or_default().1;
        reads.retain(|index| self.indices.borrow().contains(index));
        let built = Built { function: function?, reads };
        self.built.borrow_mut().insert(name.to_owned(), built.clone());
        Ok(built)
    }

    /// What is wrong with a function counts for nothing here, as building it finds that.
    fn size(&self, name: &str, root: Node, depth: usize) -> usize {
        if let Some(&known) = self.sizes.borrow().get(name) {
            return known;
        }
        self.sizes.borrow_mut().insert(name.to_owned(), 0);
        let size = self.body(name, root).map_or(0, |body| self.count_ops(body, root, depth));
        self.sizes.borrow_mut().insert(name.to_owned(), size);
        size
    }

    fn count_ops(&self, block: Node, root: Node, depth: usize) -> usize {
        let within = |op: Node| {
            let own = control::blocks(op).into_iter().map(|block| self.count_ops(block, root, depth + 1));
            let called = control::callee(op).map(|name| self.size(&name, root, depth + 1));
            own.chain(called).fold(1, usize::saturating_add)
        };
        let ops = block.items().into_iter().flatten().filter(|_| depth < BLOCK_DEPTH);
        ops.map(within).fold(0, usize::saturating_add)
    }

    pub fn body<'a>(&self, name: &str, root: Node<'a>) -> Result<Node<'a>> {
        let all = root.get("functions").map_or(Ok(&[][..]), |functions| functions.json.members())?;
        let mut positions = self.positions.borrow_mut();
        if positions.is_empty() {
            positions.extend(all.iter().map(|function| function.key.clone()).zip(0..));
        }
        match positions.get(name) {
            Some(&position) => Ok(Node { json: &all[position].value, ..root }),
            None => Err(Error::unknown("function", name, all.iter().map(|function| &function.key))),
        }
    }

    /// Builds the functions that nothing calls, for their errors alone.
    pub fn check_unused(&self, graph: &mut Graph, root: Node) -> Result<()> {
        for (member, _) in root.members_of("functions")? {
            if !self.built.borrow().contains_key(&member.key) {
                self.build(graph, &member.key, root).map_err(|error| member.blame(error))?;
            }
        }
        Ok(())
    }

    /// Builds the body of a loop, whose index may have a name.
    pub fn within_loop(&self, index: Option<&str>, body: impl FnOnce() -> Result<()>) -> Result<()> {
        let Some(name) = index else { return body() };
        let of_loop = self.loops_seen.replace(self.loops_seen.get() + 1);
        self.indices.borrow_mut().push(LoopIndex { name: name.to_owned(), of_loop });
        let result = body();
        self.indices.borrow_mut().pop();
        result
    }

    pub fn mention(&self, tensor: &str) {
        if let Some((_, reads)) = self.open.borrow_mut().last_mut()
            && let Some(index) = self.indices.borrow().iter().rfind(|index| index.name == tensor)
            && !reads.contains(index)
        {
            reads.push(index.clone());
        }
    }
}
