//! Turning a matmul's plan into layouts and steps.

use std::ops::Range;
use std::sync::Arc;

use super::plan::{BATCH, K, M, N, Plan, Problem};
use crate::geometry::{Layout, even_cuts};
use crate::graph::{Action, Amp, AmpTile, Copy};
use crate::{Expr, Graph, Result, Tensor};

/// The problem's axes that each matrix has, and then the one that it lacks.
type Role = [usize; 4];
const LEFT: Role = [BATCH, M, K, N];
const RIGHT: Role = [BATCH, K, N, M];
const RESULT: Role = [BATCH, M, N, K];

type Window = [Range<u64>; 4];

impl Graph {
    pub(super) fn lower_matmul(
        &mut self,
        out: &Tensor,
        a: &Tensor,
        b: &Tensor,
        problem: &Problem,
        plan: &Plan,
    ) -> Result<()> {
        let mut copies = Vec::new();
        let a = self.arranged(a, LEFT, out, problem, plan, &mut copies);
        let b = self.arranged(b, RIGHT, out, problem, plan, &mut copies);
        if !copies.is_empty() {
            self.op("rearrange", |graph| {
                graph.emit(Action::Copy(copies));
                Ok(())
            })?;
        }
        let order = out.storage_order();
        let layout = self.layouts.intern(preferred(RESULT, problem.extents, plan, &order));
        let in_place = self.takes_layout(out, &order, &layout) && plan.slices(problem) == 1;
        if plan.slices(problem) > 1 && out.covers_variable() {
            self.block.nodes.push(crate::graph::Node::Define(out.var));
        }
        let description: Arc<str> = plan.describe(problem).into();
        for (number, window) in slices(problem, plan).enumerate() {
            let operands = [(out, RESULT), (&a, LEFT), (&b, RIGHT)]
                .map(|(matrix, role)| narrowed(matrix, role, &window));
            // Each slice is the same loop body on the chip, so all of them share their names and their code.
            let lower =
                |graph: &mut Self| graph.lower_slice(&operands, in_place, problem, plan, &description);
            let steps =
                self.with_context(|context| context.unrolled = number > 0, |graph| graph.scope_body(lower))?;
            self.block.nodes.extend(steps);
        }
        Ok(())
    }

    /// Whether the matrix is laid out as the plan prefers, as it becomes if it was `auto`.
    fn takes_layout(&mut self, matrix: &Tensor, order: &[usize], layout: &Arc<Layout>) -> bool {
        if !matrix.permute(order).is_variable() {
            self.settle(matrix.var);
            return false;
        }
        Arc::ptr_eq(&self.prefer(matrix.var, layout.clone()), layout)
    }

    /// The operand, or a copy of it in the layout that the plan prefers.
    fn arranged(
        &mut self,
        matrix: &Tensor,
        role: Role,
        out: &Tensor,
        problem: &Problem,
        plan: &Plan,
        copies: &mut Vec<Copy>,
    ) -> Tensor {
        let order = matrix.storage_order();
        let layout = self.layouts.intern(preferred(role, problem.extents, plan, &order));
        if self.takes_layout(matrix, &order, &layout) && matrix.var != out.var {
            return matrix.clone();
        }
        let copy = self.temporary_in(
            &format!("{} (rearranged)", matrix.name),
            matrix.ty,
            matrix.shape(),
            &order,
            layout,
        );
        copies.push(Copy { dst: copy.clone(), src: matrix.clone() });
        copy
    }

    fn lower_slice(
        &mut self,
        [out, a, b]: &[Tensor; 3],
        in_place: bool,
        problem: &Problem,
        plan: &Plan,
        description: &Arc<str>,
    ) -> Result<()> {
        let extents = [a.shape()[0], a.shape()[1], a.shape()[2], b.shape()[2]].map(|extent| extent as u64);
        let k_tiles = plan.splits()[K];
        let direct = in_place && out.is_variable();
        let partials = match direct && k_tiles == 1 && out.ty == problem.partials {
            true => out.clone(),
            false => {
                let mut cuts = vec![(0..=k_tiles).collect()];
                cuts.extend([BATCH, M, N].map(|axis| boundaries(ranges(0..extents[axis], plan.block[axis]))));
                let layout = Layout::blocks(&cuts, |at| {
                    tile(plan, [at[1], at[2], at[0], at[3]].map(|part| part as u64))
                });
                let (layout, shape) =
                    (self.layouts.intern(layout), [&[k_tiles as usize], out.shape()].concat());
                self.temporary_in(
                    &format!("{} (partials)", out.name),
                    problem.partials,
                    &shape,
                    &[0, 1, 2, 3],
                    layout,
                )
            }
        };
        for pass in 0..plan.passes() {
            let (blocks, tiles) = pass_blocks(a, b, extents, plan, pass);
            let (partials, plan, swapped) = (partials.clone(), description.clone(), plan.swapped);
            let amp = Amp { blocks, tiles, partials, accumulate: pass > 0, swapped, plan };
            self.with_context(
                |context| context.unrolled |= pass > 1,
                |graph| graph.emit(Action::Amp(Box::new(amp))),
            );
        }
        if partials.var == out.var {
            return Ok(());
        }
        if k_tiles == 1 && out.ty == partials.ty {
            return self.op("copy", |graph| graph.emit_copy(out, &partials));
        }
        let result = match direct {
            true => out.clone(),
            false => {
                let layout = self.layouts.intern(preferred(RESULT, extents, plan, &[0, 1, 2]));
                self.temporary_in(&format!("{} (result)", out.name), out.ty, out.shape(), &[0, 1, 2], layout)
            }
        };
        match k_tiles {
            1 => self
                .op("cast", |graph| graph.evaluate(&result, Expr::from(partials.with_shape(out.shape()))))?,
            _ => self.op("reduce", |graph| {
                graph.sum_into(&result, &partials);
                Ok(())
            })?,
        }
        if direct { Ok(()) } else { self.op("copy", |graph| graph.emit_copy(out, &result)) }
    }
}

/// The parts of the problem that are on the chip one after another.
fn slices(problem: &Problem, plan: &Plan) -> impl Iterator<Item = Window> {
    let counts: [u64; 4] = std::array::from_fn(|axis| problem.extents[axis].div_ceil(plan.slice[axis]));
    (0..plan.slices(problem)).map(move |number| {
        std::array::from_fn(|axis| {
            let start = number / counts[axis + 1..].iter().product::<u64>() % counts[axis] * plan.slice[axis];
            start..problem.extents[axis].min(start + plan.slice[axis])
        })
    })
}

/// The operands' blocks for one pass over k, and the two that each tile multiplies.
fn pass_blocks(
    a: &Tensor,
    b: &Tensor,
    extents: [u64; 4],
    plan: &Plan,
    pass: u64,
) -> (Vec<(Tensor, Vec<u32>)>, Vec<AmpTile>) {
    let parts = |axis: usize| (0..).zip(ranges(0..extents[axis], plan.block[axis]));
    let mut blocks: Vec<(Tensor, Vec<u32>)> = Vec::new();
    let mut tiles = Vec::new();
    for (batch_part, batch) in parts(BATCH) {
        for (k_part, k) in
            parts(K).filter_map(|(part, k)| Some((part, ranges(k, plan.pass).nth(pass as usize)?)))
        {
            let mut add = |matrix: &Tensor, role: Role, m: Range<u64>, n: Range<u64>| {
                blocks.push((narrowed(matrix, role, &[batch.clone(), m, k.clone(), n]), Vec::new()));
                blocks.len() - 1
            };
            let left: Vec<usize> = parts(M).map(|(_, m)| add(a, LEFT, m, 0..0)).collect();
            let right: Vec<usize> = parts(N).map(|(_, n)| add(b, RIGHT, 0..0, n)).collect();
            for (m_part, &a) in (0..).zip(&left) {
                for (n_part, &b) in (0..).zip(&right) {
                    let tile = tile(plan, [batch_part, m_part, k_part, n_part]);
                    blocks[a].1.push(tile);
                    blocks[b].1.push(tile);
                    tiles.push(AmpTile { tile, a, b });
                }
            }
        }
    }
    tiles.sort_by_key(|job| job.tile);
    (blocks, tiles)
}

/// Each block of a matrix is spread over the tiles that use it, which differ along the axis that it lacks.
fn preferred(role: Role, extents: [u64; 4], plan: &Plan, order: &[usize]) -> Layout {
    let mut sharers = plan.splits()[role[3]];
    let (mut cuts, mut owners, mut shares) = (Vec::new(), Vec::new(), Vec::new());
    for (place, axis) in order.iter().map(|&own| role[own]).enumerate() {
        let inner: u64 = order[place + 1..].iter().map(|&own| plan.block[role[own]]).product();
        let pieces = evenest(plan.block[axis], inner, sharers);
        sharers /= pieces;
        let blocks = ranges(0..extents[axis], plan.slice[axis])
            .flat_map(|slice| (0..).zip(ranges(slice, plan.block[axis])));
        let (mut axis_cuts, mut axis_owners) = (vec![0], Vec::new());
        for (part, block) in blocks {
            axis_cuts.extend(even_cuts(block, pieces).skip(1));
            axis_owners.extend((0..pieces).map(|piece| (part, piece)));
        }
        cuts.push(axis_cuts);
        owners.push(axis_owners);
        shares.push((axis, pieces));
    }
    Layout::blocks(&cuts, |cell| {
        let mut parts = [0; 4];
        for ((&number, owners), &(axis, pieces)) in cell.iter().zip(&owners).zip(&shares) {
            parts[axis] = owners[number].0;
            parts[role[3]] = parts[role[3]] * pieces + owners[number].1;
        }
        tile(plan, parts)
    })
}

/// Into how many pieces to cut an axis, leaving the rest of the `sharers` to the `inner` elements.
/// Outer cuts keep rows whole, so they win unless inner ones share the work clearly better.
fn evenest(extent: u64, inner: u64, sharers: u64) -> u64 {
    let largest = |pieces: u64| extent.div_ceil(pieces) * inner.div_ceil(sharers / pieces);
    let choices = || (1..=extent.min(sharers)).rev();
    let least = choices().map(largest).min().unwrap_or(0);
    choices().find(|&pieces| largest(pieces) <= least + least / 8).unwrap_or(1)
}

fn tile(plan: &Plan, parts: [u64; 4]) -> u32 {
    let splits = plan.splits();
    // Neighbours differ in their weights alone, so that a pair receives the same streamed block.
    let order = if plan.swapped { [BATCH, N, K, M] } else { [BATCH, M, K, N] };
    order.iter().fold(0, |tile, &axis| tile * splits[axis] + parts[axis]) as u32
}

fn narrowed(matrix: &Tensor, role: Role, window: &Window) -> Tensor {
    (0..3).fold(matrix.clone(), |view, own| view.narrow(own, window[role[own]].clone()))
}

fn ranges(whole: Range<u64>, size: u64) -> impl Iterator<Item = Range<u64>> {
    whole.clone().step_by(size as usize).map(move |start| start..whole.end.min(start + size))
}

fn boundaries(ranges: impl Iterator<Item = Range<u64>>) -> Vec<u64> {
    std::iter::once(0).chain(ranges.map(|range| range.end)).collect()
}
