//! Turning the needed steps into code.

use std::sync::Arc;

use isa::ElementType;
use rustc_hash::{FxHashMap, FxHashSet};
use traces::schedule::Pipeline;
use vertices::kernel::scalar;

use super::code::{FlatCode, Instruction, Loop, LoopBody, PipelinePart, Rendezvous, Switch, Trips};
use super::context::RunContext;
use super::endless::always_tests_alike;
use super::lower_bound::most_trips;
use super::needed::Needed;
use super::task::{Tasks, as_map};
use crate::array::wrap;
use crate::compile::{Executable, Item, ItemKind, visit};
use crate::ids::{Position, StepId, VarId};
use crate::program::{Action, Map, Requirement};
use crate::tensor::Tensor;

impl<'a> FlatCode<'a> {
    pub fn assemble(
        context: &'a RunContext<'a>,
        executable: &'a Executable<'a>,
        needed: &Needed,
        apart: bool,
        watched: &FxHashSet<VarId>,
    ) -> Self {
        let program = executable.program;
        let mut releases: FxHashMap<Position, Vec<VarId>> = FxHashMap::default();
        for var in
            program.variables.indices().filter(|&var| needed.variables[var] && program.variables[var].len > 1)
        {
            executable
                .liveness
                .lifetimes(var)
                .iter()
                .for_each(|&(_, end)| releases.entry(end).or_default().push(var));
        }
        let code = Self {
            instructions: Vec::new(),
            origins: Vec::new(),
            tasks: Vec::new(),
            loops: Vec::new(),
            switches: Vec::new(),
            parts: Vec::new(),
            rendezvous: Vec::new(),
            requirements: Vec::new(),
            watched: Vec::new(),
            slots: vec![0; program.variables.len()],
        };
        let tasks = Tasks::new(context);
        let mut assembler = Assembler {
            executable,
            needed,
            apart,
            watched,
            started: FxHashMap::default(),
            releases,
            tasks,
            code,
            name: "".into(),
            depth: 0,
            predicate: 0,
        };
        assembler.block(&executable.items);
        assembler.push(Instruction::Stop);
        Self { tasks: assembler.tasks.into_list(), ..assembler.code }
    }
}

struct Assembler<'a, 'n> {
    executable: &'a Executable<'a>,
    needed: &'n Needed,
    /// Replicas are simulated one by one, so they must meet at every collective.
    apart: bool,
    watched: &'n FxHashSet<VarId>,
    /// For each state that is set at its first use, the slot that says whether it has been.
    started: FxHashMap<VarId, u32>,
    /// The variables that die at each position.
    releases: FxHashMap<Position, Vec<VarId>>,
    tasks: Tasks<'a>,
    code: FlatCode<'a>,
    name: Arc<str>,
    depth: usize,
    /// The slot of the predicate that was last broadcast. Its tensor may be dead by the time of the branch.
    predicate: u32,
}

impl<'a> Assembler<'a, '_> {
    fn push(&mut self, instruction: Instruction) {
        self.code.instructions.push(instruction);
        self.code.origins.push(self.name.clone());
    }

    fn here(&self) -> usize {
        self.code.instructions.len()
    }

    fn block(&mut self, items: &'a [Item<'a>]) {
        for item in items {
            self.item(item);
            for var in self.releases.remove(&item.end).unwrap_or_default() {
                self.push(Instruction::Release(var));
            }
        }
    }

    fn item(&mut self, item: &'a Item<'a>) {
        let budget =
            |blocks: [&[Item]; 2]| most_trips(self.executable, blocks, self.tasks.context.options.max_cycles);
        match &item.kind {
            ItemKind::Step { step, name, .. } => {
                self.name = name.clone();
                let known = !self.executable.unknown_readers.contains(&item.start);
                if known && !self.needed.steps[*step] && self.needed.doubtful.contains(&item.start) {
                    self.check_indices(*step);
                }
                self.step_if(*step, known && self.needed.steps[*step]);
                self.watch(*step);
            }
            // Code that never runs would keep the loops round it from being skipped.
            ItemKind::Define(_) | ItemKind::Repeat { count: 0, .. } => {}
            ItemKind::Scope { body, .. } | ItemKind::Free(body) => self.block(body),
            ItemKind::Once { state, body } => self.once(*state, body),
            ItemKind::Repeat { count, body, .. } => {
                self.counted(Trips::Fixed(*count), budget([body, &[]]), None, body)
            }
            ItemKind::Pipeline(pipeline) => self.pipeline(pipeline),
            ItemKind::While { site, name, looping, test, body } => {
                let (site, budget) = (*site, budget([test, body]));
                self.name = name.clone();
                if let Some(counter) = &looping.counter {
                    let limit = self.slot_of(&counter.limit);
                    self.counted(
                        Trips::Counted { site, counter, limit },
                        budget,
                        Some(counter.advance),
                        body,
                    );
                    return self.step(counter.finish);
                }
                let endless = always_tests_alike(self.executable.program, looping.predicate.var, test, body);
                let number = self.enter(Trips::Tested { site }, if endless { 0 } else { budget });
                let top = self.here();
                self.block(test);
                let slot = self.predicate;
                self.name = name.clone();
                self.push(Instruction::Test { looping: number as u32, slot, expected: looping.expected });
                self.block(body);
                self.leave(number, top, Instruction::Jump(top as u32));
            }
            ItemKind::Switch { site, name, control, cases, arms } => {
                self.name = name.clone();
                let slot = self.predicate;
                let mut cases: Vec<_> = cases.iter().map(|&case| wrap(control.ty, case)).zip(0..).collect();
                cases.sort_unstable();
                let number = self.code.switches.len();
                self.code.switches.push(Switch { site: *site, slot, cases, arms: Vec::new() });
                self.push(Instruction::Switch(number as u32));
                let mut exits = Vec::new();
                for arm in arms {
                    let start = self.here();
                    self.code.switches[number].arms.push(start);
                    self.block(arm);
                    exits.push(self.here());
                    self.push(Instruction::Stop);
                }
                let end = Instruction::Jump(self.here() as u32);
                exits.into_iter().for_each(|exit| self.code.instructions[exit] = end);
            }
        }
    }

    fn pipeline(&mut self, pipeline: &'a Pipeline<Item<'a>>) {
        if pipeline.rounds() == 1 {
            return pipeline.parts().for_each(|part| self.block(&part.nodes));
        }
        let looping = self.enter(Trips::Fixed(pipeline.rounds()), u64::MAX);
        let top = self.here();
        for part in pipeline.parts() {
            self.push(Instruction::Part(self.code.parts.len() as u32));
            self.block(&part.nodes);
            self.code.parts.push(PipelinePart {
                looping,
                rounds: pipeline.rounds_of(part),
                end: self.here(),
            });
        }
        self.leave(looping, top, Instruction::Next { looping: looping as u32, top: top as u32 });
    }

    fn once(&mut self, state: VarId, body: &'a [Item<'a>]) {
        if !self.needed.variables[state] {
            return self.block(body);
        }
        let slots = &mut self.code.slots;
        let slot = *self.started.entry(state).or_insert_with(|| {
            slots.push(0);
            slots.len() as u32 - 1
        });
        let start = self.here();
        self.push(Instruction::Stop);
        self.block(body);
        self.code.instructions[start] = Instruction::Once { slot, end: self.here() as u32 };
    }

    /// A step whose values are left out still has a counted loop's index checked.
    fn check_indices(&mut self, step: StepId) {
        for requirement in self.executable.program.steps[step].action.requirements() {
            let index = &requirement.value;
            if self.needed.variables[index.var] && index.var_len == 1 {
                self.require(index.var.raw(), requirement);
            }
        }
    }

    fn require(&mut self, slot: u32, requirement: Requirement) {
        self.push(Instruction::Require { requirement: self.code.requirements.len() as u32, slot });
        self.code.requirements.push(requirement);
    }

    fn watch(&mut self, step: StepId) {
        self.executable.program.steps[step].action.for_each_operand(|view, written| {
            if written && self.watched.contains(&view.var) {
                self.push(Instruction::Watch(self.code.watched.len() as u32));
                self.code.watched.push(view);
            }
        });
    }

    fn counted(&mut self, trips: Trips<'a>, budget: u64, advance: Option<StepId>, body: &'a [Item<'a>]) {
        let number = self.enter(trips, budget);
        let top = self.here();
        if let Some(advance) = advance.filter(|&advance| self.sees(body, advance)) {
            self.step(advance);
        }
        self.block(body);
        self.leave(number, top, Instruction::Next { looping: number as u32, top: top as u32 });
    }

    fn enter(&mut self, trips: Trips<'a>, budget: u64) -> usize {
        self.code.loops.push(Loop { trips, exit: 0, body: LoopBody::General, budget });
        self.push(Instruction::Enter(self.code.loops.len() as u32 - 1));
        self.depth += 1;
        self.code.loops.len() - 1
    }

    fn leave(&mut self, number: usize, top: usize, back: Instruction) {
        self.depth -= 1;
        let body = LoopBody::of(&self.code.instructions[top..]);
        let steady = matches!(body, LoopBody::Steady);
        self.code.loops[number].body = body;
        let slow =
            |instruction: &Instruction| matches!(instruction, Instruction::Task(_) | Instruction::Enter(_));
        if self.depth == 0
            && self.tasks.context.options.progress.is_some()
            && self.code.instructions[top..].iter().any(slow)
        {
            self.push(Instruction::Progress(number as u32));
        }
        let counted = matches!(back, Instruction::Next { .. });
        self.push(back);
        if steady && counted {
            self.push(Instruction::Leave(number as u32));
        }
        self.code.loops[number].exit = self.here();
    }

    /// Whether anything needed in these items reads what a step writes.
    fn sees(&self, items: &[Item], step: StepId) -> bool {
        let steps = &self.executable.program.steps;
        let (written, mut seen) = (steps[step].action.variables().1, false);
        visit(items, &mut |item| match item.kind {
            ItemKind::Step { step, .. }
                if self.needed.steps[step] || matches!(steps[step].action, Action::Decide(_)) =>
            {
                steps[step].action.for_each_operand(|tensor, _| seen |= written.contains(&tensor.var));
            }
            ItemKind::Step { step, .. } if self.needed.doubtful.contains(&item.start) => {
                seen |=
                    steps[step].action.requirements().iter().any(|index| written.contains(&index.value.var));
            }
            ItemKind::While { looping, .. } => {
                seen |= looping.counter.iter().any(|inner| written.contains(&inner.limit.var))
            }
            _ => {}
        });
        seen
    }

    /// A slot that holds this one-element view's value.
    fn slot_of(&mut self, view: &'a Tensor) -> u32 {
        if view.var_len == 1 {
            return view.var.raw();
        }
        self.code.slots.push(0);
        let slot = self.code.slots.len() - 1;
        let task = self.tasks.load_slot(view, slot, &self.name);
        self.push(Instruction::Task(task as u32));
        slot as u32
    }

    fn step(&mut self, step: StepId) {
        self.step_if(step, self.needed.steps[step]);
    }

    /// A step whose values are not needed may still be a rendezvous or a decision.
    fn step_if(&mut self, step: StepId, needed: bool) {
        let action = &self.executable.program.steps[step].action;
        match action {
            Action::Collective(collective) if needed || self.apart => {
                self.code.rendezvous.push(Rendezvous {
                    name: self.name.clone(),
                    step,
                    collective: needed.then_some(collective),
                });
                self.push(Instruction::Rendezvous(self.code.rendezvous.len() as u32 - 1));
            }
            Action::Decide(predicate) => self.predicate = self.slot_of(predicate),
            _ if !needed => {}
            Action::Require(requirement) => {
                let slot = self.slot_of(&requirement.value);
                self.require(slot, (**requirement).clone());
            }
            Action::Map(maps) if maps.iter().all(|map| self.is_scalar(map)) => {
                maps.iter().for_each(|map| self.scalar(map))
            }
            Action::Copy(copies)
                if copies
                    .iter()
                    .all(|c| [&c.dst, &c.src].iter().all(|t| t.var_len == 1 && t.shifts.is_empty())) =>
            {
                copies.iter().for_each(|copy| self.scalar(&as_map(copy)));
            }
            _ => {
                for task in self.tasks.of(step, &self.name) {
                    self.push(Instruction::Task(task as u32));
                }
            }
        }
    }

    /// Scalar code has no key for stochastic rounding, so a map that may need one is left to a task.
    fn is_scalar(&self, map: &Map) -> bool {
        let rounds = self.executable.program.float.stochastic && map.formula.uses(ElementType::F16);
        !rounds && map.inputs.iter().chain([&map.out]).all(|tensor| tensor.var_len == 1)
    }

    fn scalar(&mut self, map: &Map) {
        let inputs: Vec<u32> = map.inputs.iter().map(|input| input.var.raw()).collect();
        let slots = &mut self.code.slots;
        let mut new_slot = |bits: u32| {
            slots.push(bits);
            slots.len() as u32 - 1
        };
        for instruction in scalar::compile(
            &map.formula,
            self.executable.program.float,
            &inputs,
            map.out.var.raw(),
            &mut new_slot,
        ) {
            self.push(Instruction::Scalar(instruction));
        }
        if map.formula.uses(ElementType::F16) {
            self.push(Instruction::Collect);
        }
    }
}
