//! How much of a run is drawn, and how much is folded.

use std::iter::{once, successors};
use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct DetailLevel {
    /// A loop with more trips than this shows only its `first` and `last`.
    whole_loops: u64,
    first: u64,
    last: u64,
    /// After this many steps, all the rest is folded.
    pub steps: u64,
}

impl DetailLevel {
    pub const ALL: Self = Self { whole_loops: u64::MAX, first: 0, last: 0, steps: u64::MAX };
    pub const NONE: Self = Self { whole_loops: 1, first: 1, last: 0, steps: 0 };

    /// The levels that fold shorter and shorter loops, starting with no folding at all.
    pub fn fewer_trips() -> impl Iterator<Item = Self> {
        let levels = [(u64::MAX, 0, 0), (1000, 2, 1), (100, 2, 1), (20, 2, 1), (4, 2, 1), (2, 1, 1)];
        levels.into_iter().map(|(whole_loops, first, last)| Self { whole_loops, first, last, ..Self::ALL })
    }

    /// The levels that show one trip of each loop, and then fewer and fewer of the program's `steps`.
    pub fn fewer_steps(steps: u64) -> impl Iterator<Item = Self> {
        let limits = successors(Some(steps / 2), |&steps| (steps > 1).then_some(steps / 2));
        once(u64::MAX).chain(limits).map(|steps| Self { steps, ..Self::NONE })
    }

    /// Whether every run of a pipeline's part shows its steps. Otherwise only its first in view does.
    pub fn opens_every_part(self) -> bool {
        self.whole_loops == u64::MAX
    }

    /// Returns which of some visible `rounds`, all alike, to fold. Rounds whose parts are folded take few slices,
    /// so more of them are kept than of a loop's trips.
    pub fn folded_rounds(self, rounds: &Range<u64>) -> Range<u64> {
        let generous = Self { whole_loops: self.whole_loops.max(32), first: 4, last: 4, ..self };
        if self.steps == u64::MAX { generous } else { self }.folded(rounds)
    }

    /// Returns which of the visible `trips` to fold. The range may be empty.
    pub fn folded(self, trips: &Range<u64>) -> Range<u64> {
        if trips.end - trips.start > self.whole_loops {
            trips.start + self.first..trips.end - self.last
        } else {
            trips.end..trips.end
        }
    }
}
