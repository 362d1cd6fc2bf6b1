//! Lowers `gather` and `sparse_accumulate` as [the planner](backend::planner) splits them.

use backend::error::Result;
use backend::geometry::even_cuts;
use backend::planner::{LookupPlan, LookupProblem, TableBlock};
use backend::program::{Action, Indexed, TensorCopy};
use backend::tensor::Tensor;
use isa::ElementType::{self, F32};
use vertices::cost::Work;

use super::reduce::Reduction;
use super::scaled_add::axpy_expr;
use crate::graph::{Graph, Label, Scalar};

/// `table` and `rows` have three axes, of which the middle one is indexed.
pub(super) struct Lookup {
    pub table: Tensor,
    pub rows: Tensor,
    pub indices: Tensor,
    pub skips_out_of_range: bool,
}

impl Graph {
    pub(super) fn gather_rows(&mut self, lookup: Lookup) -> Result<()> {
        let plan = self.plan_lookup(&lookup, false);
        let mut tables = lookup.table.with_shape(&[&[1], lookup.table.shape()].concat());
        if plan.copies_table {
            tables = self.tables_for(&lookup.table, "copies", lookup.table.ty, &plan);
            let copy = TensorCopy::regrouping(tables.clone(), lookup.table.broadcast_to(&tables)?);
            self.copy_as("copy_table", vec![copy])?;
        }
        self.emit(Action::Indexed(lookup.in_parts(&tables)));
        Ok(())
    }

    /// With several parts of the indices, each adds to zeros of its own, in `f32`. The table then gains their sum.
    pub(super) fn update_rows(&mut self, mut lookup: Lookup, factor: &Scalar) -> Result<()> {
        let (plan, table) = (self.plan_lookup(&lookup, true), lookup.table.clone());
        if !plan.copies_table {
            return self.add_rows(&lookup, &table.with_shape(&[&[1], table.shape()].concat()), factor);
        }
        if lookup.rows.ty != F32 {
            let wide = self.temporary_like(Label::after(&lookup.rows, "f32"), F32, &lookup.rows)?;
            self.op("cast", |graph| graph.evaluate(&wide, (&lookup.rows).into()))?;
            lookup.rows = wide;
        }
        let partials = self.tables_for(&table, "partials", F32, &plan);
        self.op("clear", |graph| graph.set(&partials, 0, Work::Fill(F32)))?;
        self.add_rows(&lookup, &partials, factor)?;
        let mut sum = partials.narrow(0, 0..1).with_shape(table.shape());
        if plan.index_parts > 1 {
            sum = self.temporary_like(Label::after(&table, "sum"), F32, &table)?;
            self.reduce(&sum, &partials, Reduction::Sum, Some(&[0]))?;
        }
        self.op("add", |graph| graph.axpy(&table, &sum, &Scalar::Constant(1.0)))
    }

    fn add_rows(&mut self, lookup: &Lookup, tables: &Tensor, factor: &Scalar) -> Result<()> {
        let mut parts = lookup.in_parts(tables);
        for Indexed { table, rows, indices, update, .. } in &mut parts {
            let (first, given) = (table.narrow(0, 0..1), rows.narrow(0, 0..1));
            let work = Work::MultiUpdateAdd { ty: table.ty, offsets: indices.elements() };
            let map = self.lower_map(&first, &axpy_expr(&first, &given, factor), work)?;
            map.inputs.iter().for_each(|input| drop(self.fix_layout(input.var)));
            *update = Some(map);
        }
        self.emit(Action::Indexed(parts));
        Ok(())
    }

    /// Plans the lookup, and lays out those of its operands that are still `auto`.
    fn plan_lookup(&mut self, Lookup { table, rows, indices, .. }: &Lookup, updates: bool) -> LookupPlan {
        let is_free = self.known_layout(table.var).is_none() && table.is_variable();
        let held = (!is_free).then(|| TableBlock::widest(&as_matrix(table), &self.fix_layout(table.var)));
        let problem = LookupProblem {
            extents: extents(table),
            indices: indices.elements(),
            ty: table.ty,
            updates,
            held,
            budget: (self.lookup_memory * self.target.tile_bytes() as f64) as u64,
        };
        let plan = self.cache.of_target(&self.target).lookup_plan(problem);
        if is_free {
            self.prefer(table.var, plan.table_layout(extents(table)).into());
        }
        if rows.is_variable() && (is_free || plan.copies_table) {
            self.prefer(rows.var, plan.rows_layout(extents(rows)).into());
        }
        self.fix_layout(rows.var);
        plan
    }

    /// A temporary of the table's shape for each part of the indices.
    fn tables_for(
        &mut self,
        table: &Tensor,
        purpose: &'static str,
        ty: ElementType,
        plan: &LookupPlan,
    ) -> Tensor {
        let shape = [&[plan.index_parts as usize], table.shape()].concat();
        let layout = self.layouts.intern(plan.copies_layout(extents(table)));
        self.temporary_in(Label::after(table, purpose), ty, &shape, &[0, 1, 2, 3], layout)
    }
}

impl Lookup {
    /// A lookup for each of `tables`, with an even part of the indices.
    fn in_parts(&self, tables: &Tensor) -> Vec<Indexed> {
        let cuts: Vec<u64> = even_cuts(0..self.indices.elements(), tables.shape()[0] as u64).collect();
        let part = |(number, &[start, end]): (u64, &[u64; 2])| {
            let table = as_matrix(&tables.narrow(0, number..number + 1).with_shape(self.table.shape()));
            Indexed {
                // A fault names the user's tensor.
                table: Tensor { name: self.table.name.clone(), ..table },
                rows: as_matrix(&self.rows.narrow(1, start..end)),
                indices: self.indices.narrow(0, start..end),
                update: None,
                skips_out_of_range: self.skips_out_of_range,
            }
        };
        (0..).zip(cuts.array_windows()).map(part).collect()
    }
}

fn extents(tensor: &Tensor) -> [u64; 3] {
    std::array::from_fn(|axis| tensor.shape()[axis] as u64)
}

/// The matrix whose rows are the slices along the middle axis.
fn as_matrix(tensor: &Tensor) -> Tensor {
    let shape = tensor.shape();
    tensor.permute(&[1, 0, 2]).with_shape(&[shape[1], shape[0] * shape[2]])
}
