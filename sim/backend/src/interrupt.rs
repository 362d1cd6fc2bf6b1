//! Stops work from another thread.
//!
//! Whatever can take long calls [`check`], which unwinds to [`Interrupt::guard`]. So no signature carries
//! the flag, and a temporary file is removed on the way. Without a guard, nothing ever unwinds.

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// A flag that its clones share. It is never lowered.
#[derive(Clone, Debug, Default)]
pub struct Interrupt(Arc<AtomicBool>);

thread_local! {
    static CURRENT: RefCell<Interrupt> = RefCell::default();
}

impl Interrupt {
    /// Stops all the work that it guards.
    pub fn raise(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    /// Does the work on this thread. `None` if it was stopped.
    pub fn guard<T>(&self, work: impl FnOnce() -> T) -> Option<T> {
        let outer = CURRENT.replace(self.clone());
        let outcome = catch_unwind(AssertUnwindSafe(work));
        CURRENT.set(outer);
        match outcome {
            Err(panic) if !panic.is::<Stopped>() => resume_unwind(panic),
            outcome => outcome.ok(),
        }
    }

    /// The one that guards this thread, for loops too tight to look it up and for helper threads.
    pub fn current() -> Self {
        CURRENT.with_borrow(Self::clone)
    }

    #[inline]
    pub fn is_raised(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    #[inline]
    pub fn check(&self) {
        if self.is_raised() {
            stop();
        }
    }
}

/// Goes no further if this thread's work has been stopped.
pub fn check() {
    CURRENT.with_borrow(Interrupt::check);
}

struct Stopped;

#[cold]
fn stop() -> ! {
    resume_unwind(Box::new(Stopped))
}
