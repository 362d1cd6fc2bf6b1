//! One tile's part in a step: its messages and its regions.

use smallvec::{SmallVec, smallvec};

use crate::geometry::{Nest, Request, pack};
use crate::ids::VarId;
use crate::tensor::Tensor;

/// One tile's part in a step.
#[derive(Clone, Debug)]
pub struct TileJob {
    pub tile: u32,
    pub messages: Vec<Message>,
    /// The size of the buffer that the messages fill.
    pub inbox_bytes: u64,
    pub regions: Vec<Region>,
}

/// The walk of a message that gives each element's place in the sender's share.
pub const SENDER: usize = 0;
/// The walk of a message that gives each element's place in the receiver's memory.
pub const RECEIVER: usize = 1;

/// A strided transfer, whose walks are [`SENDER`] and [`RECEIVER`].
#[derive(Clone, Debug)]
pub struct Message {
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
pub struct Region {
    pub nest: Nest,
    /// For each operand, whether its walk is in the inbox, or else in the tile's own share.
    pub received: SmallVec<[bool; 16]>,
}

/// A nest whose last walks are operands', with the tile that holds each of those.
pub(super) type Located = (Nest, SmallVec<[u32; 4]>);

impl TileJob {
    /// Plans the messages that bring each element that is off the tile, once.
    pub(super) fn new(tile: u32, operands: &[&Tensor], located: Vec<Located>) -> Self {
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
pub fn by_tile<T>(mut items: Vec<(u32, T)>) -> Vec<(u32, Vec<T>)> {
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
