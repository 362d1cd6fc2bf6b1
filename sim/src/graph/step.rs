//! The few primitives that every op is lowered to, and the control flow round them.

use std::sync::Arc;

use vertices::cost::{UserVertex, Work};
use vertices::formula::{Formula, Reduction};

use super::{Requirement, Size, Tensor, VarId};
use crate::plan::Job;

pub(crate) type StepId = usize;

#[derive(Clone, Debug)]
pub(crate) enum Node {
    Step(StepId),
    Scope {
        label: String,
        body: Vec<Node>,
    },
    /// A function's body, shared by its calls.
    Call(Arc<Callee>),
    /// Ops that give values at no cost.
    Free(Vec<Node>),
    /// From here the variable's old values are dead, though no single step writes it whole.
    Define(VarId),
    /// Ops that give `state` its first values at no cost, the first time that any such node for it is reached.
    Once {
        state: VarId,
        body: Vec<Node>,
    },
    /// A warning that is completed with the name of the op that it stands in.
    Remark {
        code: &'static str,
        text: String,
    },
    Repeat {
        count: u64,
        index: Option<LoopIndex>,
        body: Vec<Node>,
    },
    While(Box<While>),
    /// The arm of the case that `control` equals, or else the last arm.
    Switch {
        control: Tensor,
        cases: Vec<i64>,
        arms: Vec<Vec<Node>>,
    },
}

/// A counted loop's index.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LoopIndex {
    pub var: VarId,
    pub first: u32,
    pub step: u32,
    /// Whether the body leaves it alone.
    pub is_regular: bool,
}

#[derive(Debug)]
pub(crate) struct Callee {
    pub body: Vec<Node>,
    pub size: Size,
}

#[derive(Clone, Debug)]
pub(crate) struct While {
    pub test: Vec<Node>,
    pub predicate: Tensor,
    /// Whether the loop goes on while the predicate is true, or while it is false.
    pub expected: bool,
    pub body: Vec<Node>,
    /// Present if the trips are known on entry.
    pub counter: Option<Counter>,
}

/// A counted for loop whose body writes neither its count nor its limit.
#[derive(Clone, Debug)]
pub(crate) struct Counter {
    pub initial: u32,
    pub step: u32,
    pub limit: Tensor,
    /// The step that adds to the count, and the one that leaves it at the limit.
    pub advance: StepId,
    pub finish: StepId,
}

#[derive(Debug)]
pub(crate) struct Step {
    pub action: Action,
    /// It only counts a loop's trips, so its value matters only if something reads it.
    pub bookkeeping: bool,
    /// It is part of an optimizer's op.
    pub in_optimizer: bool,
    /// Every replica rounds it with the same random bits.
    pub shared_rounding: bool,
    /// On the chip it is a later trip of a loop, so it has no code or vertex state of its own.
    pub unrolled: bool,
}

#[derive(Debug)]
pub(crate) enum Action {
    /// One compute set of independent element-wise maps.
    Map(Vec<Map>),
    /// Independent copies, as one exchange. Only a lone one may have run-time indices.
    Copy(Vec<Copy>),
    /// One stage of independent reductions.
    Reduce(Vec<Reduce>),
    Indexed(Box<Indexed>),
    Amp(Box<Amp>),
    User(Vec<UserWork>),
    Collective(Box<Exchange>),
    Sync,
    /// A predicate is sent to every tile, which branches on it.
    Decide(Box<Tensor>),
    /// A check that the simulator makes, and the chip does not.
    Require(Box<Requirement>),
    LoopTrip,
    Call,
}

/// `out = formula(inputs)` on the tiles that hold `out`. Each input is one element, or has the shape of `out`.
#[derive(Clone, Debug)]
pub(crate) struct Map {
    pub out: Tensor,
    pub inputs: Vec<Tensor>,
    pub formula: Arc<Formula>,
    pub work: Work,
}

impl Map {
    pub fn inputs_where(&self, scalar: bool) -> impl Iterator<Item = &Tensor> + Clone {
        self.inputs
            .iter()
            .zip(&self.formula.inputs)
            .filter(move |(_, input)| input.scalar == scalar)
            .map(|pair| pair.0)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Copy {
    pub dst: Tensor,
    pub src: Tensor,
}

/// One stage of a reduction into a whole variable. A region's walks are its place in `dst` and in `src`.
#[derive(Debug)]
pub(crate) struct Reduce {
    pub kind: Reduction,
    pub dst: Tensor,
    pub src: Tensor,
    pub jobs: Vec<Job>,
    /// Each result is already complete on some tile, so the stage is only an exchange.
    pub moves_only: bool,
}

/// Rows of a table, chosen at run time. `table` and `rows` are matrices of one width.
#[derive(Debug)]
pub(crate) struct Indexed {
    pub table: Tensor,
    pub rows: Tensor,
    pub indices: Tensor,
    /// With this map from a table's row and a given row, the table is updated. Without it, `rows` are gathered.
    pub update: Option<Map>,
    /// Whether an index out of range is passed over, and not a fault.
    pub skips_out_of_range: bool,
}

/// One pass of a matrix multiply over the chip.
#[derive(Debug)]
pub(crate) struct Amp {
    /// Blocks of the two operands, each with the tiles that need it.
    pub blocks: Vec<(Tensor, Vec<u32>)>,
    pub tiles: Vec<AmpTile>,
    pub partials: Tensor,
    pub accumulate: bool,
    /// The right operand streams through the AMP units, and the left is loaded as weights.
    pub swapped: bool,
    /// The plan in words.
    pub plan: Arc<str>,
}

/// A tile multiplies two blocks, `[batch, m, k]` and `[batch, k, n]`, into its share of the partials.
#[derive(Clone, Copy, Debug)]
pub(crate) struct AmpTile {
    pub tile: u32,
    pub a: usize,
    pub b: usize,
}

#[derive(Clone, Debug)]
pub(crate) struct UserWork {
    pub tile: u32,
    pub cost: UserVertex,
    pub reads: Vec<Tensor>,
    pub writes: Vec<Tensor>,
}

/// Data that crosses between replicas, or depends on which replica this is.
#[derive(Debug)]
pub(crate) struct Exchange {
    pub kind: ExchangeKind,
    pub mean: bool,
    pub dst: Tensor,
    pub src: Tensor,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ExchangeKind {
    AllReduce,
    ReduceScatter,
    AllGather,
    /// Each replica takes its own part of its own copy.
    OwnShard,
}

impl Action {
    /// Visits what it reads, and then what it writes (with `true`).
    pub fn for_each_operand<'a>(&'a self, mut visit: impl FnMut(&'a Tensor, bool)) {
        let mut all = |tensors: &mut dyn Iterator<Item = &'a Tensor>, written: bool| {
            tensors.for_each(|t| visit(t, written))
        };
        let mut operands = |reads: &mut dyn Iterator<Item = &'a Tensor>,
                            writes: &mut dyn Iterator<Item = &'a Tensor>| {
            all(reads, false);
            all(writes, true);
        };
        match self {
            Self::Map(maps) => {
                operands(&mut maps.iter().flat_map(|map| &map.inputs), &mut maps.iter().map(|map| &map.out))
            }
            Self::Copy(copies) => {
                let indices = copies.iter().flat_map(|copy| copy.dst.shifts.iter().chain(&copy.src.shifts));
                let mut reads = copies.iter().map(|copy| &copy.src).chain(indices.map(|shift| &shift.index));
                operands(&mut reads, &mut copies.iter().map(|copy| &copy.dst));
            }
            Self::Reduce(all) => {
                operands(&mut all.iter().map(|reduce| &reduce.src), &mut all.iter().map(|reduce| &reduce.dst))
            }
            Self::Indexed(indexed) => {
                let Indexed { table, rows, indices, update, .. } = &**indexed;
                let mut reads = [table, indices].into_iter().chain(update.iter().flat_map(|map| &map.inputs));
                operands(&mut reads, &mut [if update.is_some() { table } else { rows }].into_iter());
            }
            Self::Amp(amp) => {
                let mut reads =
                    amp.blocks.iter().map(|block| &block.0).chain(amp.accumulate.then_some(&amp.partials));
                operands(&mut reads, &mut [&amp.partials].into_iter());
            }
            Self::User(all) => {
                operands(&mut all.iter().flat_map(|v| &v.reads), &mut all.iter().flat_map(|v| &v.writes))
            }
            Self::Collective(exchange) => {
                operands(&mut [&exchange.src].into_iter(), &mut [&exchange.dst].into_iter())
            }
            Self::Decide(predicate) => operands(&mut [&**predicate].into_iter(), &mut [].into_iter()),
            Self::Require(requirement) => {
                operands(&mut [&requirement.value].into_iter(), &mut [].into_iter())
            }
            Self::Sync | Self::LoopTrip | Self::Call => {}
        }
    }

    /// The ranges that its single run-time indices must keep to.
    pub fn requirements(&self) -> Vec<Requirement> {
        match self {
            Self::Copy(copies) => {
                copies.iter().flat_map(|copy| [&copy.dst, &copy.src]).flat_map(Requirement::of_view).collect()
            }
            Self::Indexed(indexed) if indexed.indices.elements() == 1 && !indexed.skips_out_of_range => {
                vec![Requirement::rows(&indexed.indices, &indexed.table)]
            }
            _ => Vec::new(),
        }
    }

    /// The distinct variables that it reads, and those that it writes.
    pub fn variables(&self) -> (Vec<VarId>, Vec<VarId>) {
        let mut lists = [Vec::new(), Vec::new()];
        self.for_each_operand(|tensor, written| lists[usize::from(written)].push(tensor.var));
        for list in &mut lists {
            list.sort_unstable();
            list.dedup();
        }
        lists.into()
    }
}

impl Node {
    /// The blocks directly inside it.
    pub fn blocks(&self) -> Vec<&[Node]> {
        match self {
            Self::Step(_) | Self::Define(_) | Self::Remark { .. } => Vec::new(),
            Self::Scope { body, .. }
            | Self::Free(body)
            | Self::Once { body, .. }
            | Self::Repeat { body, .. } => vec![body],
            Self::Call(callee) => vec![&callee.body],
            Self::While(looping) => vec![&looping.test, &looping.body],
            Self::Switch { arms, .. } => arms.iter().map(Vec::as_slice).collect(),
        }
    }
}

/// Visits every node in these and inside them, in program order.
pub(crate) fn walk<'a>(nodes: &'a [Node], visit: &mut dyn FnMut(&'a Node)) {
    for node in nodes {
        visit(node);
        node.blocks().into_iter().for_each(|block| walk(block, visit));
    }
}
