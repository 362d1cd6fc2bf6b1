//! The tile-level work of a one-hot encoding.

use super::job::TileJob;
use crate::geometry::Nest;
use crate::program::Layouts;
use crate::tensor::{INDEX, Tensor};

/// Brings the labels of these pieces of the result. A region's walks are the row-major index, the result and the
/// labels.
pub fn label_job(labels: &Tensor, layouts: &Layouts, tile: u32, pieces: &[Nest]) -> TileJob {
    let mut parts = Vec::new();
    for piece in pieces {
        labels.locate(&layouts[labels.var], piece.clone(), INDEX, &mut |holder, part| {
            parts.push((holder, part));
        });
    }
    TileJob::reading(tile, labels, parts)
}
