//! What each tile holds of a table whose rows are picked at run time.

use super::job::by_tile;
use crate::geometry::{Layout, Nest, pack_walk};
use crate::tensor::{INDEX, Tensor};

pub struct TableShare {
    pub tile: u32,
    /// The different columns that it has elements of, as nests of one walk, and how many those are.
    pub column_runs: Vec<Nest>,
    pub columns: u64,
    pub elements: u64,
}

impl TableShare {
    pub fn rows(&self) -> u64 {
        self.elements.div_ceil(self.columns)
    }
}

/// The shares of a matrix, in order of tile.
pub fn table_shares(table: &Tensor, layout: &Layout) -> Vec<TableShare> {
    let share = |(tile, mut nests): (u32, Vec<Nest>)| {
        let elements = nests.iter().map(Nest::elements).sum();
        let (column_runs, packed) = pack_walk(&mut nests, 0);
        TableShare { tile, column_runs, columns: packed.min(table.shape()[1] as u64), elements }
    };
    columns_by_tile(table, layout).into_iter().map(share).collect()
}

/// The parts of a matrix on each tile, with the column as their one walk.
pub fn columns_by_tile(matrix: &Tensor, layout: &Layout) -> Vec<(u32, Vec<Nest>)> {
    let extents = [matrix.shape()[0] as i64, matrix.shape()[1] as i64];
    // Unravelling adds the row and then the column to a piece's two walks.
    const COLUMN: usize = 3;
    let mut parts = Vec::new();
    for (tile, nest) in matrix.pieces(layout) {
        nest.unravel(INDEX, &extents, &mut |part| parts.push((tile, part.select([COLUMN]))));
    }
    by_tile(parts)
}
