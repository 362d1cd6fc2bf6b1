//! Copies between two variables: messages that land straight in the destination.

use std::convert::Infallible;

use super::shares::{Written, kept, on_tiles};
use crate::engine::context::RunContext;
use crate::engine::memory::ReplicaMemory;
use crate::geometry::Nest;
use crate::ids::VarId;
use crate::program::{Layouts, TensorCopy};
use crate::tiling::{Message, by_tile, copy_messages};

pub struct CopyPlan {
    out: VarId,
    copies: Vec<TensorCopy>,
    /// Each tile's pieces of the destination, with the copy that each belongs to.
    tiles: Vec<(u32, Vec<(usize, Nest)>)>,
    messages: Option<Vec<Vec<Message>>>,
}

impl CopyPlan {
    /// All the copies write `out`, and read other variables.
    pub fn new(copies: impl IntoIterator<Item = TensorCopy>, out: VarId, layouts: &Layouts) -> Self {
        let copies: Vec<TensorCopy> = copies.into_iter().collect();
        let pieces = copies.iter().enumerate().flat_map(|(number, copy)| {
            copy.dst.pieces(&layouts[out]).into_iter().map(move |(tile, nest)| (tile, (number, nest)))
        });
        let mut plan = Self { out, tiles: by_tile(pieces.collect()), copies, messages: None };
        plan.messages = kept((0..plan.tiles.len()).map(|job| plan.messages_of(job, layouts)), Vec::len);
        plan
    }

    fn messages_of(&self, job: usize, layouts: &Layouts) -> Vec<Message> {
        let messages = |(copy, piece): &(usize, Nest)| {
            copy_messages(&self.copies[*copy], layouts, std::slice::from_ref(piece))
        };
        self.tiles[job].1.iter().flat_map(messages).collect()
    }

    pub fn run(&self, context: &RunContext, memory: &mut ReplicaMemory) {
        let work = self.copies.iter().map(|copy| copy.dst.elements()).sum();
        let Ok(()) = on_tiles(
            context,
            memory,
            (Written::as_stored(context, self.out), work),
            self.tiles.iter().map(|tile| tile.0),
            |_, memory, job, share| {
                match &self.messages {
                    Some(messages) => memory.receive(&messages[job], share),
                    None => memory.receive(&self.messages_of(job, context.layouts), share),
                }
                Ok::<(), Infallible>(())
            },
        );
    }
}
