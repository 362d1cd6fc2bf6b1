//! What each piece does when it runs, worked out once for each way of arriving at it.

use rustc_hash::FxHashMap;

use super::blocks::Op;
use super::epochs::{BagId, Epoch, Epochs};
use super::pieces::{Piece, scaled};
use super::{Phases, add_times};
use crate::profile::Profile;

pub(crate) type PieceId = usize;

/// A piece that is only a barrier.
pub(crate) const BARRIER: PieceId = 0;

pub(crate) struct Table<'a> {
    pub epochs: Epochs<'a>,
    pieces: Vec<Piece>,
    transitions: Vec<Transition>,
    known: FxHashMap<(BagId, PieceId), usize>,
}

/// A run of a piece that has a barrier, after a certain bag of steps since the last one.
pub(crate) struct Transition {
    piece: PieceId,
    /// The epoch that its first barrier ends.
    pub ended: Epoch,
    /// From the last barrier before it to the last in it.
    pub phases: Phases,
    /// The steps after its last barrier.
    pub open: BagId,
    pub count: u64,
}

impl<'a> Table<'a> {
    pub fn new(profile: &'a Profile) -> Self {
        let barrier = Piece { head: Some(Vec::new()), ..Piece::default() };
        Self {
            epochs: Epochs::new(profile),
            pieces: vec![barrier],
            transitions: Vec::new(),
            known: FxHashMap::default(),
        }
    }

    pub fn add(&mut self, piece: Piece) -> PieceId {
        self.pieces.push(piece);
        self.pieces.len() - 1
    }

    pub fn has_barrier(&self, piece: PieceId) -> bool {
        self.pieces[piece].head.is_some()
    }

    /// The steps of a block that has neither barriers nor decisions.
    pub fn local_steps(&self, block: &[Op]) -> Option<&[(usize, u64)]> {
        match *block {
            [] => Some(&[]),
            [Op::Piece(piece)] if !self.has_barrier(piece) => Some(&self.pieces[piece].tail),
            _ => None,
        }
    }

    /// `open`, and then `times` runs of a piece without a barrier.
    pub fn extend(&mut self, open: BagId, piece: PieceId, times: u64) -> BagId {
        let mut join = || {
            let bag = self.epochs.bag(open).iter().copied().chain(scaled(&self.pieces[piece].tail, times));
            self.epochs.intern(bag.collect())
        };
        if times == 1 { *self.known.entry((open, piece)).or_insert_with(join) } else { join() }
    }

    #[inline]
    pub fn transition(&mut self, open: BagId, piece: PieceId) -> &mut Transition {
        let index = match self.known.get(&(open, piece)) {
            Some(&index) => index,
            None => self.add_transition(open, piece),
        };
        &mut self.transitions[index]
    }

    fn add_transition(&mut self, open: BagId, piece: PieceId) -> usize {
        let Piece { head, middle, tail } = &self.pieces[piece];
        let ended = self.epochs.bag(open).iter().chain(head.iter().flatten()).copied().collect();
        let ended = self.epochs.intern(ended);
        let ended = self.epochs.resolve(ended);
        let mut phases = ended.phases;
        for &(bag, times) in middle {
            phases.add_all(&self.epochs.resolve(bag).phases, times);
        }
        self.known.insert((open, piece), self.transitions.len());
        self.transitions.push(Transition {
            piece,
            ended,
            phases,
            open: self.epochs.intern(tail.clone()),
            count: 0,
        });
        self.transitions.len() - 1
    }

    /// The epochs that have been counted, with their counts.
    pub fn epoch_counts(&self) -> impl Iterator<Item = (Epoch, u64)> {
        let mut counts = vec![0; self.epochs.bag_count()];
        let mut runs = vec![0; self.pieces.len()];
        for transition in &self.transitions {
            add_times(&mut counts[transition.ended.bag], 1, transition.count);
            add_times(&mut runs[transition.piece], 1, transition.count);
        }
        for (piece, runs) in self.pieces.iter().zip(runs) {
            piece.middle.iter().for_each(|&(bag, times)| add_times(&mut counts[bag], times, runs));
        }
        self.epochs.resolved().map(move |epoch| (epoch, counts[epoch.bag]))
    }
}
