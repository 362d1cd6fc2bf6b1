//! Copies between two variables: messages that land straight in the destination.

use std::convert::Infallible;

use super::{kept, on_tiles};
use crate::engine::Context;
use crate::engine::memory::Memory;
use crate::geometry::Nest;
use crate::graph::{Copy, VarId};
use crate::plan::{Layouts, Message, by_tile, copy_messages};

pub(in crate::engine) struct CopyPlan {
    out: VarId,
    copies: Vec<Copy>,
    /// Each tile's pieces of the destination, with the copy that each belongs to.
    tiles: Vec<(u32, Vec<(usize, Nest)>)>,
    messages: Option<Vec<Vec<Message>>>,
}

impl CopyPlan {
    /// All the copies write `out`, and read other variables.
    pub fn new(copies: impl IntoIterator<Item = Copy>, out: VarId, layouts: &Layouts) -> Self {
        let copies: Vec<Copy> = copies.into_iter().collect();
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

    pub fn run(&self, context: &Context, memory: &mut Memory) {
        let work = self.copies.iter().map(|copy| copy.dst.elements()).sum();
        let Ok(()) = on_tiles(
            context,
            memory,
            (self.out, work),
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
