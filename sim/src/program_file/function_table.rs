//! The functions that have been built. Each is built at its first call, where it can see the indices of the
//! loops that are open, and again under another loop if it reads that loop's index.

use std::cell::{Cell, RefCell};

use backend::error::{Error, Result};
use rustc_hash::FxHashMap;

use crate::ops::Function;

#[derive(Default)]
pub(super) struct FunctionTable {
    /// Each function's position in the file.
    pub positions: RefCell<FxHashMap<String, usize>>,
    /// How many ops each has at least, with its own calls expanded.
    pub sizes: RefCell<FxHashMap<String, usize>>,
    built: RefCell<FxHashMap<String, BuiltFunction>>,
    /// Those being built, outermost first, each with the indices that it has read so far.
    open: RefCell<Vec<(String, Vec<NamedIndex>)>>,
    indices: RefCell<Vec<NamedIndex>>,
    loops_seen: Cell<usize>,
}

#[derive(Clone)]
struct BuiltFunction {
    function: Function,
    /// It is built again when called under other loops than these.
    reads: Vec<NamedIndex>,
}

/// Two loops may give their indices one name.
#[derive(Clone, PartialEq)]
struct NamedIndex {
    name: String,
    of_loop: usize,
}

impl FunctionTable {
    pub fn has_built(&self, name: &str) -> bool {
        self.built.borrow().contains_key(name)
    }

    pub fn get_or_build(&self, name: &str, build: impl FnOnce() -> Result<Function>) -> Result<Function> {
        let is_current =
            |built: &BuiltFunction| built.reads.iter().all(|index| self.indices.borrow().contains(index));
        let known = self.built.borrow().get(name).cloned().filter(is_current);
        let built = known.map_or_else(|| self.build(name, build), Ok)?;
        built.reads.iter().for_each(|index| self.mention(&index.name));
        Ok(built.function)
    }

    fn build(&self, name: &str, build: impl FnOnce() -> Result<Function>) -> Result<BuiltFunction> {
        let callers: Vec<String> = self.open.borrow().iter().map(|(caller, _)| caller.clone()).collect();
        if let Some(first) = callers.iter().position(|caller| caller == name) {
            let circle = format!("{} -> {name}", callers[first..].join(" -> "));
            return Err(Error::invalid(format!("the function `{name}` is recursive: {circle}"))
                .with_help("use a loop, such as `repeat_while_true`"));
        }
        self.open.borrow_mut().push((name.to_owned(), Vec::new()));
        let function = build();
        let mut reads = self.open.borrow_mut().pop().unwrap_or_default().1;
        reads.retain(|index| self.indices.borrow().contains(index));
        let built = BuiltFunction { function: function?, reads };
        self.built.borrow_mut().insert(name.to_owned(), built.clone());
        Ok(built)
    }

    /// Builds the body of a loop, whose index may have a name.
    pub fn within_loop(&self, index: Option<&str>, body: impl FnOnce() -> Result<()>) -> Result<()> {
        let Some(name) = index else { return body() };
        let of_loop = self.loops_seen.replace(self.loops_seen.get() + 1);
        self.indices.borrow_mut().push(NamedIndex { name: name.to_owned(), of_loop });
        let result = body();
        self.indices.borrow_mut().pop();
        result
    }

    /// Records that the function being built names this tensor, which may be a loop's index.
    pub fn mention(&self, tensor: &str) {
        if let Some((_, reads)) = self.open.borrow_mut().last_mut()
            && let Some(index) = self.indices.borrow().iter().rfind(|index| index.name == tensor)
            && !reads.contains(index)
        {
            reads.push(index.clone());
        }
    }
}
