//! Tile-level work: what each tile receives, and the regions that it then works on.
//! The compiler prices these plans and the engine carries them out, so a wrong plan gives wrong values.

use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use crate::geometry::{Layout, Nest, Request, pack};
use crate::graph::{Copy, Map, Tensor, VarId};

/// Every variable's layout.
pub(crate) type Layouts = [Arc<Layout>];

/// One tile's part in a step.
#[derive(Clone, Debug)]
pub(crate) struct Job {
    pub tile: u32,
    pub messages: Vec<Message>,
    /// The size of the buffer that the messages fill.
    pub inbox_bytes: u64,
    pub regions: Vec<Region>,
}

/// A strided transfer. Its walks are the place in the sender's share and in the receiver's memory.
#[derive(Clone, Debug)]
pub(crate) struct Message {
    pub var: VarId,
    pub from: u32,
    pub element_size: u8,
    pub nest: Nest,
}

impl Message {
    pub fn new(source: &Tensor, from: u32, nest: Nest) -> Self {
        Self { var: source.var, from, element_size: source.ty.size() as u8, nest }
    }

    pub fn bytes(&self) -> u64 {
        self.nest.elements() * u64::from(self.element_size)
    }
}

/// Elements that a tile works on. The nest's last walks are the operands'.
#[derive(Clone, Debug)]
pub(crate) struct Region {
    pub nest: Nest,
    /// For each operand, whether its walk is in the inbox, or else in the tile's own share.
    pub received: SmallVec<[bool; 16]>,
}

/// A nest whose last walks are operands', with the tile that holds each of those.
type Located = (Nest, SmallVec<[u32; 4]>);

impl Job {
    /// Plans the messages that bring each element that is off the tile, once.
    fn new(tile: u32, operands: &[&Tensor], located: Vec<Located>) -> Self {
        let (mut nests, holders): (Vec<Nest>, Vec<_>) = located.into_iter().unzip();
        let first_of_var =
            |operand: usize| operands.iter().position(|other| other.var == operands[operand].var);
        let sources: SmallVec<[usize; 8]> = (0..operands.len()).filter_map(first_of_var).collect();
        let mut requests = Vec::new();
        for (nest, holders) in holders.iter().enumerate() {
            let first_walk = nests[nest].walks() - operands.len();
            for (operand, &holder) in holders.iter().enumerate().filter(|&(_, &holder)| holder != tile) {
                requests.push(Request { key: (sources[operand], holder), nest, walk: first_walk + operand });
            }
        }
        let mut inbox_bytes = 0;
        let parts = pack(&mut nests, &requests, |(source, _), len| {
            let size = operands[source].ty.size() as u64;
            let start = u64::next_multiple_of(inbox_bytes, size);
            inbox_bytes = start + len * size;
            (start / size) as i64
        });
        let messages = parts
            .into_iter()
            .map(|((source, from), nest)| Message::new(operands[source], from, nest))
            .collect();
        let region = |(nest, holders): (Nest, SmallVec<[u32; 4]>)| Region {
            nest,
            received: holders.iter().map(|&holder| holder != tile).collect(),
        };
        Self { tile, messages, inbox_bytes, regions: nests.into_iter().zip(holders).map(region).collect() }
    }

    /// A job with one operand, from nests that are each given with the tile that holds their part of it.
    pub fn reading(tile: u32, operand: &Tensor, parts: impl IntoIterator<Item = (u32, Nest)>) -> Self {
        let located = parts.into_iter().map(|(holder, nest)| (nest, smallvec![holder]));
        Self::new(tile, &[operand], located.collect())
    }
}

/// Groups items by tile, in rising order.
pub(crate) fn by_tile<T>(mut items: Vec<(u32, T)>) -> Vec<(u32, Vec<T>)> {
    items.sort_by_key(|item| item.0);
    let mut groups: Vec<(u32, Vec<T>)> = Vec::new();
    for (tile, item) in items {
        match groups.last_mut() {
            Some((last, group)) if *last == tile => group.push(item),
            _ => groups.push((tile, vec![item])),
        }
    }
    groups
}

/// The parts of a result on each tile. Their walks are the row-major index and the place in the share.
pub(crate) fn shares_of(result: &Tensor, layouts: &Layouts) -> Vec<(u32, Vec<Nest>)> {
    by_tile(result.pieces(&layouts[result.var]))
}

/// Whether each element of `operand` lies at the same place on the same tile as that of `out`.
pub(crate) fn lines_up(operand: &Tensor, out: &Tensor, layouts: &Layouts) -> bool {
    Arc::ptr_eq(&layouts[operand.var], &layouts[out.var]) && operand.walks_like(out)
}

/// Whether every tile maps its whole share of each variable, place by place. Such a map needs no plan.
pub(crate) fn is_aligned(map: &Map, layouts: &Layouts) -> bool {
    map.out.covers_variable() && map.inputs_where(false).all(|input| lines_up(input, &map.out, layouts))
}

/// One tile's part in a map. A region's walks are the row-major index, the result, and the operands.
pub(crate) fn map_job(map: &Map, layouts: &Layouts, tile: u32, pieces: &[Nest]) -> Job {
    let operands: Vec<&Tensor> = map.inputs_where(false).collect();
    let mut located: Vec<Located> = pieces.iter().map(|piece| (piece.clone(), SmallVec::new())).collect();
    for operand in &operands {
        for (nest, holders) in std::mem::take(&mut located) {
            operand.locate(&layouts[operand.var], nest, 0, &mut |holder, part| {
                located.push((part, holders.iter().copied().chain([holder]).collect()));
            });
        }
    }
    located.iter_mut().for_each(|(nest, _)| *nest = nest.tidy(1));
    Job::new(tile, &operands, located)
}

/// The messages that write these pieces of a copy's destination, the tile's own included.
pub(crate) fn copy_messages(copy: &Copy, layouts: &Layouts, pieces: &[Nest]) -> Vec<Message> {
    let mut messages = Vec::new();
    for piece in pieces {
        copy.src.locate(&layouts[copy.src.var], piece.clone(), 0, &mut |from, part| {
            messages.push(Message::new(&copy.src, from, part.select([2, 1]).tidy(1)));
        });
    }
    messages
}

/// The messages that bring a whole view into a buffer, in row-major order.
pub(crate) fn fetch(view: &Tensor, layouts: &Layouts) -> Vec<Message> {
    let message = |(from, nest): (u32, Nest)| Message::new(view, from, nest.select([1, 0]).tidy(1));
    view.pieces(&layouts[view.var]).into_iter().map(message).collect()
}

/// A reduction's jobs, from regions that are each given with their tile and then their source's.
pub(crate) fn reduce_jobs(source: &Tensor, regions: Vec<(u32, (u32, Nest))>) -> Vec<Job> {
    by_tile(regions).into_iter().map(|(tile, regions)| Job::reading(tile, source, regions)).collect()
}
