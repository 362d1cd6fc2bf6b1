//! One replica running its code.

use traces::path::Path;
use traces::profile::Warning;
use traces::text::grouped;
use vertices::kernel::{Fault, mix, scalar};

use super::Context;
use super::code::{Body, Code, Instruction, Trips};
use super::memory::Memory;
use super::queue::Queue;
use super::surprises::{Moment, all_finite};
use crate::array::decode;
use crate::graph::{Counter, StepId, Tensor};
use crate::{Error, ErrorKind, Result, interrupt};

pub(super) struct Machine<'a> {
    pub context: &'a Context<'a>,
    code: &'a Code<'a>,
    replica: u64,
    next: usize,
    loops: Vec<LoopState>,
    /// How many trips of the enclosing steady loops this one stands for.
    weight: u64,
    /// How often each instruction has run, of those that leave the inner loop.
    executions: Vec<u64>,
    /// The latest of those.
    pub moment: Moment<'a>,
    /// By the name of a step and the number of its part.
    roundings: rustc_hash::FxHashMap<(&'a str, usize), Roundings>,
    pub memory: Memory<'a>,
    pub queue: Queue<'a>,
    pub path: Path,
    pub warnings: Vec<Warning>,
}

/// How often one part of a named step has drawn random bits since the optimizers last took a step.
struct Roundings {
    /// A hash of the name and the part.
    identity: u64,
    /// A hash of the optimizers' counts of steps.
    epoch: u64,
    count: u64,
}

#[derive(Clone, Copy, Default)]
struct LoopState {
    done: u64,
    trips: u64,
    budget: u64,
    outer_weight: u64,
}

impl<'a> Machine<'a> {
    pub fn new(
        context: &'a Context<'a>,
        code: &'a Code<'a>,
        replica: u64,
        memory: Memory<'a>,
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
            roundings: Default::default(),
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
                Instruction::Release(var) => self.queue.release(&mut self.memory, var as usize),
                Instruction::Enter(number) => self.enter(number as usize, name)?,
                Instruction::Progress(number) => {
                    let LoopState { done, trips, .. } = self.loops[number as usize];
                    let tested = matches!(code.loops[number as usize].trips, Trips::Tested { .. });
                    if let (Some(report), 0) = (&self.context.options.progress, self.replica) {
                        report(done + u64::from(!tested), (!tested).then_some(trips));
                    }
                }
                Instruction::Leave(number) => self.weight = self.loops[number as usize].outer_weight,
                Instruction::Meet(meeting) => return Ok(Some(meeting as usize)),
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
        let (instructions, interrupt) = (&code.instructions[..], &self.context.pool.interrupt);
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
                    } else if matches!(looping.body, Body::Steady) || state.budget == 0 {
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
                let trips = self.count_trips(counter, self.memory.slots[limit as usize], name)?;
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
            Body::General if trips > 0 => {}
            Body::Steady if trips > 0 => {
                (state.trips, state.outer_weight) = (1, self.weight);
                self.weight = self.weight.saturating_mul(trips);
            }
            Body::Scalar(body) => {
                let ran = repeat(body, &mut self.memory.slots, trips);
                ran.map_err(|(at, fault)| Error::fault(&self.code.origins[self.next + at], fault))?;
                self.next = looping.exit;
            }
            _ => self.next = looping.exit,
        }
        Ok(())
    }

    fn count_trips(&mut self, counter: &Counter, limit: u32, name: &str) -> Result<u64> {
        let [from, to] = [counter.initial, limit].map(|bits| decode(counter.limit.ty, bits) as i64);
        let step = i64::from(counter.step as i32);
        let Some(trips) = trips_to(limit.wrapping_sub(counter.initial), counter.step) else {
            return Err(Error::fault(
                name,
                format!("the loop never ends: from {from} in steps of {step}, its count never equals {to}"),
            )
            .with_help("the test is `count != limit`, so the steps must land on the limit"));
        };
        if [step, counter.step.into()]
            .iter()
            .all(|&step| i128::from(step) * i128::from(trips) != i128::from(to - from))
        {
            let message = format!(
                "`{name}` counts from {from} in steps of {step}, and reaches {to} only by wrapping round, after {} trips",
                grouped(trips)
            );
            if !self.warnings.iter().any(|warning| warning.message.starts_with(&format!("`{name}` "))) {
                self.warnings.push(Warning { code: "loop_wraps".to_owned(), message });
            }
        }
        Ok(trips)
    }

    fn require_finite(&mut self, view: &Tensor) -> Result<()> {
        self.settle(&[view.var])?;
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

    /// The key of stochastic rounding for this execution of a step's part. It follows the step's name,
    /// which no mapping and no other op changes. Executions are counted from the last optimizer step, whose
    /// number is saved with the state, so a resumed run draws the bits that one long run would.
    pub fn rounding_key(&mut self, step: StepId, name: &'a str, part: usize) -> u64 {
        let graph = self.context.graph;
        if !graph.float.stochastic {
            return 0;
        }
        let counts = graph.step_counters.iter().map(|&counter| u64::from(self.memory.slots[counter]));
        let epoch =
            counts.fold(0, |epoch, count| if epoch == 0 && count == 0 { 0 } else { mix(epoch, count) });
        let identity = || name.bytes().map(u64::from).fold(part as u64, mix);
        let drawn = self.roundings.entry((name, part)).or_insert_with(|| Roundings {
            identity: identity(),
            epoch,
            count: 0,
        });
        drawn.count = if std::mem::replace(&mut drawn.epoch, epoch) == epoch { drawn.count + 1 } else { 1 };
        let replica = if graph.steps[step].shared_rounding { 0 } else { self.replica };
        let seed = self.context.options.seed.unwrap_or(graph.seed);
        [drawn.identity, drawn.count, replica].into_iter().fold(seed ^ epoch, mix)
    }
}

/// A fault comes with its instruction's place in the body.
#[inline(never)]
fn repeat(body: &[scalar::Instruction], slots: &mut [u32], trips: u64) -> Result<(), (usize, Fault)> {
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

/// The least `n` with `n * step == distance`, modulo 2^32.
fn trips_to(distance: u32, step: u32) -> Option<u64> {
    if distance == 0 {
        return Some(0);
    }
    let twos = step.trailing_zeros();
    if distance.trailing_zeros() < twos {
        return None;
    }
    // Each round of Newton's method doubles the correct bits of an odd number's inverse.
    let odd = step >> twos;
    let inverse =
        (0..4).fold(odd, |inverse, _| inverse.wrapping_mul(2u32.wrapping_sub(odd.wrapping_mul(inverse))));
    Some(((distance >> twos).wrapping_mul(inverse) & (u32::MAX >> twos)).into())
}

#[cfg(test)]
mod tests {
    use super::trips_to;

    #[test]
    fn trips_follow_the_wrapping_count() {
        assert_eq!(trips_to(0, 0), Some(0));
        assert_eq!(trips_to(10u32.wrapping_neg(), 2u32.wrapping_neg()), Some(5));
        assert_eq!(trips_to(9, 2), None);
        assert_eq!(trips_to(9, 0), None);
        assert_eq!(trips_to(10, 3), Some(2_863_311_534));
    }
}
