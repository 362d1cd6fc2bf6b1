//! Holds branch-free code in closed form, so that a `repeat` costs the same to time whatever its count.

use super::supersteps::{CountsId, StepCounts, Supersteps};

/// Identifies a [`Segment`] in the cache.
pub(crate) type SegmentId = usize;

/// Branch-free code. Its head and tail cannot be timed yet, since they share their supersteps with whatever
/// runs before and after the segment.
#[derive(Clone, Default)]
pub(crate) struct Segment {
    /// The steps before the first barrier, or `None` if there is no barrier.
    pub head: Option<StepCounts>,
    /// The whole supersteps between the first barrier and the last, each with how often it runs.
    pub middle: Vec<(CountsId, u64)>,
    /// The steps after the last barrier, or all of the steps if there is no barrier.
    pub tail: StepCounts,
}

impl Segment {
    /// Appends a barrier, which closes the tail.
    pub fn barrier(&mut self, supersteps: &mut Supersteps) {
        let tail = std::mem::take(&mut self.tail);
        match self.head {
            Some(_) => self.middle.push((supersteps.intern(tail), 1)),
            None => self.head = Some(tail),
        }
    }

    /// Appends `times` runs of `other`.
    pub fn append(&mut self, other: &Self, times: u64, supersteps: &mut Supersteps) {
        if times == 0 {
            return;
        }
        let Some(head) = &other.head else { return self.tail.extend(scaled(&other.tail, times)) };
        self.tail.extend(head);
        self.barrier(supersteps);
        self.middle.extend(scaled(&other.middle, times));
        // Between two runs, the tail of one and the head of the next make up a superstep.
        if times > 1 {
            self.middle.push((supersteps.intern([&other.tail[..], head].concat()), times - 1));
        }
        self.tail.clone_from(&other.tail);
    }

    pub fn is_empty(&self) -> bool {
        self.head.is_none() && self.tail.is_empty()
    }
}

/// Multiplies each count by `times`.
pub(crate) fn scaled(counts: &[(usize, u64)], times: u64) -> impl Iterator<Item = (usize, u64)> {
    counts.iter().map(move |&(key, count)| (key, count.saturating_mul(times)))
}

/// A segment that is cut at its first barrier across replicas. Replicas that have diverged wait for each
/// other only there: the code is branch-free, so they reach any later such barrier at the same time.
#[derive(Clone, Default)]
pub(crate) struct SplitSegment {
    pub before: Segment,
    /// This is `None` until the code has a barrier across replicas.
    pub after: Option<Segment>,
}

impl SplitSegment {
    /// The half to which further code is appended.
    pub fn end(&mut self) -> &mut Segment {
        self.after.as_mut().unwrap_or(&mut self.before)
    }

    /// Appends `times` runs of `other`.
    pub fn append(&mut self, other: &Self, times: u64, supersteps: &mut Supersteps) {
        let Some(after) = other.after.as_ref().filter(|_| times > 0) else {
            return self.end().append(&other.before, times, supersteps);
        };
        let mut whole = other.before.clone();
        whole.append(after, 1, supersteps);
        self.end().append(&other.before, 1, supersteps);
        let end = self.after.get_or_insert_default();
        end.append(after, 1, supersteps);
        end.append(&whole, times - 1, supersteps);
    }
}
