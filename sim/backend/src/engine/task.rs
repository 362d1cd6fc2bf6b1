//! Steps prepared for running: their kernels compiled and their exchanges planned.

use std::ops::Range;
use std::sync::Arc;

use isa::ElementType;
use rustc_hash::FxHashMap;
use vertices::cost::Work;
use vertices::formula::{Formula, Op};
use vertices::kernel::reduce::accumulator_type;
use vertices::kernel::{Kernel, pooling};

use super::arrays::ArrayMap;
use super::context::RunContext;
use super::plan_store::StoredPlan;
use super::queue::Aligned;
use super::storage::multiplies_arrays;
use super::tiles::{AmpPlan, CopyPlan, MapPlan, ReducePlan};
use crate::ids::{StepId, VarId};
use crate::price::StepContent;
use crate::program::{Action, Amp, Generate, Indexed, Map, Pooling, Reduce, ReductionStage, TensorCopy};
use crate::tensor::Tensor;
use crate::tiling::{is_aligned, lines_up};

/// One part of a step, under the name that one call gives it.
pub(super) struct Task<'a> {
    pub name: Arc<str>,
    pub step: StepId,
    pub part: usize,
    /// All the calls of a function share this.
    pub work: Arc<PreparedWork<'a>>,
}

pub(super) struct PreparedWork<'a> {
    /// The variables that must be in memory, with their queued work done.
    pub ready: Vec<VarId>,
    /// One more, which it writes whole and does not read.
    pub overwritten: Option<VarId>,
    pub kind: TaskKind<'a>,
}

impl<'a> TaskKind<'a> {
    fn needing(self, ready: impl IntoIterator<Item = VarId>) -> PreparedWork<'a> {
        PreparedWork { ready: ready.into_iter().collect(), overwritten: None, kind: self }
    }

    fn writing<'t>(self, out: &Tensor, operands: impl IntoIterator<Item = &'t Tensor>) -> PreparedWork<'a> {
        let mut work = self.needing(operands.into_iter().map(|operand| operand.var));
        if out.covers_variable() && !work.ready.contains(&out.var) {
            work.overwritten = Some(out.var);
        } else {
            work.ready.push(out.var);
        }
        work
    }
}

pub(super) enum TaskKind<'a> {
    Aligned {
        map: Aligned,
        scalars: Vec<Tensor>,
    },
    /// A whole variable goes to one that is stored alike. It is queued as this map if either has queued work.
    SharedBytes(Aligned),
    ArrayMap(Box<ArrayMap>),
    ArrayMultiply(&'a Amp),
    PartialSums(&'a Reduce, Arc<Kernel>),
    Map(Box<MapPlan>),
    Copy(CopyPlan),
    DynamicCopy(&'a TensorCopy),
    Reduce(&'a Reduce, Arc<StoredPlan<ReducePlan>>, Arc<Kernel>),
    Gather(&'a Indexed),
    Scatter(&'a Indexed, &'a Map, Arc<Kernel>),
    Amp(&'a Amp, StoredPlan<AmpPlan>),
    Pooling(&'a Pooling, Arc<Kernel>),
    Generate(&'a Generate),
    LoadSlot(&'a Tensor, usize),
}

pub(super) struct Tasks<'a> {
    pub context: &'a RunContext<'a>,
    list: Vec<Task<'a>>,
    of_step: FxHashMap<StepId, Vec<Arc<PreparedWork<'a>>>>,
    kernels: FxHashMap<Arc<Formula>, Arc<Kernel>>,
    /// Equal stages share a plan, which takes far longer to make than to run.
    reduce_plans: FxHashMap<StepContent, Arc<StoredPlan<ReducePlan>>>,
}

impl<'a> Tasks<'a> {
    pub fn new(context: &'a RunContext<'a>) -> Self {
        Self {
            context,
            list: Vec::new(),
            of_step: FxHashMap::default(),
            kernels: FxHashMap::default(),
            reduce_plans: FxHashMap::default(),
        }
    }

    pub fn into_list(self) -> Vec<Task<'a>> {
        self.list
    }

    /// The tasks that give a step its values.
    pub fn of(&mut self, step: StepId, name: &Arc<str>) -> Range<usize> {
        if !self.of_step.contains_key(&step) {
            let parts = self.prepare(step).into_iter().map(Arc::new);
            self.of_step.insert(step, parts.collect());
        }
        for work in &self.of_step[&step] {
            match &work.kind {
                TaskKind::Reduce(_, plan, _) => plan.add_place(),
                TaskKind::Amp(_, plan) => plan.add_place(),
                _ => {}
            }
        }
        let first = self.list.len();
        let parts = self.of_step[&step].iter().cloned().enumerate();
        self.list.extend(parts.map(|(part, work)| Task { name: name.clone(), step, part, work }));
        first..self.list.len()
    }

    fn prepare(&mut self, step: StepId) -> Vec<PreparedWork<'a>> {
        let action = &self.context.program.steps[step].action;
        let everything = || <[_; 2]>::from(action.variables()).concat();
        match action {
            Action::Map(maps) => maps.iter().map(|map| self.map(map)).collect(),
            Action::Copy(copies) => copies.iter().map(|copy| self.copy(copy)).collect(),
            Action::LinkCopy(all) => all.iter().map(|link| self.copy(&link.copy)).collect(),
            Action::Reduce(all) => all.iter().map(|reduce| self.reduce(reduce)).collect(),
            Action::Indexed(all) => {
                let ready = everything();
                all.iter().map(|indexed| self.lookup(indexed).needing(ready.clone())).collect()
            }
            Action::Amp(amp) if self.has_arrays() && multiplies_arrays(amp) => {
                vec![TaskKind::ArrayMultiply(amp).writing(&amp.partials, [&amp.a, &amp.b])]
            }
            Action::Amp(amp) => vec![TaskKind::Amp(amp, StoredPlan::default()).needing(everything())],
            Action::Pooling(step) => {
                let unrounded = pooling::result_type(step.window.kind, step.out.ty);
                let cast = self.kernel(&conversion(unrounded, step.out.ty, false));
                vec![TaskKind::Pooling(step, cast).needing(everything())]
            }
            Action::Generate(step) => vec![TaskKind::Generate(step).needing(everything())],
            _ => Vec::new(),
        }
    }

    pub fn load_slot(&mut self, view: &'a Tensor, slot: usize, name: &Arc<str>) -> usize {
        let work = Arc::new(TaskKind::LoadSlot(view, slot).needing([view.var]));
        self.list.push(Task { name: name.clone(), step: StepId::new(0), part: usize::MAX, work });
        self.list.len() - 1
    }

    fn has_arrays(&self) -> bool {
        !self.context.options.tile_by_tile
    }

    fn kernel(&mut self, formula: &Arc<Formula>) -> Arc<Kernel> {
        let compile = || Arc::new(Kernel::compile(formula, self.context.program.float, self.context.simd));
        self.kernels.entry(formula.clone()).or_insert_with(compile).clone()
    }

    fn map(&mut self, map: &Map) -> PreparedWork<'a> {
        let (kernel, layouts) = (self.kernel(&map.formula), self.context.layouts);
        // The queue numbers elements as they are stored, which stochastic rounding must not notice.
        let in_order = map.out.is_variable() && layouts[map.out.var].is_in_order();
        if map.out.var_len == 1 || !is_aligned(map, layouts) || kernel.rounds_stochastically() && !in_order {
            let kind = if self.has_arrays() {
                TaskKind::ArrayMap(Box::new(ArrayMap::new(map.clone(), kernel, layouts)))
            } else {
                TaskKind::Map(Box::new(MapPlan::new(map.clone(), kernel, layouts)))
            };
            return kind.writing(&map.out, &map.inputs);
        }
        let scalars: Vec<Tensor> = map.inputs_where(true).cloned().collect();
        let ready =
            Vec::from_iter(scalars.iter().filter(|scalar| scalar.var_len > 1).map(|scalar| scalar.var));
        let inputs = map.inputs_where(false).map(|input| input.var).collect();
        let map =
            Aligned { kernel, out: map.out.var, inputs, operations: 1 + map.formula.operations() as u64 };
        if map.kernel.is_copy() && map.inputs.len() == 1 {
            return TaskKind::SharedBytes(map).needing([]);
        }
        TaskKind::Aligned { map, scalars }.needing(ready)
    }

    fn lookup(&mut self, indexed: &'a Indexed) -> TaskKind<'a> {
        match &indexed.update {
            Some(update) => TaskKind::Scatter(indexed, update, self.kernel(&update.formula)),
            None => TaskKind::Gather(indexed),
        }
    }

    fn reduce(&mut self, reduce: &'a Reduce) -> PreparedWork<'a> {
        let cast = self.kernel(&conversion(accumulator_type(reduce.src.ty), reduce.dst.ty, false));
        let (Reduce { dst, src, stage, .. }, layouts) = (reduce, self.context.layouts);
        if !self.has_arrays() || *stage != ReductionStage::OfMatMul {
            let (content, _) = StepContent::of(self.context.program, &Action::Reduce(vec![reduce.clone()]));
            TaskKind::Reduce(reduce, self.reduce_plans.entry(content).or_default().clone(), cast)
                .writing(dst, [src])
        } else if layouts[dst.var] == layouts[src.var] && dst.ty == src.ty && dst.var_len > 1 {
            // The multiply has added them up already.
            let copy = Aligned { kernel: cast, out: dst.var, inputs: vec![src.var], operations: 1 };
            TaskKind::SharedBytes(copy).needing([])
        } else {
            TaskKind::PartialSums(reduce, cast).writing(dst, [src])
        }
    }

    fn copy(&mut self, copy: &'a TensorCopy) -> PreparedWork<'a> {
        let TensorCopy { dst, src, .. } = copy;
        let indices = dst.shifts.iter().chain(&src.shifts).map(|shift| shift.index.var);
        let ready: Vec<VarId> = [dst.var, src.var].into_iter().chain(indices).collect();
        if ready.len() > 2 {
            TaskKind::DynamicCopy(copy).needing(ready)
        } else if self.has_arrays()
            || dst.var == src.var
            || dst.covers_variable() && lines_up(src, dst, self.context.layouts)
        {
            self.map(&as_map(copy))
        } else {
            TaskKind::Copy(CopyPlan::new([copy.clone()], dst.var, self.context.layouts)).needing(ready)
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

pub(super) fn as_map(TensorCopy { dst, src, .. }: &TensorCopy) -> Map {
    let formula = conversion(src.ty, dst.ty, src.elements() == 1);
    Map { out: dst.clone(), inputs: vec![src.clone()], formula, work: Work::Copy(dst.ty) }
}
