//! Steps prepared for running: their kernels compiled and their exchanges planned.

use std::ops::Range;
use std::sync::Arc;

use isa::ElementType;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use vertices::cost::Work;
use vertices::formula::{Formula, Op};
use vertices::kernel::{Kernel, reduce::accumulator_type};

use super::Context;
use super::machine::Machine;
use super::queue::Aligned;
use super::tiles::{CopyPlan, MapPlan};
use crate::graph::{Action, Amp, Copy, Indexed, Map, Reduce, StepId, VarId};
use crate::plan::{Message, fetch, is_aligned, lines_up};
use crate::{Error, Result, Tensor};

pub(super) struct Task<'a> {
    name: Arc<str>,
    step: StepId,
    part: usize,
    /// The variables that must be in memory, with their queued work done.
    settled: Vec<VarId>,
    kind: Kind<'a>,
}

enum Kind<'a> {
    Aligned { map: Aligned, scalars: Vec<Tensor> },
    Map(Box<MapPlan>),
    Copy(CopyPlan),
    DynamicCopy(&'a Copy),
    Reduce(&'a Reduce, Arc<Kernel>),
    Gather(&'a Indexed),
    Scatter(&'a Indexed, &'a Map, Arc<Kernel>),
    Amp(&'a Amp, Vec<Vec<Message>>),
    LoadSlot(&'a Tensor, usize),
}

pub(super) struct Tasks<'a> {
    pub context: &'a Context<'a>,
    list: Vec<Task<'a>>,
    of_step: FxHashMap<(StepId, Arc<str>), Range<usize>>,
    kernels: FxHashMap<Arc<Formula>, Arc<Kernel>>,
}

impl<'a> Tasks<'a> {
    pub fn new(context: &'a Context<'a>) -> Self {
        Self { context, list: Vec::new(), of_step: FxHashMap::default(), kernels: FxHashMap::default() }
    }

    pub fn into_list(self) -> Vec<Task<'a>> {
        self.list
    }

    /// The tasks that give a step its values.
    pub fn of(&mut self, step: StepId, name: &Arc<str>) -> Range<usize> {
        if let Some(tasks) = self.of_step.get(&(step, name.clone())) {
            return tasks.clone();
        }
        let action = &self.context.graph.steps[step].action;
        let everything = || <[_; 2]>::from(action.variables()).concat();
        let parts = match action {
            Action::Map(maps) => maps.iter().map(|map| self.map(map)).collect(),
            Action::Copy(copies) => copies.iter().map(|copy| self.copy(copy)).collect(),
            Action::Reduce(all) => all.iter().map(|reduce| self.reduce(reduce)).collect(),
            Action::Indexed(indexed) => match &indexed.update {
                Some(update) => {
                    vec![(Kind::Scatter(indexed, update, self.kernel(&update.formula)), everything())]
                }
                None => vec![(Kind::Gather(indexed), everything())],
            },
            Action::Amp(amp) => {
                let blocks = amp.blocks.iter().map(|(block, _)| fetch(block, self.context.layouts));
                vec![(Kind::Amp(amp, blocks.collect()), everything())]
            }
            _ => Vec::new(),
        };
        let first = self.list.len();
        self.list.extend(parts.into_iter().enumerate().map(|(part, (kind, settled))| Task {
            name: name.clone(),
            step,
            part,
            settled,
            kind,
        }));
        self.of_step.insert((step, name.clone()), first..self.list.len());
        first..self.list.len()
    }

    pub fn load_slot(&mut self, view: &'a Tensor, slot: usize, name: &Arc<str>) -> usize {
        self.list.push(Task {
            name: name.clone(),
            step: 0,
            part: usize::MAX,
            settled: vec![view.var],
            kind: Kind::LoadSlot(view, slot),
        });
        self.list.len() - 1
    }

    fn kernel(&mut self, formula: &Arc<Formula>) -> Arc<Kernel> {
        let compile = || Arc::new(Kernel::compile(formula, self.context.graph.float, self.context.simd));
        self.kernels.entry(formula.clone()).or_insert_with(compile).clone()
    }

    fn map(&mut self, map: &Map) -> (Kind<'a>, Vec<VarId>) {
        let (kernel, layouts) = (self.kernel(&map.formula), self.context.layouts);
        // The queue numbers elements as they are stored, which stochastic rounding must not notice.
        let in_order = map.out.is_variable() && layouts[map.out.var].is_in_order();
        if map.out.var_len == 1 || !is_aligned(map, layouts) || kernel.rounds_stochastically() && !in_order {
            let settled = map.inputs.iter().chain([&map.out]).map(|tensor| tensor.var).collect();
            return (Kind::Map(Box::new(MapPlan::new(map.clone(), kernel, layouts))), settled);
        }
        let scalars: Vec<Tensor> = map.inputs_where(true).cloned().collect();
        let settled = scalars.iter().filter(|scalar| scalar.var_len > 1).map(|scalar| scalar.var).collect();
        let inputs = map.inputs_where(false).map(|input| input.var).collect();
        let map =
            Aligned { kernel, out: map.out.var, inputs, operations: 1 + map.formula.operations() as u64 };
        (Kind::Aligned { map, scalars }, settled)
    }

    fn reduce(&mut self, reduce: &'a Reduce) -> (Kind<'a>, Vec<VarId>) {
        let cast = self.kernel(&conversion(accumulator_type(reduce.src.ty), reduce.dst.ty, false));
        (Kind::Reduce(reduce, cast), vec![reduce.src.var, reduce.dst.var])
    }

    fn copy(&mut self, copy: &'a Copy) -> (Kind<'a>, Vec<VarId>) {
        let Copy { dst, src } = copy;
        let indices = dst.shifts.iter().chain(&src.shifts).map(|shift| shift.index.var);
        let settled: Vec<VarId> = [dst.var, src.var].into_iter().chain(indices).collect();
        if settled.len() > 2 {
            (Kind::DynamicCopy(copy), settled)
        } else if dst.var == src.var || dst.covers_variable() && lines_up(src, dst, self.context.layouts) {
            self.map(&as_map(copy))
        } else {
            (Kind::Copy(CopyPlan::new([copy.clone()], dst.var, self.context.layouts)), settled)
        }
    }
}

fn conversion(from: ElementType, to: ElementType, scalar: bool) -> Arc<Formula> {
    let mut formula = Formula::default();
    let input = formula.input(from, scalar);
    if from != to {
        formula.push(Op::Cast(input), to);
    }
    Arc::new(formula)
}

pub(super) fn as_map(Copy { dst, src }: &Copy) -> Map {
    let formula = conversion(src.ty, dst.ty, src.elements() == 1);
    Map { out: dst.clone(), inputs: vec![src.clone()], formula, work: Work::Copy(dst.ty) }
}

impl<'a> Machine<'a> {
    pub(super) fn perform(&mut self, task: &'a Task<'a>) -> Result<()> {
        self.settle(&task.settled)?;
        let (context, name) = (self.context, &*task.name);
        let key = self.rounding_key(task.step, name, task.part);
        let memory = &mut self.memory;
        let faulted = |fault| Error::fault(name, fault);
        match &task.kind {
            Kind::Aligned { map, scalars } => {
                let scalars: SmallVec<[u32; 8]> =
                    scalars.iter().map(|scalar| memory.element(scalar)).collect();
                self.queue.push(memory, map, self.moment, &scalars, key)?;
            }
            Kind::Map(plan) => plan.run(context, memory, key).map_err(faulted)?,
            Kind::Copy(plan) => plan.run(context, memory),
            Kind::DynamicCopy(Copy { dst, src }) => {
                let copy = Copy { dst: self.resolve(dst, name)?, src: self.resolve(src, name)? };
                CopyPlan::new([copy], dst.var, context.layouts).run(context, &mut self.memory);
            }
            Kind::Reduce(reduce, cast) => {
                super::tiles::reduce(context, memory, reduce, cast, key).map_err(faulted)?
            }
            Kind::Amp(amp, blocks) => super::tiles::multiply(context, memory, amp, blocks, key),
            Kind::LoadSlot(view, slot) => memory.slots[*slot] = memory.element(view),
            Kind::Gather(indexed) => self.gather(indexed, name)?,
            Kind::Scatter(indexed, update, kernel) => self.scatter(indexed, update, kernel, key, name)?,
        }
        Ok(())
    }

    pub(super) fn settle(&mut self, variables: &[VarId]) -> Result<()> {
        if variables.iter().any(|&var| self.queue.touches(var)) {
            self.queue.flush(&mut self.memory)?;
        }
        variables.iter().try_for_each(|&var| self.memory.allocate(var))
    }
}
