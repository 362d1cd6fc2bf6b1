//! Code without decisions, in closed form.

use super::epochs::{Bag, BagId, Epochs};

#[derive(Clone, Default)]
pub(crate) struct Piece {
    /// What comes before its first barrier, if it has one.
    pub head: Option<Bag>,
    /// The epochs between its barriers, with their counts.
    pub middle: Vec<(BagId, u64)>,
    /// What comes after its last barrier, or all of it.
    pub tail: Bag,
}

impl Piece {
    pub fn barrier(&mut self, epochs: &mut Epochs) {
        let tail = std::mem::take(&mut self.tail);
        match self.head {
            Some(_) => self.middle.push((epochs.intern(tail), 1)),
            None => self.head = Some(tail),
        }
    }

    /// Appends `times` runs of `other`.
    pub fn append(&mut self, other: &Self, times: u64, epochs: &mut Epochs) {
        if times == 0 {
            return;
        }
        let Some(head) = &other.head else { return self.tail.extend(scaled(&other.tail, times)) };
        self.tail.extend(head);
        self.barrier(epochs);
        self.middle.extend(scaled(&other.middle, times));
        if times > 1 {
            self.middle.push((epochs.intern([&other.tail[..], head].concat()), times - 1));
        }
        self.tail.clone_from(&other.tail);
    }

    pub fn is_empty(&self) -> bool {
        self.head.is_none() && self.tail.is_empty()
    }
}

pub(crate) fn scaled(counts: &[(usize, u64)], times: u64) -> impl Iterator<Item = (usize, u64)> {
    counts.iter().map(move |&(key, count)| (key, count.saturating_mul(times)))
}

/// A piece, cut where replicas that went different ways first meet in it. From there on they run alike.
#[derive(Clone, Default)]
pub(crate) struct Stretch {
    pub apart: Piece,
    pub together: Option<Piece>,
}

impl Stretch {
    pub fn end(&mut self) -> &mut Piece {
        self.together.as_mut().unwrap_or(&mut self.apart)
    }

    /// Appends `times` runs of `other`.
    pub fn append(&mut self, other: &Self, times: u64, epochs: &mut Epochs) {
        let Some(together) = other.together.as_ref().filter(|_| times > 0) else {
            return self.end().append(&other.apart, times, epochs);
        };
        let mut whole = other.apart.clone();
        whole.append(together, 1, epochs);
        self.end().append(&other.apart, 1, epochs);
        let end = self.together.get_or_insert_default();
        end.append(together, 1, epochs);
        end.append(&whole, times - 1, epochs);
    }
}
