//! Decides how `gather` and `sparse_accumulate` split a table and its indices over the tiles, after PopLibs.
//!
//! Splitting the columns shares the work. Splitting the rows only spreads the table, since any index may hit any
//! tile. Splitting the indices shares the work again, but each part of them needs a copy of the table.

use isa::{ElementType, Target};
use vertices::cost::{Regions, Work, price};
use vertices::formula::Reduction;

use crate::geometry::{Layout, even_cuts};
use crate::tensor::Tensor;
use crate::tiling::table_shares;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LookupProblem {
    /// The table's extents before the indexed axis, along it, and after it.
    pub extents: [u64; 3],
    pub indices: u64,
    pub ty: ElementType,
    pub updates: bool,
    /// The widest block that a tile holds, if the table has a layout already.
    pub held: Option<TableBlock>,
    /// The bytes of temporaries that a tile should keep within.
    pub budget: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TableBlock {
    pub rows: u64,
    pub columns: u64,
}

impl TableBlock {
    /// The most columns that a tile holds of a matrix, and their rows.
    pub fn widest(table: &Tensor, layout: &Layout) -> Self {
        let widest = table_shares(table, layout).into_iter().max_by_key(|share| share.columns);
        widest
            .map_or(Self { rows: 1, columns: 1 }, |share| Self { rows: share.rows(), columns: share.columns })
    }
}

#[derive(Clone, Copy, Debug)]
pub struct LookupPlan {
    /// Into how many parts each of the table's extents is cut, and into how many the indices are.
    split: [u64; 3],
    pub index_parts: u64,
    /// Whether the work is done on copies of the table, or else where the table lies.
    pub copies_table: bool,
    /// Columns are cut in whole vectors.
    grain: u64,
}

/// What the busiest tile would pay.
#[derive(Clone, Copy)]
struct Estimate {
    cycles: u64,
    bytes: u64,
}

pub fn plan_lookup(target: &Target, problem: &LookupProblem) -> LookupPlan {
    let grain = target.vector_width(problem.ty).max(1);
    let in_place = LookupPlan { split: [1; 3], index_parts: 1, copies_table: false, grain };
    let as_it_lies = problem.held.map(|block| (in_place, estimate(target, problem, block, &in_place)));
    let planned = candidates(target, problem, grain)
        .map(|plan| (plan, estimate(target, problem, plan.block(problem.extents), &plan)));
    let best = as_it_lies
        .into_iter()
        .chain(planned)
        .min_by_key(|(_, cost)| (cost.bytes.max(problem.budget), cost.cycles));
    best.map_or(in_place, |(plan, _)| plan)
}

fn candidates(target: &Target, problem: &LookupProblem, grain: u64) -> impl Iterator<Item = LookupPlan> {
    let (tiles, [outer, rows, inner]) = (u64::from(target.tiles()), problem.extents);
    let by_outer = splits(outer, tiles).map(|parts| (parts, 1));
    let by_inner = splits(inner.div_ceil(grain), tiles / outer).skip(1).map(move |parts| (outer, parts));
    by_outer.chain(by_inner).flat_map(move |(outer_parts, inner_parts)| {
        let left = tiles / (outer_parts * inner_parts);
        // The rows take one tile each, or all the tiles that the indices leave.
        splits(problem.indices, left).flat_map(move |index_parts| {
            [1, (left / index_parts).min(rows.div_ceil(2))].map(|row_parts| LookupPlan {
                split: [outer_parts, row_parts, inner_parts],
                index_parts,
                copies_table: index_parts > 1 || problem.held.is_some(),
                grain,
            })
        })
    })
}

/// Numbers of parts from 1 to the most that there can be, each about a quarter more than the last.
fn splits(extent: u64, most: u64) -> impl Iterator<Item = u64> {
    let most = most.min(extent);
    std::iter::successors((most > 0).then_some(1), move |&parts| {
        (parts < most).then(|| (parts + parts.div_ceil(4)).min(most))
    })
}

fn estimate(target: &Target, problem: &LookupProblem, block: TableBlock, plan: &LookupPlan) -> Estimate {
    let [outer, rows, inner] = problem.extents;
    let ty = if problem.updates && plan.copies_table { ElementType::F32 } else { problem.ty };
    let (size, offsets) = (ty.size() as u64, problem.indices.div_ceil(plan.index_parts));
    let (table_bytes, rows_bytes) = (block.rows * block.columns * size, offsets * block.columns * size);
    let vertex = |work: Work, regions: Regions| price(target, &work, &[regions]).cycles.total();
    let exchange = |bytes: u64| {
        (target.sync() + target.exchange(0, bytes.div_ceil(target.exchange_word_bytes()), false)).total()
    };
    let row = Regions::contiguous(block.columns);

    let mut cycles = vec![exchange(4 * offsets + rows_bytes)];
    let mut bytes = 4 * offsets + rows_bytes;
    if problem.updates {
        // The last block has the table's last columns, which may be an odd number.
        let last =
            Regions::contiguous(block.columns - u64::from(plan.split[2] > 1 && outer * inner % 2 == 1));
        cycles.extend(
            [row, last].map(|row| vertex(Work::MultiUpdateAdd { ty, offsets }, row)).into_iter().max(),
        );
    } else {
        cycles.push(vertex(Work::MultiSlice { ty, offsets }, row));
        if block.rows < rows {
            let offsets = offsets.div_ceil(rows.div_ceil(block.rows));
            cycles.extend([
                exchange(offsets * block.columns * size),
                vertex(Work::MultiSlice { ty, offsets }, row),
            ]);
            bytes += rows_bytes;
        }
    }
    if plan.copies_table {
        cycles.push(exchange(table_bytes));
        bytes += table_bytes;
    } else if problem.held.is_none() {
        // Like PopLibs, this charges for what a tile holds beyond an even share, so that a large table spreads.
        let even_share = (outer * rows * inner * size).div_ceil(target.tiles().into());
        cycles.push(table_bytes.saturating_sub(even_share) / target.exchange_word_bytes());
        bytes += table_bytes.saturating_sub(even_share);
    }
    if plan.copies_table && problem.updates {
        let (block, parts) = (block.rows * block.columns, plan.index_parts);
        let (sums, x) = (Regions::repeated(parts, block.div_ceil(parts)), problem.ty);
        cycles.extend([
            vertex(Work::Copy(ty), Regions::contiguous(rows_bytes / size)),
            vertex(Work::Fill(ty), Regions::contiguous(block)),
            vertex(
                Work::Reduce { kind: Reduction::Sum, input: ty, output: ty },
                Regions { strided: true, ..sums },
            ),
            vertex(Work::ScaledAdd { x, y: ty, scale: x }, Regions::contiguous(sums.count)),
        ]);
        bytes += table_bytes + rows_bytes;
    }
    Estimate { cycles: cycles.into_iter().fold(0, u64::saturating_add), bytes }
}

impl LookupPlan {
    fn block(&self, [outer, rows, inner]: [u64; 3]) -> TableBlock {
        let [outer_parts, row_parts, inner_parts] = self.split;
        let width = (inner.div_ceil(self.grain).div_ceil(inner_parts) * self.grain).min(inner);
        TableBlock { rows: rows.div_ceil(row_parts), columns: outer.div_ceil(outer_parts) * width }
    }

    /// Where the table is best stored: each block is spread over the tiles that will use it.
    pub fn table_layout(&self, extents: [u64; 3]) -> Layout {
        let parts = self.index_parts;
        Layout::blocks(&self.cuts(extents, self.split[1] * parts), |block| {
            self.tile(block[1] as u64 % parts, [block[0], block[1] / parts as usize, block[2]])
        })
    }

    /// The layout of a copy of the table for each part of the indices, along a new first axis.
    pub fn copies_layout(&self, extents: [u64; 3]) -> Layout {
        let cuts = [&[(0..=self.index_parts).collect()][..], &self.cuts(extents, self.split[1])].concat();
        Layout::blocks(&cuts, |block| self.tile(block[0] as u64, [block[1], block[2], block[3]]))
    }

    /// Where the gathered or given rows are best stored. Their extents are the table's, but for the indexed one.
    pub fn rows_layout(&self, extents: [u64; 3]) -> Layout {
        let row_parts = self.split[1] as usize;
        Layout::blocks(&self.cuts(extents, self.index_parts * self.split[1]), |block| {
            self.tile((block[1] / row_parts) as u64, [block[0], block[1] % row_parts, block[2]])
        })
    }

    fn cuts(&self, [outer, rows, inner]: [u64; 3], row_parts: u64) -> [Vec<u64>; 3] {
        let grains = even_cuts(0..inner.div_ceil(self.grain), self.split[2]);
        [
            even_cuts(0..outer, self.split[0]).collect(),
            even_cuts(0..rows, row_parts).collect(),
            grains.map(|cut| (cut * self.grain).min(inner)).collect(),
        ]
    }

    fn tile(&self, index_part: u64, block: [usize; 3]) -> u32 {
        block.iter().zip(self.split).fold(index_part, |tile, (&part, parts)| tile * parts + part as u64)
            as u32
    }
}
