//! A lower bound on the cycles of a loop's trip, so that `--max-cycles` can stop a run without timing it.

use traces::profile::Barrier;

use crate::compile::{Executable, Item, ItemKind};

/// How many trips, over the whole run, a loop with these blocks can make within `max_cycles`.
pub(super) fn most_trips(executable: &Executable, blocks: [&[Item]; 2], max_cycles: Option<u64>) -> u64 {
    let Some(max_cycles) = max_cycles else { return u64::MAX };
    let mut bound = LowerBound::default();
    blocks.iter().for_each(|block| bound.add(executable, block));
    max_cycles / bound.per_trip().max(1)
}

/// Steps between two barriers may overlap, so only the longest of them counts.
#[derive(Default)]
struct LowerBound {
    /// Up to the last barrier, if there is one.
    closed: Option<u64>,
    open: u64,
}

impl LowerBound {
    fn per_trip(&self) -> u64 {
        self.closed.unwrap_or(0).max(self.open)
    }

    fn add(&mut self, executable: &Executable, items: &[Item]) {
        for item in items {
            match &item.kind {
                ItemKind::Step { step, free: false, .. } => {
                    for (stage, _) in
                        executable.prices.get(*step).iter().flat_map(|priced| &priced.price.phases)
                    {
                        if stage.barrier != Barrier::None {
                            self.closed =
                                Some(self.closed.unwrap_or(0).saturating_add(std::mem::take(&mut self.open)));
                        }
                        self.open =
                            stage.spans.iter().map(|span| span.cycles.total()).fold(self.open, u64::max);
                    }
                }
                ItemKind::Scope { body, .. } | ItemKind::While { test: body, .. } => {
                    self.add(executable, body)
                }
                ItemKind::Repeat { count, body, .. } => {
                    let mut trip = Self::default();
                    trip.add(executable, body);
                    self.open = self.open.max(trip.per_trip().saturating_mul(*count));
                    if trip.closed.is_some() && *count > 0 {
                        // Its barriers divide the time anew, so what came before and after cannot be added to it.
                        self.open = 0;
                        self.closed = Some(
                            self.closed
                                .unwrap_or(0)
                                .saturating_add(trip.closed.unwrap_or(0).saturating_mul(*count)),
                        );
                    }
                }
                _ => {}
            }
        }
    }
}
