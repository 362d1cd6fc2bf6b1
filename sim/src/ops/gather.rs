//! `gather`, and its gradient `sparse_accumulate`.

use backend::array::decode;
use backend::error::{Error, Result};
use backend::program::Requirement;
use backend::tensor::Tensor;
use isa::ElementType::{I32, U32};
use strum::{IntoStaticStr, VariantArray, VariantNames};
use vertices::cost::Work;

use super::accumulate::Accumulation;
use super::constant::constant_bits;
use super::lookup::Lookup;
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
            match graph.lookup(&x, ("out", out), indices, axis, out_of_range)? {
                None => Ok(()),
                Some(_) if x.elements() == 0 => graph.set(out, 0, Work::Fill(out.ty)),
                Some(lookup) => graph.gather_rows(lookup),
            }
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
            let lookup = graph.lookup(accum, ("update", &update), indices, axis, out_of_range)?;
            let Some(lookup) = lookup.filter(|_| accum.elements() > 0) else { return Ok(()) };
            let factor = match factor {
                // Kept apart from the two rows, which are replaced for each index.
                Scalar::Tensor(factor) => {
                    let apart = graph.saved_from(accum, &factor)?;
                    Scalar::Tensor(graph.saved_from(&update, &apart)?)
                }
                other => other,
            };
            graph.update_rows(lookup, &factor)
        })
    }

    fn rounded_factor(&mut self, value: f64, ty: isa::ElementType) -> Result<f64> {
        let bits = constant_bits("the `factor`", value, ty).map_err(|error| error.at("factor"))?;
        self.remark_if_lost(value, ty, bits);
        Ok(decode(ty, bits))
    }

    /// Checks the operands and views each with three axes, the indexed one in the middle. `None` if there are no slices.
    fn lookup(
        &mut self,
        table: &Tensor,
        (field, rows): (&str, &Tensor),
        indices: &Tensor,
        axis: isize,
        out_of_range: OutOfRange,
    ) -> Result<Option<Lookup>> {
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
        let (indices, skips_out_of_range) = (indices.flatten(), out_of_range == OutOfRange::Ignore);
        let (table, rows) = (
            table.with_shape(&[outer, table.shape()[axis], inner]),
            rows.with_shape(&[outer, indices.shape()[0], inner]),
        );
        self.fix_layout(indices.var);
        if table.elements() == 0 && !skips_out_of_range {
            // No step will read the indices, and none of them can be in range.
            self.require(Requirement::rows(&indices.narrow(0, 0..1), &table.permute(&[1, 0, 2])))?;
        }
        Ok(Some(Lookup { table, rows, indices, skips_out_of_range }))
    }
}
