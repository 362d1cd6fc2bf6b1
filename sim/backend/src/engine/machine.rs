//! One replica running its code.

use traces::path::Path;
use traces::profile::Warning;
use vertices::kernel::{Fault, scalar};

use super::code::{FlatCode, Instruction, LoopBody, Trips};
use super::context::RunContext;
use super::memory::ReplicaMemory;
use super::queue::Queue;
use super::rounding_keys::RoundingKeys;
use super::surprises::{Moment, all_finite};
use super::trips::{count_trips, wrap_warning};
use crate::array::decode;
use crate::error::{Error, ErrorKind, Result};
use crate::interrupt;
use crate::tensor::Tensor;

pub(super) struct Machine<'a> {
    pub context: &'a RunContext<'a>,
    code: &'a FlatCode<'a>,
    replica: u64,
    next: usize,
    loops: Vec<LoopState>,
    /// How many trips of the enclosing steady loops this one stands for.
    weight: u64,
    /// How often each instruction has run, of those that leave the inner loop.
    executions: Vec<u64>,
    /// This is the latest of those.
    pub moment: Moment<'a>,
    pub keys: RoundingKeys<'a>,
    pub memory: ReplicaMemory<'a>,
    pub queue: Queue<'a>,
    pub path: Path,
    pub warnings: Vec<Warning>,
}

#[derive(Clone, Copy, Default)]
struct LoopState {
    done: u64,
    trips: u64,
    budget: u64,
    outer_weight: u64,
    has_wrapped: bool,
}

impl<'a> Machine<'a> {
    pub fn new(
        context: &'a RunContext<'a>,
        code: &'a FlatCode<'a>,
        replica: u64,
        memory: ReplicaMemory<'a>,
        sites: usize,
    ) -> Self {
        Self {
            context,
            code,
            replica,
            next: 0,
            weight: 1,
            loops: code
                .loops
                .iter()
                .map(|looping| LoopState { budget: looping.budget, ..LoopState::default() })
                .collect(),
            executions: vec![0; code.instructions.len()],
            moment: Moment { order: 0, step: "", execution: 0 },
            keys: RoundingKeys::new(context, replica),
            memory,
            queue: Queue::new(context),
            path: Path::new(sites),
            warnings: Vec::new(),
        }
    }

    /// Runs to the next collective and returns its number, or runs to the end.
    pub fn resume(&mut self) -> Result<Option<usize>> {
        let stop = self.interpret();
        // Queued work is earlier in the program, so a fault in it comes first.
        self.queue.flush(&mut self.memory)?;
        stop
    }

    fn interpret(&mut self) -> Result<Option<usize>> {
        let code = self.code;
        loop {
            let spun = self.spin();
            let (instruction, name) = (code.instructions[self.next], &code.origins[self.next]);
            spun.map_err(|fault| Error::fault(name, fault))?;
            self.executions[self.next] += 1;
            self.moment =
                Moment { order: self.moment.order + 1, step: name, execution: self.executions[self.next] };
            self.next += 1;
            match instruction {
                Instruction::Task(task) => {
                    self.perform(&code.tasks[task as usize])?;
                    self.context.sightings.collect(self.moment);
                }
                Instruction::Collect => self.context.sightings.collect(self.moment),
                Instruction::Watch(view) => self.require_finite(code.watched[view as usize])?,
                Instruction::Require { requirement, slot } => {
                    let requirement = &code.requirements[requirement as usize];
                    let value = decode(requirement.value.ty, self.memory.slots[slot as usize]);
                    requirement.check(value as i64, name)?;
                }
                Instruction::Release(var) => self.queue.release(&mut self.memory, var),
                Instruction::Enter(number) => self.enter(number as usize, name)?,
                Instruction::Progress(number) => {
                    let LoopState { done, trips, .. } = self.loops[number as usize];
                    let tested = matches!(code.loops[number as usize].trips, Trips::Tested { .. });
                    if let (Some(report), 0) = (&self.context.options.progress, self.replica) {
                        report(done + u64::from(!tested), (!tested).then_some(trips));
                    }
                }
                Instruction::Leave(number) => self.weight = self.loops[number as usize].outer_weight,
                Instruction::Rendezvous(rendezvous) => return Ok(Some(rendezvous as usize)),
                Instruction::Test { .. } if self.context.options.max_cycles.is_some() => {
                    return Err(self.context.options.past_the_limit());
                }
                Instruction::Test { .. } => {
                    return Err(Error::fault(name, "the loop never ends")
                        .with_help("nothing in it changes its predicate"));
                }
                _ => {
                    self.next -= 1;
                    return Ok(None);
                }
            }
        }
    }

    /// Runs scalar code and control flow, up to an instruction that needs more, or that cannot go on.
    fn spin(&mut self) -> Result<(), Fault> {
        let (code, slots, loops) = (self.code, &mut self.memory.slots[..], &mut self.loops[..]);
        let (instructions, interrupt) = (&code.instructions[..], &self.context.workers.pool.interrupt);
        let mut next = self.next;
        let result = loop {
            next = match instructions[next] {
                Instruction::Scalar(ref scalar) => match scalar.execute(slots, 0) {
                    Ok(()) => next + 1,
                    fault => break fault,
                },
                Instruction::Next { looping, top } => {
                    let state = &mut loops[looping as usize];
                    interrupt.check();
                    state.done += 1;
                    if state.done < state.trips { top as usize } else { next + 1 }
                }
                Instruction::Jump(target) => target as usize,
                Instruction::Part(number) => {
                    let part = &code.parts[number as usize];
                    // The one trip of a steady loop stands for every round, so it runs every part.
                    let is_steady = matches!(code.loops[part.looping].body, LoopBody::Steady);
                    if is_steady || part.rounds.contains(&loops[part.looping].done) {
                        next + 1
                    } else {
                        part.end
                    }
                }
                Instruction::Once { slot, end } => match std::mem::replace(&mut slots[slot as usize], 1) {
                    0 => next + 1,
                    _ => end as usize,
                },
                Instruction::Test { looping, slot, expected } => {
                    let (state, looping) = (&mut loops[looping as usize], &code.loops[looping as usize]);
                    if (slots[slot as usize] != 0) != expected {
                        if let Trips::Tested { site } = looping.trips {
                            self.path.record_many(site, state.done, self.weight);
                        }
                        looping.exit
                    } else if matches!(looping.body, LoopBody::Steady) || state.budget == 0 {
                        break Ok(());
                    } else {
                        interrupt.check();
                        (state.done, state.budget) = (state.done + 1, state.budget - 1);
                        next + 1
                    }
                }
                Instruction::Switch(number) => {
                    let switch = &code.switches[number as usize];
                    let found =
                        switch.cases.binary_search_by_key(&slots[switch.slot as usize], |case| case.0);
                    let arm = found.map_or(switch.cases.len(), |case| switch.cases[case].1);
                    self.path.record_many(switch.site, arm as u64, self.weight);
                    switch.arms[arm]
                }
                _ => break Ok(()),
            }
        };
        self.next = next;
        result
    }

    fn enter(&mut self, number: usize, name: &str) -> Result<()> {
        let looping = &self.code.loops[number];
        self.loops[number].done = 0;
        let trips = match looping.trips {
            Trips::Tested { .. } => return Ok(()),
            Trips::Fixed(trips) => trips,
            Trips::Counted { site, counter, limit } => {
                let limit = self.memory.slots[limit as usize];
                let (trips, wraps) = count_trips(counter, limit, name)?;
                if wraps && !std::mem::replace(&mut self.loops[number].has_wrapped, true) {
                    self.warnings.push(wrap_warning(counter, limit, trips, name));
                }
                self.path.record_many(site, trips, self.weight);
                trips
            }
        };
        let state = &mut self.loops[number];
        state.trips = trips;
        if self.context.options.max_cycles.is_some() {
            state.budget =
                state.budget.checked_sub(trips).ok_or_else(|| self.context.options.past_the_limit())?;
        }
        match &looping.body {
            LoopBody::General if trips > 0 => {}
            LoopBody::Steady if trips > 0 => {
                (state.trips, state.outer_weight) = (1, self.weight);
                self.weight = self.weight.saturating_mul(trips);
            }
            LoopBody::Scalar(body) => {
                let ran = repeat(body, &mut self.memory.slots, trips);
                ran.map_err(|(at, fault)| Error::fault(&self.code.origins[self.next + at], fault))?;
                self.next = looping.exit;
            }
            _ => self.next = looping.exit,
        }
        Ok(())
    }

    fn require_finite(&mut self, view: &Tensor) -> Result<()> {
        self.make_ready(&[view.var])?;
        let is_finite = match view.var_len {
            1 => decode(view.ty, self.memory.element(view)).is_finite(),
            _ => all_finite(view.ty, &self.memory.read(&self.resolve(view, self.moment.step)?)?),
        };
        if is_finite {
            return Ok(());
        }
        Err(Error::new(
            ErrorKind::Fault,
            format!("the output `{}` stops being finite at {}", view.name, self.moment),
        ))
    }
}

/// A fault comes with its instruction's place in the body.
#[inline(never)]
fn repeat(body: &[scalar::ScalarInstruction], slots: &mut [u32], trips: u64) -> Result<(), (usize, Fault)> {
    const UNCHECKED_TRIPS: u64 = 1 << 12;
    for first in (0..trips).step_by(UNCHECKED_TRIPS as usize) {
        interrupt::check();
        for _ in 0..UNCHECKED_TRIPS.min(trips - first) {
            for (at, instruction) in body.iter().enumerate() {
                instruction.execute(slots, 0).map_err(|fault| (at, fault))?;
            }
        }
    }
    Ok(())
}
