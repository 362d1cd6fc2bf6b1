//! Steps whose places are known only at run time, and whose messages are planned then.

use smallvec::SmallVec;
use vertices::kernel::{Kernel, Operand, mix};

use super::machine::Machine;
use super::tiles::CopyPlan;
use super::workers::Workspace;
use crate::array::{bits_of, decode};
use crate::buffer::Buffer;
use crate::error::{Error, Result};
use crate::program::{Indexed, Map, Requirement, TensorCopy};
use crate::tensor::Tensor;

impl Machine<'_> {
    /// The view with its run-time indices read.
    pub(super) fn resolve(&self, view: &Tensor, step: &str) -> Result<Tensor> {
        let mut positions = Vec::new();
        for shift in &view.shifts {
            let index = decode(shift.index.ty, self.memory.element(&shift.index)) as i64;
            if !shift.allowed().contains(&index) {
                Requirement::index(&shift.index, view, shift.allowed()).check(index, step)?;
            }
            positions.push(index.wrapping_add(shift.bias) as u64);
        }
        Ok(view.shifted(&positions))
    }

    /// The table's row for each index, or none for one that is out of range and is to be skipped.
    fn hits(&self, indexed: &Indexed, step: &str) -> Result<Vec<Option<u64>>> {
        let requirement = Requirement::rows(&indexed.indices, &indexed.table);
        let row = |bytes: &[u8]| match decode(indexed.indices.ty, bits_of(bytes)) as i64 {
            row if indexed.skips_out_of_range && !requirement.allowed.contains(&row) => Ok(None),
            row => requirement.check(row, step).map(|()| Some(row as u64)),
        };
        self.memory.read(&indexed.indices)?.chunks_exact(indexed.indices.ty.size()).map(row).collect()
    }

    pub(super) fn gather(&mut self, indexed: &Indexed, name: &str) -> Result<()> {
        const PLANNED_AT_ONCE: usize = 4096;
        let (Indexed { table, rows, .. }, hits) = (indexed, self.hits(indexed, name)?);
        if hits.contains(&None) {
            self.memory.write(rows, &Buffer::try_zeroed(rows.bytes() as usize, &rows.name)?);
        }
        let copy = |(number, hit): (u64, Option<u64>)| {
            hit.map(|hit| TensorCopy::new(rows.narrow(0, number..number + 1), table.narrow(0, hit..hit + 1)))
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
        let (hits, given) = (self.hits(indexed, name)?, self.memory.read(rows)?);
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
            let run = |workspace: &mut Workspace| {
                kernel.bind(&scalars, mix(key, number as u64), &mut uniforms)?;
                kernel.run(&mut workspace.scratch, &uniforms, &inputs, &mut row, 0, 1)
            };
            self.context.workers.with_workspace(run).map_err(|fault| Error::fault(name, fault))?;
            self.memory.write(&view, &row);
        }
        Ok(())
    }
}
