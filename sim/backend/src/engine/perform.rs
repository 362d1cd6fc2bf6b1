//! Carries out a task on one replica.

use smallvec::SmallVec;

use super::arrays::{multiply_arrays, sum_partials};
use super::machine::Machine;
use super::task::{Task, TaskKind};
use super::tiles::{CopyPlan, generate, multiply, pool, reduce};
use crate::error::{Error, Result};
use crate::ids::VarId;
use crate::program::TensorCopy;

impl<'a> Machine<'a> {
    pub(super) fn perform(&mut self, task: &'a Task<'a>) -> Result<()> {
        self.make_ready(&task.work.ready)?;
        if let Some(var) = task.work.overwritten {
            self.finish_queued(&[var])?;
            self.memory.allocate_to_overwrite(var)?;
        }
        let (context, name) = (self.context, &*task.name);
        let key = self.keys.next(task.step, name, task.part, &self.memory.slots);
        let memory = &mut self.memory;
        let faulted = |fault| Error::fault(name, fault);
        match &task.work.kind {
            TaskKind::Aligned { map, scalars } => {
                let scalars: SmallVec<[u32; 8]> =
                    scalars.iter().map(|scalar| memory.element(scalar)).collect();
                self.queue.push(memory, map, self.moment, &scalars, key)?;
            }
            TaskKind::SharedBytes(copy)
                if [copy.out, copy.inputs[0]].iter().any(|&var| self.queue.touches(var)) =>
            {
                self.queue.push(memory, copy, self.moment, &[], key)?
            }
            TaskKind::SharedBytes(copy) => memory.share_bytes(copy.inputs[0], copy.out),
            TaskKind::ArrayMap(map) => map.run(context, memory, key).map_err(faulted)?,
            TaskKind::ArrayMultiply(amp) => multiply_arrays(context, memory, amp)?,
            TaskKind::PartialSums(stage, cast) => {
                sum_partials(context, memory, stage, cast, key).map_err(faulted)?
            }
            TaskKind::Map(plan) => plan.run(context, memory, key).map_err(faulted)?,
            TaskKind::Copy(plan) => plan.run(context, memory),
            TaskKind::DynamicCopy(TensorCopy { dst, src, .. }) => {
                let copy = TensorCopy::new(self.resolve(dst, name)?, self.resolve(src, name)?);
                CopyPlan::new([copy], dst.var, context.layouts).run(context, &mut self.memory);
            }
            TaskKind::Reduce(stage, plan, cast) => {
                reduce(context, memory, stage, plan, cast, key).map_err(faulted)?
            }
            TaskKind::Amp(amp, plan) => multiply(context, memory, amp, plan, key),
            TaskKind::Pooling(step, cast) => pool(context, memory, step, cast, key).map_err(faulted)?,
            TaskKind::Generate(step) => generate(context, memory, step, name)?,
            TaskKind::LoadSlot(view, slot) => memory.slots[*slot] = memory.element(view),
            TaskKind::Gather(indexed) => self.gather(indexed, name)?,
            TaskKind::Scatter(indexed, update, kernel) => self.scatter(indexed, update, kernel, key, name)?,
        }
        Ok(())
    }

    /// Puts these variables in memory, with their queued work done.
    pub(super) fn make_ready(&mut self, variables: &[VarId]) -> Result<()> {
        self.finish_queued(variables)?;
        variables.iter().try_for_each(|&var| self.memory.allocate(var))
    }

    fn finish_queued(&mut self, variables: &[VarId]) -> Result<()> {
        let is_queued = variables.iter().any(|&var| self.queue.touches(var));
        if is_queued { self.queue.flush(&mut self.memory) } else { Ok(()) }
    }
}
