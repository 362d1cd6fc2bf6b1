//! The few primitives that every op is lowered to.

use std::sync::Arc;

use vertices::cost::{UserVertex, Work};
use vertices::formula::Formula;

use super::amp::Amp;
use super::generate::Generate;
use super::pooling::Pooling;
use super::reduce::Reduce;
use super::requirement::Requirement;
use crate::ids::VarId;
use crate::tensor::Tensor;

#[derive(Debug)]
pub struct Step {
    pub action: Action,
    /// The IPU that runs it. A copy over the links is run by them all.
    pub ipu: u32,
    pub origin: Origin,
    /// It only counts a loop's trips, so its value matters only if something reads it.
    pub bookkeeping: bool,
    /// It is part of an optimizer's op.
    pub in_optimizer: bool,
    /// Every replica rounds it with the same random bits.
    pub shared_rounding: bool,
    /// On the chip it is a later trip of a loop, so it has no code or vertex state of its own.
    pub unrolled: bool,
}

/// The op that a step was lowered from, as its user wrote it. It says how much of the step that user can change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Origin {
    /// A loop, a branch or a call, whose own steps only steer the ops inside it.
    #[default]
    Control,
    /// A `map`, whose expression is the user's.
    Map,
    /// An op that does the same to each element or row, so that it could do so for several tensors joined.
    Simple,
    MatMul,
    /// Any other op, whose steps are the library's affair.
    Library,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Action {
    /// One compute set of independent element-wise maps.
    Map(Vec<Map>),
    /// Independent copies, as one collective. Only a lone one may have run-time indices.
    Copy(Vec<TensorCopy>),
    /// Independent copies of fixed views between IPUs, as one exchange over the links.
    LinkCopy(Vec<LinkCopy>),
    /// One stage of independent reductions.
    Reduce(Vec<Reduce>),
    /// Independent gathers, or independent updates.
    Indexed(Vec<Indexed>),
    Amp(Box<Amp>),
    Pooling(Box<Pooling>),
    Generate(Box<Generate>),
    User(Vec<UserWork>),
    Collective(Box<CollectiveStep>),
    Sync,
    /// A predicate is sent to every tile, which branches on it.
    Decide(Box<Tensor>),
    /// A check that the simulator makes, and the chip does not.
    Require(Box<Requirement>),
    LoopTrip,
    Call,
}

/// `out = formula(inputs)` on the tiles that hold `out`. Each input is one element, or has the shape of `out`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Map {
    pub out: Tensor,
    pub inputs: Vec<Tensor>,
    pub formula: Arc<Formula>,
    pub work: Work,
}

impl TensorCopy {
    pub fn new(dst: Tensor, src: Tensor) -> Self {
        Self { dst, src, regroups: false }
    }

    pub fn regrouping(dst: Tensor, src: Tensor) -> Self {
        Self { dst, src, regroups: true }
    }

    pub fn has_run_time_indices(&self) -> bool {
        !self.dst.shifts.is_empty() || !self.src.shifts.is_empty()
    }
}

impl Indexed {
    fn reads(&self) -> impl Iterator<Item = &Tensor> {
        [&self.table, &self.indices].into_iter().chain(self.update.iter().flat_map(|map| &map.inputs))
    }

    fn written(&self) -> &Tensor {
        if self.update.is_some() { &self.table } else { &self.rows }
    }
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

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TensorCopy {
    pub dst: Tensor,
    pub src: Tensor,
    /// Whether a library op makes it, to bring an operand into its own layout. Only those have vertices that transpose.
    pub regroups: bool,
}

/// A copy from one IPU of a replica to another.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct LinkCopy {
    pub copy: TensorCopy,
    pub from: u32,
    pub to: u32,
}

/// Rows of a table, chosen at run time. `table` and `rows` are matrices of one width.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Indexed {
    pub table: Tensor,
    pub rows: Tensor,
    pub indices: Tensor,
    /// With this map from a table's row and a given row, the table is updated. Without it, `rows` are gathered.
    pub update: Option<Map>,
    /// Whether an index out of range is passed over, and not a fault.
    pub skips_out_of_range: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct UserWork {
    pub tile: u32,
    pub cost: UserVertex,
    pub reads: Vec<Tensor>,
    pub writes: Vec<Tensor>,
}

/// Data that crosses between replicas, or depends on which replica this is.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct CollectiveStep {
    pub kind: CollectiveKind,
    pub mean: bool,
    pub dst: Tensor,
    pub src: Tensor,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CollectiveKind {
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
            Self::LinkCopy(all) => operands(
                &mut all.iter().map(|link| &link.copy.src),
                &mut all.iter().map(|link| &link.copy.dst),
            ),
            Self::Reduce(all) => {
                operands(&mut all.iter().map(|reduce| &reduce.src), &mut all.iter().map(|reduce| &reduce.dst))
            }
            Self::Indexed(all) => {
                operands(&mut all.iter().flat_map(Indexed::reads), &mut all.iter().map(Indexed::written))
            }
            Self::Amp(amp) => {
                let kept = |is_filled| {
                    amp.kept.iter().filter(move |kept| kept.is_filled == is_filled).map(|kept| &kept.blocks)
                };
                operands(
                    &mut [&amp.a, &amp.b].into_iter().chain(kept(true)),
                    &mut kept(false).chain([&amp.partials]),
                );
            }
            Self::Pooling(step) => operands(&mut step.operands.iter(), &mut [&step.out].into_iter()),
            Self::Generate(step) => operands(&mut step.operand().into_iter(), &mut [&step.out].into_iter()),
            Self::User(all) => {
                operands(&mut all.iter().flat_map(|v| &v.reads), &mut all.iter().flat_map(|v| &v.writes))
            }
            Self::Collective(collective) => {
                operands(&mut [&collective.src].into_iter(), &mut [&collective.dst].into_iter())
            }
            Self::Decide(predicate) => operands(&mut [&**predicate].into_iter(), &mut [].into_iter()),
            Self::Require(requirement) => {
                operands(&mut [&requirement.value].into_iter(), &mut [].into_iter())
            }
            Self::Sync | Self::LoopTrip | Self::Call => {}
        }
    }

    /// Every view in it, apart from those that are run-time indices of others.
    pub fn views_mut(&mut self) -> Vec<&mut Tensor> {
        fn of_map(map: &mut Map) -> impl Iterator<Item = &mut Tensor> {
            map.inputs.iter_mut().chain([&mut map.out])
        }
        match self {
            Self::Map(maps) => maps.iter_mut().flat_map(of_map).collect(),
            Self::Copy(copies) => copies.iter_mut().flat_map(|copy| [&mut copy.src, &mut copy.dst]).collect(),
            Self::LinkCopy(all) => {
                all.iter_mut().flat_map(|link| [&mut link.copy.src, &mut link.copy.dst]).collect()
            }
            Self::Reduce(stages) => {
                stages.iter_mut().flat_map(|stage| [&mut stage.src, &mut stage.dst]).collect()
            }
            Self::Indexed(all) => (all.iter_mut())
                .flat_map(|Indexed { table, rows, indices, update, .. }| {
                    [table, rows, indices].into_iter().chain(update.iter_mut().flat_map(of_map))
                })
                .collect(),
            Self::Amp(amp) => {
                let kept = amp.kept.iter_mut().map(|kept| &mut kept.blocks);
                [&mut amp.a, &mut amp.b, &mut amp.partials].into_iter().chain(kept).collect()
            }
            Self::Pooling(step) => step.operands.iter_mut().chain([&mut step.out]).collect(),
            Self::Generate(step) => step.views_mut(),
            Self::User(vertices) => vertices
                .iter_mut()
                .flat_map(|vertex| vertex.reads.iter_mut().chain(&mut vertex.writes))
                .collect(),
            Self::Collective(collective) => vec![&mut collective.src, &mut collective.dst],
            Self::Decide(predicate) => vec![predicate],
            Self::Require(requirement) => vec![&mut requirement.value],
            Self::Sync | Self::LoopTrip | Self::Call => Vec::new(),
        }
    }

    /// The ranges that its single run-time indices must keep to.
    pub fn requirements(&self) -> Vec<Requirement> {
        match self {
            Self::Copy(copies) => {
                copies.iter().flat_map(|copy| [&copy.dst, &copy.src]).flat_map(Requirement::of_view).collect()
            }
            Self::Indexed(all)
                if let [indexed] = &all[..]
                    && indexed.indices.elements() == 1
                    && !indexed.skips_out_of_range =>
            {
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
