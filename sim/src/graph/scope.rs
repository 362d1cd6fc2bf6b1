//! Building the program tree: blocks, and the labels that name steps.

use std::ops::Range;

use backend::error::{Error, Result};
use backend::ids::StepId;
use backend::interrupt;
use backend::limits::{BLOCK_DEPTH, STEPS};
use backend::program::{Action, Origin, ProgramNode, Requirement, Step};
use backend::tensor::Tensor;

use super::block::{NextOp, OpContext};
use super::builder::Graph;

impl Graph {
    /// Names the next op. A step's name is the path of the names of the ops round it.
    pub fn named(&mut self, name: &str) -> &mut Self {
        self.block.next_op.label = Some(name.to_owned());
        self
    }

    /// Says which bytes of a program file the next op is read from, so that a fault can be shown there.
    pub(crate) fn read_from(&mut self, source: Range<usize>) {
        self.block.next_op.source = Some(source);
    }

    /// Lowers one op in a scope of its own, which is left out if the op fails.
    pub(crate) fn op(&mut self, default: &str, lower: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        interrupt::check();
        let NextOp { label, source } = std::mem::take(&mut self.block.next_op);
        if self.steps.len() > STEPS {
            return Err(Error::limit(format!("the ops are lowered to more than {STEPS} steps"))
                .with_help("put repeated ops in a `repeat` or a function"));
        }
        // The ops that another is made of are part of it.
        let origin =
            if self.context.origin == Origin::Control { origin_of(default) } else { self.context.origin };
        let body = self.with_context(|context| context.origin = origin, |graph| graph.scope_body(lower))?;
        let label = self.unique_label(label.unwrap_or_else(|| default.to_owned()));
        self.block.nodes.push(ProgramNode::Scope { label, source, body });
        Ok(())
    }

    /// Appends ops under a label, as if they followed those that were last appended under it.
    pub(crate) fn resume(&mut self, label: &str, build: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let earlier = self.block.labels.inner.remove(label).unwrap_or_default();
        let mut outer = std::mem::replace(&mut self.block.labels, earlier);
        let body = self.capture(build);
        outer.inner.insert(label.to_owned(), std::mem::take(&mut self.block.labels));
        self.block.labels = outer;
        self.block.nodes.push(ProgramNode::Scope { label: label.to_owned(), source: None, body: body? });
        Ok(())
    }

    fn unique_label(&mut self, name: String) -> String {
        let mut label = name.clone();
        // A user may have written `x#2` already.
        while self.block.labels.uses.contains_key(&label) {
            let uses = self.block.labels.uses.entry(name.clone()).or_default();
            *uses += 1;
            label = format!("{name}#{uses}");
        }
        self.block.labels.uses.insert(label.clone(), 1);
        label
    }

    /// The nodes that `build` appends, with labels counted afresh.
    pub(crate) fn scope_body(
        &mut self,
        build: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<Vec<ProgramNode>> {
        let outer = std::mem::take(&mut self.block.labels);
        let pending = std::mem::take(&mut self.block.next_op);
        let body = self.capture(build);
        (self.block.labels, self.block.next_op) = (outer, pending);
        body
    }

    /// The nodes that `build` appends, kept out of the current block.
    pub(crate) fn capture(
        &mut self,
        build: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<Vec<ProgramNode>> {
        self.check_depth(0)?;
        let outer = std::mem::take(&mut self.block.nodes);
        self.block.depth += 1;
        let built = build(self);
        self.block.depth -= 1;
        let nodes = std::mem::replace(&mut self.block.nodes, outer);
        built.map(|()| nodes)
    }

    pub(crate) fn check_depth(&self, further: usize) -> Result<()> {
        if self.block.depth + further >= BLOCK_DEPTH {
            return Err(
                Error::limit("ops are nested too deeply").with_help("flatten some of the loops or calls")
            );
        }
        Ok(())
    }

    pub(crate) fn with_context<T>(
        &mut self,
        change: impl FnOnce(&mut OpContext),
        build: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let outer = self.context;
        change(&mut self.context);
        let built = build(self);
        self.context = outer;
        built
    }

    /// Appends ops that take no cycles and no memory.
    pub(crate) fn uncounted(&mut self, build: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let nodes = self.with_context(|context| context.free = true, |graph| graph.scope_body(build))?;
        self.block.nodes.push(ProgramNode::Free(nodes));
        Ok(())
    }

    /// Ops that give `state` its first values at no cost, unless the user gives it some.
    pub(crate) fn at_load(
        &mut self,
        state: &Tensor,
        build: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let nodes = self.loading(build)?;
        self.prologue.push((state.var, nodes));
        Ok(())
    }

    /// The same, but they run here, and only if no other such ops for `state` have run.
    pub(crate) fn at_first_use(
        &mut self,
        state: &Tensor,
        build: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let body = self.loading(build)?;
        self.block.nodes.push(ProgramNode::Once { state: state.var, body });
        Ok(())
    }

    fn loading(&mut self, build: impl FnOnce(&mut Self) -> Result<()>) -> Result<Vec<ProgramNode>> {
        let loading = |context: &mut OpContext| (context.free, context.loading) = (true, true);
        self.with_context(loading, |graph| graph.scope_body(build))
    }

    /// Has the simulator check a value here, at no cost.
    pub(crate) fn require(&mut self, requirement: Requirement) -> Result<()> {
        self.uncounted(|graph| {
            graph.emit(Action::Require(Box::new(requirement)));
            Ok(())
        })
    }

    /// Warns of something in the op being lowered, whose name is added once it is known.
    pub(crate) fn remark(&mut self, code: &'static str, text: String) {
        self.block.nodes.push(ProgramNode::Remark { code, text });
    }

    pub(crate) fn add_step(&mut self, action: Action) -> StepId {
        let OpContext { ipu, origin, bookkeeping, in_optimizer, shared_rounding, unrolled, .. } =
            self.context;
        self.steps.push(Step { action, ipu, origin, bookkeeping, in_optimizer, shared_rounding, unrolled })
    }

    pub(crate) fn emit(&mut self, action: Action) {
        let step = self.add_step(action);
        self.block.nodes.push(ProgramNode::Step(step));
    }
}

fn origin_of(op: &str) -> Origin {
    match op {
        "sequence" | "repeat" | "repeat_while_true" | "repeat_while_false" | "if" | "switch" | "call"
        | "counted_loop" | "counted_for_loop" => Origin::Control,
        "map" => Origin::Map,
        "fill" | "copy" | "reduce" | "scaled_add" | "accumulate" | "activation" | "activation_grad" => {
            Origin::Simple
        }
        "matmul" => Origin::MatMul,
        _ => Origin::Library,
    }
}
