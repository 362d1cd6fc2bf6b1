//! The tile-level work of maps and copies.

use smallvec::SmallVec;

use super::job::{Located, Message, RECEIVER, TileJob, by_tile};
use crate::geometry::Nest;
use crate::program::{Layouts, Map, TensorCopy};
use crate::tensor::{INDEX, PLACE, Tensor};

/// In a region of a map, the walks after [`INDEX`] and [`PLACE`] are the operands'.
pub const FIRST_OPERAND: usize = 2;

/// The parts of a result on each tile. Their walks are the row-major index and the place in the share.
pub fn shares_of(result: &Tensor, layouts: &Layouts) -> Vec<(u32, Vec<Nest>)> {
    by_tile(result.pieces(&layouts[result.var]))
}

/// Whether each element of `operand` lies at the same place on the same tile as that of `out`.
pub fn lines_up(operand: &Tensor, out: &Tensor, layouts: &Layouts) -> bool {
    layouts[operand.var] == layouts[out.var] && operand.walks_like(out)
}

/// Whether every tile maps its whole share of each variable, place by place. Such a map needs no plan.
pub fn is_aligned(map: &Map, layouts: &Layouts) -> bool {
    map.out.covers_variable() && map.inputs_where(false).all(|input| lines_up(input, &map.out, layouts))
}

/// One tile's part in a map. A region's walks are the row-major index, the result, and the operands.
pub fn map_job(map: &Map, layouts: &Layouts, tile: u32, pieces: &[Nest]) -> TileJob {
    let operands: Vec<&Tensor> = map.inputs_where(false).collect();
    let mut located: Vec<Located> = pieces.iter().map(|piece| (piece.clone(), SmallVec::new())).collect();
    for operand in &operands {
        if lines_up(operand, &map.out, layouts) {
            for (nest, holders) in &mut located {
                nest.duplicate(PLACE);
                holders.push(tile);
            }
            continue;
        }
        for (nest, holders) in std::mem::take(&mut located) {
            operand.locate(&layouts[operand.var], nest, INDEX, &mut |holder, part| {
                located.push((part, holders.iter().copied().chain([holder]).collect()));
            });
        }
    }
    located.iter_mut().for_each(|(nest, _)| *nest = nest.tidy(PLACE));
    TileJob::new(tile, &operands, located)
}

/// The messages that write these pieces of a copy's destination, the tile's own included.
pub fn copy_messages(copy: &TensorCopy, layouts: &Layouts, pieces: &[Nest]) -> Vec<Message> {
    let mut messages = Vec::new();
    for piece in pieces {
        copy.src.locate(&layouts[copy.src.var], piece.clone(), INDEX, &mut |from, part| {
            messages.push(Message::new(&copy.src, from, part.select([FIRST_OPERAND, PLACE]).tidy(RECEIVER)));
        });
    }
    messages
}

/// The messages that bring a whole view into a buffer, in row-major order.
pub fn fetch(view: &Tensor, layouts: &Layouts) -> Vec<Message> {
    let message =
        |(from, nest): (u32, Nest)| Message::new(view, from, nest.select([PLACE, INDEX]).tidy(RECEIVER));
    view.pieces(&layouts[view.var]).into_iter().map(message).collect()
}
