//! Steps whose places are known only at run time, and whose messages are planned then.

use smallvec::SmallVec;
use vertices::kernel::{Kernel, Operand, mix};

use super::machine::Machine;
use super::pool::Worker;
use super::tiles::CopyPlan;
use crate::array::{bits_of, decode};
use crate::buffer::Buffer;
use crate::graph::{Copy, Indexed, Map};
use crate::{Error, Result, Tensor};

impl Machine<'_> {
    /// The view with its run-time indices read.
    pub(super) fn resolve(&self, view: &Tensor, step: &str) -> Result<Tensor> {
        let mut positions = Vec::new();
        for shift in &view.shifts {
            let index = decode(shift.index.ty, self.memory.element(&shift.index)) as i64;
            let position = u64::try_from(index.saturating_add(shift.bias))
                .ok()
                .filter(|&position| position < shift.choices);
            positions.push(position.ok_or_else(|| {
                let (low, high) =
                    (-i128::from(shift.bias), i128::from(shift.choices - 1) - i128::from(shift.bias));
                Error::fault(
                    step,
                    format!(
                        "the index `{}` is {index}, which is out of range for `{}`",
                        shift.index.name, view.name
                    ),
                )
                .with_help(format!("here it must be from {low} to {high}"))
            })?);
        }
        Ok(view.shifted(&positions))
    }

    /// The table's row for each index, unless it is out of range.
    fn hits(&self, indexed: &Indexed) -> Result<Vec<Option<u64>>> {
        let indices = self.memory.read(&indexed.indices)?;
        let row = |bytes: &[u8]| u64::try_from(decode(indexed.indices.ty, bits_of(bytes)) as i64).ok();
        Ok(indices
            .chunks_exact(4)
            .map(|bytes| row(bytes).filter(|&row| row < indexed.table.shape()[0] as u64))
            .collect())
    }

    pub(super) fn gather(&mut self, indexed: &Indexed) -> Result<()> {
        const PLANNED_AT_ONCE: usize = 4096;
        let (Indexed { table, rows, .. }, hits) = (indexed, self.hits(indexed)?);
        if hits.contains(&None) {
            self.memory.write(rows, &Buffer::try_zeroed(rows.bytes() as usize, &rows.name)?);
        }
        let copy = |(number, hit): (u64, Option<u64>)| {
            hit.map(|hit| Copy {
                dst: rows.narrow(0, number..number + 1),
                src: table.narrow(0, hit..hit + 1),
            })
        };
        let mut copies = (0..).zip(hits).filter_map(copy).peekable();
        while copies.peek().is_some() {
            CopyPlan::new(copies.by_ref().take(PLANNED_AT_ONCE), rows.var, self.context.layouts)
                .run(self.context, &mut self.memory);
        }
        Ok(())
    }

    /// Adds each given row to the table's, in order, so that repeated indices add up.
    pub(super) fn scatter(
        &mut self,
        indexed: &Indexed,
        update: &Map,
        kernel: &Kernel,
        key: u64,
        name: &str,
    ) -> Result<()> {
        let Indexed { table, rows, .. } = indexed;
        let (hits, given) = (self.hits(indexed)?, self.memory.read(rows)?);
        let width = rows.shape()[1];
        let mut uniforms = Vec::new();
        for (number, (hit, given)) in hits.into_iter().zip(given.chunks(width * rows.ty.size())).enumerate() {
            let Some(view) = hit.map(|hit| table.narrow(0, hit..hit + 1)) else { continue };
            let mut row = self.memory.read(&view)?;
            let scalar = |input: &Tensor| match input.var {
                var if var == table.var => bits_of(&row),
                var if var == rows.var => bits_of(given),
                _ => self.memory.element(input),
            };
            let scalars: SmallVec<[u32; 3]> = update.inputs_where(true).map(scalar).collect();
            let operand =
                |input: &Tensor| if input.var == table.var { Operand::Out } else { Operand::Bytes(given) };
            let inputs: SmallVec<[Operand; 2]> = update.inputs_where(false).map(operand).collect();
            uniforms.clear();
            let run = |worker: &mut Worker| {
                kernel.bind(&scalars, mix(key, number as u64), &mut uniforms)?;
                kernel.run(&mut worker.scratch, &uniforms, &inputs, &mut row, 0, 1)
            };
            self.context.pool.with_worker(run).map_err(|fault| Error::fault(name, fault))?;
            self.memory.write(&view, &row);
        }
        Ok(())
    }
}
