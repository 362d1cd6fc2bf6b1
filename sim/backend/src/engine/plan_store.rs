//! Keeps the tile-level plans of steps that run again, within a bound on the host's memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;

/// How many messages and regions a run may keep, which is about half a gigabyte.
const MOST_KEPT: usize = 1 << 22;

/// Counts the messages and regions that the run has wanted to keep.
#[derive(Default)]
pub(super) struct PlanBudget(AtomicUsize);

/// A plan that is made when it is needed. It is kept only once it is known to have a second use, since most steps of
/// a large program run once.
pub(super) struct StoredPlan<T>(Mutex<Uses<T>>);

struct Uses<T> {
    /// The places in the code that use it. Any of them may be in a loop.
    places: u64,
    runs: u64,
    kept: Option<Arc<T>>,
}

impl<T> Default for StoredPlan<T> {
    fn default() -> Self {
        Self(Mutex::new(Uses { places: 0, runs: 0, kept: None }))
    }
}

impl<T> StoredPlan<T> {
    pub fn add_place(&self) {
        self.0.lock().places += 1;
    }

    /// `plan` gives the plan, and how many messages and regions it has.
    pub fn get(&self, budget: &PlanBudget, plan: impl FnOnce() -> (T, usize)) -> Arc<T> {
        let Uses { places, runs, kept } = &mut *self.0.lock();
        *runs += 1;
        kept.clone().unwrap_or_else(|| {
            let (plan, size) = plan();
            let plan = Arc::new(plan);
            let is_due = *runs == if *places > 1 { 1 } else { 2 };
            if is_due && budget.0.fetch_add(size, Ordering::Relaxed) + size <= MOST_KEPT {
                *kept = Some(plan.clone());
            }
            plan
        })
    }
}
