//! The layout that follows a view, for a tensor that is mapped like one.

use std::sync::Arc;

use backend::geometry::{Layout, Nest};
use backend::tensor::{INDEX, Tensor};
use rustc_hash::FxHashMap;

use super::builder::Graph;

impl Graph {
    /// A layout that puts a row-major variable's elements on the tiles of this view's.
    pub(crate) fn layout_of_view(&mut self, view: &Tensor) -> Arc<Layout> {
        let layout = self.fix_layout(view.var);
        if view.is_variable() {
            return layout;
        }
        let pieces = view.pieces(&layout);
        match as_grid(view.shape(), &pieces).or_else(|| as_runs(&pieces)) {
            Some(layout) => self.layouts.intern(layout),
            None => self.linear(view.elements(), view.ty, 0, self.target.tiles()),
        }
    }
}

/// The pieces as a grid of blocks, if they are one.
fn as_grid(shape: &[usize], pieces: &[(u32, Nest)]) -> Option<Layout> {
    let coordinates = |flat: i64| {
        let strides = (1..=shape.len()).map(|axis| shape[axis..].iter().product::<usize>());
        strides
            .zip(shape)
            .map(|(stride, extent)| (flat as usize / stride % extent) as u64)
            .collect::<Vec<_>>()
    };
    let mut cuts: Vec<Vec<u64>> = shape.iter().map(|&extent| vec![0, extent as u64]).collect();
    let mut corners = FxHashMap::default();
    for (tile, nest) in pieces {
        let (low, high) = nest.bounds(INDEX);
        let (low, high) = (coordinates(low), coordinates(high));
        if low.iter().zip(&high).map(|(low, high)| (high + 1).saturating_sub(*low)).product::<u64>()
            != nest.elements()
        {
            return None;
        }
        cuts.iter_mut().zip(&low).for_each(|(axis, &cut)| axis.push(cut));
        corners.insert(low, *tile);
    }
    for axis in &mut cuts {
        axis.sort_unstable();
        axis.dedup();
    }
    let blocks = cuts.iter().fold(1usize, |all, axis| all.saturating_mul(axis.len() - 1));
    let corner =
        |block: &[usize]| block.iter().zip(&cuts).map(|(&number, axis)| axis[number]).collect::<Vec<_>>();
    (blocks == corners.len()).then(|| Layout::blocks(&cuts, |block| corners[&corner(block)]))
}

/// The pieces as runs of consecutive elements, unless those are so many that the layout would cost by the
/// element, as when a transpose is flattened.
fn as_runs(pieces: &[(u32, Nest)]) -> Option<Layout> {
    const MOST_RUNS: u64 = 1 << 16;
    if pieces.iter().map(|(_, nest)| nest.elements() / nest.run(&[INDEX])).sum::<u64>()
        > MOST_RUNS.max(pieces.len() as u64)
    {
        return None;
    }
    let mut runs = Vec::new();
    for (tile, nest) in pieces {
        let nest = nest.select([INDEX]).tidy(0);
        let last = nest.rank() - 1;
        let (along, len) =
            if nest.strides(0)[last] == 1 { (last, nest.extents()[last]) } else { (usize::MAX, 1) };
        nest.for_each_row(along, |start| runs.push((start[0], *tile, len as u64)));
    }
    runs.sort_unstable();
    Some(Layout::runs(runs.into_iter().map(|(_, tile, len)| (tile, len))))
}
