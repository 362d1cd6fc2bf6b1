//! The tree of a program: its steps, scopes, calls, loops and branches.

use std::ops::Range;
use std::sync::Arc;

use traces::schedule::Pipeline;

use crate::ids::{StepId, VarId};
use crate::tensor::Tensor;

#[derive(Clone, Debug)]
pub enum ProgramNode {
    Step(StepId),
    Scope {
        label: String,
        /// The bytes of the program file that the op was read from.
        source: Option<Range<usize>>,
        body: Vec<ProgramNode>,
    },
    Call {
        /// The function's body, which all its calls share.
        callee: Arc<Callee>,
        /// Each parameter's variable, with that of this call's argument.
        arguments: Vec<(VarId, VarId)>,
    },
    /// Ops that give values at no cost.
    Free(Vec<ProgramNode>),
    /// From here the variable's old values are dead, though no single step writes it whole.
    Define(VarId),
    /// Ops that give `state` its first values at no cost, the first time that any such node for it is reached.
    Once {
        state: VarId,
        body: Vec<ProgramNode>,
    },
    /// A warning that is completed with the name of the op that it stands in.
    Remark {
        code: &'static str,
        text: String,
    },
    Repeat {
        count: u64,
        index: Option<LoopIndex>,
        body: Vec<ProgramNode>,
    },
    While(Box<While>),
    /// The arm of the case that `control` equals, or else the last arm.
    Switch {
        control: Tensor,
        cases: Vec<i64>,
        arms: Vec<Vec<ProgramNode>>,
    },
    /// Its values are those of its parts run one after another, round by round.
    Pipeline(Pipeline<ProgramNode>),
}

/// A counted loop's index.
#[derive(Clone, Copy, Debug)]
pub struct LoopIndex {
    pub var: VarId,
    pub first: u32,
    pub step: u32,
    /// Whether the body leaves it alone.
    pub is_regular: bool,
}

#[derive(Debug)]
pub struct Callee {
    pub body: Vec<ProgramNode>,
    pub size: Size,
}

#[derive(Clone, Debug)]
pub struct While {
    pub test: Vec<ProgramNode>,
    pub predicate: Tensor,
    /// Whether the loop goes on while the predicate is true, or while it is false.
    pub expected: bool,
    pub body: Vec<ProgramNode>,
    /// Present if the trips are known on entry.
    pub counter: Option<Counter>,
}

/// A counted for loop whose body writes neither its count nor its limit.
#[derive(Clone, Debug)]
pub struct Counter {
    pub initial: u32,
    pub step: u32,
    pub limit: Tensor,
    /// The step that adds to the count, and the one that leaves it at the limit.
    pub advance: StepId,
    pub finish: StepId,
}

impl ProgramNode {
    /// The blocks directly inside it.
    pub fn blocks(&self) -> Vec<&[ProgramNode]> {
        match self {
            Self::Step(_) | Self::Define(_) | Self::Remark { .. } => Vec::new(),
            Self::Scope { body, .. }
            | Self::Free(body)
            | Self::Once { body, .. }
            | Self::Repeat { body, .. } => vec![body],
            Self::Call { callee, .. } => vec![&callee.body],
            Self::While(looping) => vec![&looping.test, &looping.body],
            Self::Switch { arms, .. } => arms.iter().map(Vec::as_slice).collect(),
            Self::Pipeline(pipeline) => pipeline.parts().map(|part| &part.nodes[..]).collect(),
        }
    }
}

/// Visits every node in these and inside them, in program order.
pub fn walk<'a>(nodes: &'a [ProgramNode], visit: &mut dyn FnMut(&'a ProgramNode)) {
    for node in nodes {
        visit(node);
        node.blocks().into_iter().for_each(|block| walk(block, visit));
    }
}

/// How large some nodes are once their calls are expanded, found without expanding them.
#[derive(Clone, Copy, Debug, Default)]
pub struct Size {
    pub nodes: usize,
    pub depth: usize,
    /// Of the scopes' names, each a path from here.
    pub name_bytes: u64,
    scopes: u64,
}

impl Size {
    pub fn of(nodes: &[ProgramNode]) -> Self {
        let mut all = Self { nodes: nodes.len(), depth: 1, ..Self::default() };
        for node in nodes {
            match node {
                ProgramNode::Call { callee, .. } => all.enclose(callee.size),
                ProgramNode::Scope { label, body, .. } => {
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

/// Where the innermost op round the step of this name was read from.
pub fn source_of(nodes: &[ProgramNode], step: &str) -> Option<Range<usize>> {
    nodes.iter().find_map(|node| match node {
        ProgramNode::Scope { label, source, body } => match step.strip_prefix(label)? {
            "" => source.clone(),
            rest => source_of(body, rest.strip_prefix('/')?).or_else(|| source.clone()),
        },
        _ => node.blocks().into_iter().find_map(|block| source_of(block, step)),
    })
}
