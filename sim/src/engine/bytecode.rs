//! The needed steps as flat code with an explicit program counter, so that a replica can pause at a collective.

use std::sync::Arc;

use isa::ElementType;
use rustc_hash::FxHashMap;
use vertices::kernel::scalar;

use super::Context;
use super::floor::most_trips;
use super::needed::Needed;
use super::task::{Task, Tasks};
use crate::Tensor;
use crate::compile::{Executable, Item, Kind};
use crate::graph::{Action, Counter, Exchange, Map, StepId, VarId};

pub(super) struct Code<'a> {
    pub instructions: Vec<Instruction>,
    /// For each instruction, the step that it came from.
    pub origins: Vec<Arc<str>>,
    pub tasks: Vec<Task<'a>>,
    pub loops: Vec<Loop<'a>>,
    pub switches: Vec<Switch>,
    pub meetings: Vec<Meeting<'a>>,
    /// The slots' first values.
    pub slots: Vec<u32>,
}

#[derive(Clone, Copy)]
pub(super) enum Instruction {
    Scalar(scalar::Instruction),
    /// Starts a loop, or jumps past it if it makes no trips.
    Enter(u32),
    /// Ends a trip of a loop whose trips are known.
    Next {
        looping: u32,
        top: u32,
    },
    /// Leaves a loop unless the slot is as expected.
    Test {
        looping: u32,
        slot: u32,
        expected: bool,
    },
    Jump(u32),
    Switch(u32),
    Task(u32),
    Release(u32),
    Progress(u32),
    Meet(u32),
    Stop,
}

pub(super) struct Loop<'a> {
    pub trips: Trips<'a>,
    /// The first instruction after it.
    pub exit: usize,
    /// Its trips change no needed value.
    pub idle: bool,
    /// The most trips that it can make, over the whole run, within `--max-cycles`.
    pub budget: u64,
}

pub(super) enum Trips<'a> {
    Fixed(u64),
    Counted { site: usize, counter: &'a Counter, limit: u32 },
    Tested { site: usize },
}

pub(super) struct Switch {
    pub site: usize,
    pub slot: u32,
    /// Each case's bits with its arm, in order of bits. The last arm is the default.
    pub cases: Vec<(u32, usize)>,
    pub arms: Vec<usize>,
}

pub(super) struct Meeting<'a> {
    pub name: Arc<str>,
    pub step: StepId,
    /// `None` if the replicas only have to get here together.
    pub exchange: Option<&'a Exchange>,
}

impl<'a> Code<'a> {
    pub fn compile(
        context: &'a Context<'a>,
        executable: &'a Executable<'a>,
        needed: &Needed,
        apart: bool,
    ) -> Self {
        let graph = executable.graph;
        let mut releases: FxHashMap<usize, Vec<VarId>> = FxHashMap::default();
        for var in
            (0..graph.variables.len()).filter(|&var| needed.variables[var] && graph.variables[var].len > 1)
        {
            executable.liveness.spans[var]
                .iter()
                .for_each(|span| releases.entry(span.1).or_default().push(var));
        }
        let code = Self {
            instructions: Vec::new(),
            origins: Vec::new(),
            tasks: Vec::new(),
            loops: Vec::new(),
            switches: Vec::new(),
            meetings: Vec::new(),
            slots: vec![0; graph.variables.len()],
        };
        let tasks = Tasks::new(context);
        let mut compiler =
            Compiler { executable, needed, apart, releases, tasks, code, name: "".into(), depth: 0 };
        compiler.block(&executable.items);
        compiler.push(Instruction::Stop);
        Self { tasks: compiler.tasks.into_list(), ..compiler.code }
    }
}

struct Compiler<'a, 'n> {
    executable: &'a Executable<'a>,
    needed: &'n Needed,
    /// Replicas are simulated one by one, so they must meet at every collective.
    apart: bool,
    /// The variables that die at each position.
    releases: FxHashMap<usize, Vec<VarId>>,
    tasks: Tasks<'a>,
    code: Code<'a>,
    name: Arc<str>,
    depth: usize,
}

impl<'a> Compiler<'a, '_> {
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
                self.push(Instruction::Release(var as u32));
            }
        }
    }

    fn item(&mut self, item: &'a Item<'a>) {
        let budget =
            |blocks: [&[Item]; 2]| most_trips(self.executable, blocks, self.tasks.context.options.max_cycles);
        match &item.kind {
            Kind::Step { step, name, .. } => {
                self.name = name.clone();
                self.step(*step);
            }
            Kind::Define(_) => {}
            Kind::Scope { body, .. } | Kind::Free(body) => self.block(body),
            Kind::Repeat { count, body } => {
                self.counted(Trips::Fixed(*count), budget([body, &[]]), None, body)
            }
            Kind::While { site, name, looping, test, body } => {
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
                let number = self.enter(Trips::Tested { site }, budget);
                let top = self.here();
                self.block(test);
                let slot = self.slot_of(&looping.predicate);
                self.name = name.clone();
                self.push(Instruction::Test { looping: number as u32, slot, expected: looping.expected });
                self.block(body);
                self.code.loops[number].idle = self.here() == top + 1;
                self.leave(number, top, Instruction::Jump(top as u32));
            }
            Kind::Switch { site, name, control, cases, arms } => {
                self.name = name.clone();
                let slot = self.slot_of(control);
                let mut cases: Vec<_> =
                    cases.iter().map(|&case| crate::array::wrap(control.ty, case)).zip(0..).collect();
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

    fn counted(&mut self, trips: Trips<'a>, budget: u64, advance: Option<StepId>, body: &'a [Item<'a>]) {
        let number = self.enter(trips, budget);
        let top = self.here();
        advance.into_iter().for_each(|advance| self.step(advance));
        let first = self.here();
        self.block(body);
        self.code.loops[number].idle = self.here() == first;
        self.leave(number, top, Instruction::Next { looping: number as u32, top: top as u32 });
    }

    fn enter(&mut self, trips: Trips<'a>, budget: u64) -> usize {
        self.code.loops.push(Loop { trips, exit: 0, idle: false, budget });
        self.push(Instruction::Enter(self.code.loops.len() as u32 - 1));
        self.depth += 1;
        self.code.loops.len() - 1
    }

    fn leave(&mut self, number: usize, top: usize, back: Instruction) {
        self.depth -= 1;
        let slow =
            |instruction: &Instruction| matches!(instruction, Instruction::Task(_) | Instruction::Enter(_));
        if self.depth == 0
            && self.tasks.context.options.progress.is_some()
            && self.code.instructions[top..].iter().any(slow)
        {
            self.push(Instruction::Progress(number as u32));
        }
        self.push(back);
        self.code.loops[number].exit = self.here();
    }

    /// A slot that holds this one-element view's value.
    fn slot_of(&mut self, view: &'a Tensor) -> u32 {
        if view.var_len == 1 {
            return view.var as u32;
        }
        self.code.slots.push(0);
        let slot = self.code.slots.len() - 1;
        let task = self.tasks.load_slot(view, slot, &self.name);
        self.push(Instruction::Task(task as u32));
        slot as u32
    }

    fn step(&mut self, step: StepId) {
        let (action, needed) = (&self.executable.graph.steps[step].action, self.needed.steps[step]);
        match action {
            Action::Collective(exchange) if needed || self.apart => {
                self.code.meetings.push(Meeting {
                    name: self.name.clone(),
                    step,
                    exchange: needed.then_some(exchange),
                });
                self.push(Instruction::Meet(self.code.meetings.len() as u32 - 1));
            }
            _ if !needed => {}
            Action::Map(maps) if maps.iter().all(|map| self.is_scalar(map)) => {
                maps.iter().for_each(|map| self.scalar(map))
            }
            Action::Copy(copies)
                if copies
                    .iter()
                    .all(|c| [&c.dst, &c.src].iter().all(|t| t.var_len == 1 && t.shifts.is_empty())) =>
            {
                copies.iter().for_each(|copy| self.scalar(&super::task::as_map(copy)));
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
        let rounds = self.executable.graph.float.stochastic
            && map.formula.nodes.iter().any(|node| node.ty == ElementType::F16);
        !rounds && map.inputs.iter().chain([&map.out]).all(|tensor| tensor.var_len == 1)
    }

    fn scalar(&mut self, map: &Map) {
        let inputs: Vec<u32> = map.inputs.iter().map(|input| input.var as u32).collect();
        let slots = &mut self.code.slots;
        let mut new_slot = |bits: u32| {
            slots.push(bits);
            slots.len() as u32 - 1
        };
        for instruction in scalar::compile(
            &map.formula,
            self.executable.graph.float,
            &inputs,
            map.out.var as u32,
            &mut new_slot,
        ) {
            self.push(Instruction::Scalar(instruction));
        }
    }
}
