//! `gather`, and its gradient `sparse_accumulate`.

use backend::array::decode;
use backend::error::{Error, Result};
use backend::geometry::{Layout, even_cuts};
use backend::program::{Action, Indexed, Requirement};
use backend::tensor::Tensor;
use isa::ElementType::{I32, U32};
use strum::{IntoStaticStr, VariantArray, VariantNames};
use vertices::cost::Work;

use super::accumulate::Accumulation;
use super::constant::constant_bits;
use super::scaled_add::axpy_expr;
use crate::graph::{Graph, Scalar};

/// What an index that is negative or too large does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, VariantArray, VariantNames)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum OutOfRange {
    /// It stops the run.
    Fault,
    /// It gathers zeros, and its update is skipped, as on the chip.
    Ignore,
}

super::choice::named_choice!(OutOfRange);

impl Graph {
    /// `numpy.take`. An index out of range is a fault.
    pub fn gather(&mut self, out: &Tensor, x: &Tensor, indices: &Tensor, axis: isize) -> Result<()> {
        self.gather_with(out, x, indices, axis, OutOfRange::Fault)
    }

    /// [`Graph::gather`], with a choice of what an index out of range does.
    pub fn gather_with(
        &mut self,
        out: &Tensor,
        x: &Tensor,
        indices: &Tensor,
        axis: isize,
        out_of_range: OutOfRange,
    ) -> Result<()> {
        self.op("gather", |graph| {
            graph.check_operand("out", out)?;
            graph.check_operand("x", x)?;
            x.check_type_of("out", out)?;
            let x = graph.saved_from(out, x)?;
            let Some(indexed) = graph.indexed(&x, ("out", out), indices, axis, out_of_range)? else {
                return Ok(());
            };
            if x.elements() == 0 {
                return graph.set(out, 0, Work::Fill(out.ty));
            }
            graph.emit(Action::Indexed(Box::new(indexed)));
            Ok(())
        })
    }

    /// Slice `indices[j]` of `accum` gains `factor` times slice `j` of `update`. An index out of range is a fault.
    pub fn sparse_accumulate(
        &mut self,
        kind: Accumulation,
        accum: &Tensor,
        update: &Tensor,
        indices: &Tensor,
        axis: isize,
        factor: impl Into<Scalar>,
    ) -> Result<()> {
        self.sparse_accumulate_with(kind, accum, update, indices, axis, factor, OutOfRange::Fault)
    }

    /// [`Graph::sparse_accumulate`], with a choice of what an index out of range does.
    #[allow(clippy::too_many_arguments)]
    pub fn sparse_accumulate_with(
        &mut self,
        kind: Accumulation,
        accum: &Tensor,
        update: &Tensor,
        indices: &Tensor,
        axis: isize,
        factor: impl Into<Scalar>,
        out_of_range: OutOfRange,
    ) -> Result<()> {
        let factor = factor.into();
        self.op("sparse_accumulate", |graph| {
            if !matches!(kind, Accumulation::Add | Accumulation::DampenedAdd) {
                return Err(Error::invalid(format!("`sparse_accumulate` has no kind `{}`", kind.name()))
                    .with_help("use `add` or `dampened_add`")
                    .at("kind"));
            }
            graph.check_accumulation(accum, update, &factor)?;
            let factor = match factor {
                // Unlike a scaled add, PopART stores this constant in the accumulator's type.
                Scalar::Constant(value) => Scalar::Constant(graph.rounded_factor(value, accum.ty)?),
                tensor => tensor,
            };
            let update = graph.saved_from(accum, update)?;
            let indexed = graph.indexed(accum, ("update", &update), indices, axis, out_of_range)?;
            let Some(indexed) = indexed.filter(|_| accum.elements() > 0) else { return Ok(()) };
            let Indexed { table, rows, indices, .. } = &indexed;
            let (first, given) = (table.narrow(0, 0..1), rows.narrow(0, 0..1));
            let work = Work::MultiUpdateAdd { ty: accum.ty, offsets: indices.elements() };
            let factor = match factor {
                // Kept apart from the two rows, which are replaced for each index.
                Scalar::Tensor(factor) => {
                    let apart = graph.saved_from(table, &factor)?;
                    Scalar::Tensor(graph.saved_from(rows, &apart)?)
                }
                other => other,
            };
            let update = graph.lower_map(&first, &axpy_expr(&first, &given, &factor), work)?;
            update.inputs.iter().for_each(|input| drop(graph.fix_layout(input.var)));
            graph.emit(Action::Indexed(Box::new(Indexed { update: Some(update), ..indexed })));
            Ok(())
        })
    }

    fn rounded_factor(&mut self, value: f64, ty: isa::ElementType) -> Result<f64> {
        let bits = constant_bits("the `factor`", value, ty).map_err(|error| error.at("factor"))?;
        self.remark_if_lost(value, ty, bits);
        Ok(decode(ty, bits))
    }

    /// Checks the operands and views them as matrices whose rows are the slices. `None` if there are none.
    fn indexed(
        &mut self,
        table: &Tensor,
        (field, rows): (&str, &Tensor),
        indices: &Tensor,
        axis: isize,
        out_of_range: OutOfRange,
    ) -> Result<Option<Indexed>> {
        self.check_operand("indices", indices)?;
        if !matches!(indices.ty, I32 | U32) {
            return Err(Error::invalid(format!(
                "`indices` must be i32 or u32, but is {}",
                indices.describe()
            ))
            .at("indices"));
        }
        let axis = table.axis(axis).map_err(|error| error.at("axis"))?;
        let (outer, inner) = (&table.shape()[..axis], &table.shape()[axis + 1..]);
        rows.check_shape(field, &[outer, indices.shape(), inner].concat())?;
        if rows.elements() == 0 {
            return Ok(None);
        }
        let (outer, inner) = (outer.iter().product(), inner.iter().product());
        let matrix = |tensor: &Tensor, count: usize| {
            tensor.with_shape(&[outer, count, inner]).permute(&[1, 0, 2]).with_shape(&[count, outer * inner])
        };
        if self.known_layout(table.var).is_none() && table.is_variable() {
            let layout = self
                .columns_layout([outer, table.shape()[axis], inner].map(|extent| extent as u64), table.ty);
            let layout = self.layouts.intern(layout);
            self.prefer(table.var, layout);
        }
        [table, rows, indices].iter().for_each(|operand| drop(self.fix_layout(operand.var)));
        let (table, rows) = (matrix(table, table.shape()[axis]), matrix(rows, indices.elements() as usize));
        let (indices, skips_out_of_range) = (indices.flatten(), out_of_range == OutOfRange::Ignore);
        if table.elements() == 0 && !skips_out_of_range {
            // No step will read the indices, and none of them can be in range.
            let requirement = Requirement::rows(&indices.narrow(0, 0..1), &table);
            self.require(requirement)?;
        }
        Ok(Some(Indexed { table, rows, indices, update: None, skips_out_of_range }))
    }

    /// Splits a table by its columns first, so that each tile deals with little of each slice.
    fn columns_layout(&self, [outer, count, inner]: [u64; 3], ty: isa::ElementType) -> Layout {
        let (tiles, grain) = (u64::from(self.target.tiles()), self.target.vector_width(ty).max(1));
        let across = outer.min(tiles);
        let columns = inner.div_ceil(grain).min(tiles / across);
        let down = count.clamp(1, tiles / across / columns);
        let grains = even_cuts(0..inner.div_ceil(grain), columns).map(|cut| (cut * grain).min(inner));
        let cuts =
            [even_cuts(0..outer, across).collect(), even_cuts(0..count, down).collect(), grains.collect()];
        Layout::blocks(&cuts, |block| {
            ((block[0] as u64 * down + block[1] as u64) * columns + block[2] as u64) as u32
        })
    }
}
