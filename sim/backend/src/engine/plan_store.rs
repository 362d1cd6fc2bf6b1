//! Keeps the tile-level plans of steps that run again, within a bound on the host's memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;

/// How many messages and regions a run may keep, which is about half a gigabyte.
const MOST_KEPT: usize = 1 << 22;

/// Counts the messages and regions that the run has wanted to keep.
#[derive(Default)]
pub(super) struct PlanBudget(AtomicUsize);

/// A plan that is made when it is needed. It is kept only from its second use, since most steps of a large
/// program run once.
pub(super) struct StoredPlan<T>(Mutex<(u64, Option<Arc<T>>)>);

impl<T> Default for StoredPlan<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> StoredPlan<T> {
    /// `plan` gives the plan, and how many messages and regions it has.
    pub fn get(&self, budget: &PlanBudget, plan: impl FnOnce() -> (T, usize)) -> Arc<T> {
        let (uses, kept) = &mut *self.0.lock();
        *uses += 1;
        kept.clone().unwrap_or_else(|| {
            let (plan, size) = plan();
            let plan = Arc::new(plan);
            if *uses == 2 && budget.0.fetch_add(size, Ordering::Relaxed) + size <= MOST_KEPT {
                *kept = Some(plan.clone());
            }
            plan
        })
    }
}
