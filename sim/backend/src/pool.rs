//! The host threads of one run or one sweep. They start when they are first needed, and then wait for more work.

#![allow(unsafe_code)]

use std::num::NonZeroUsize;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crossbeam::channel::{Receiver, Sender, TryRecvError, bounded, unbounded};
use parking_lot::Mutex;

use crate::interrupt::Interrupt;

pub struct Pool {
    threads: usize,
    helpers: Mutex<Vec<JoinHandle<()>>>,
    /// `None` tells a helper to end.
    invitations: (Sender<Option<Invitation>>, Receiver<Option<Invitation>>),
    /// The flag that guards the thread which made the pool, and so guards its helpers too.
    pub interrupt: Interrupt,
}

/// Asks a helper to join in some work. The work may be called only until this is dropped.
struct Invitation {
    work: &'static (dyn Fn() + Sync),
    _awaited: Sender<()>,
}

impl Pool {
    /// `threads` includes the caller's own, and is by default all that the host has.
    pub fn new(threads: Option<NonZeroUsize>) -> Self {
        const MOST: usize = 1024;
        let threads = threads.or_else(|| thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get);
        Self {
            threads: threads.min(MOST),
            helpers: Mutex::default(),
            invitations: unbounded(),
            interrupt: Interrupt::current(),
        }
    }

    pub fn threads(&self) -> usize {
        self.threads
    }

    /// Runs the tasks on up to `most_threads`, starting them in order. Each thread has a `state` of its own.
    pub fn for_each<T, S>(
        &self,
        tasks: impl ExactSizeIterator<Item = T> + Send,
        most_threads: usize,
        state: impl Fn() -> S + Sync,
        run: impl Fn(&mut S, T) + Sync,
    ) {
        let threads = self.threads.min(most_threads).min(tasks.len());
        let tasks = Mutex::new(tasks);
        let drain = || {
            let mut state = state();
            for task in std::iter::from_fn(|| tasks.lock().next()) {
                self.interrupt.check();
                run(&mut state, task);
            }
        };
        if threads <= 1 { drain() } else { self.with_helpers(threads - 1, &drain) }
    }

    /// Calls `work` on this thread, and on those of `count` helpers that are ready before that call returns.
    fn with_helpers(&self, count: usize, work: &(dyn Fn() + Sync)) {
        self.start_helpers(count);
        let panic = Mutex::new(None);
        let guarded = || {
            if let Err(payload) = catch_unwind(AssertUnwindSafe(|| self.interrupt.guard(work))) {
                *panic.lock() = Some(payload);
            }
        };
        // SAFETY: only invitations hold this reference, and all of them are dropped before `receive` returns.
        // Nothing in between can unwind, since `guarded` catches every panic.
        let lent = unsafe { std::mem::transmute::<&(dyn Fn() + Sync), &'static (dyn Fn() + Sync)>(&guarded) };
        let ((sender, unanswered), (awaited, all_dropped)) = (&self.invitations, bounded(0));
        (0..count)
            .for_each(|_| drop(sender.send(Some(Invitation { work: lent, _awaited: awaited.clone() }))));
        guarded();
        unanswered.try_iter().for_each(drop);
        drop(awaited);
        receive(&all_dropped);

        if let Some(payload) = panic.into_inner() {
            resume_unwind(payload);
        }
        self.interrupt.check();
    }

    /// A thread that the host refuses is not missed, since tasks go to whichever threads there are.
    fn start_helpers(&self, count: usize) {
        let mut helpers = self.helpers.lock();
        let start = |_| {
            let invitations = self.invitations.1.clone();
            let serve = move || std::iter::from_fn(|| receive(&invitations)?).for_each(|next| (next.work)());
            deep_stack_thread().spawn(serve).ok()
        };
        let started: Vec<_> = (helpers.len()..count).map_while(start).collect();
        helpers.extend(started);
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        let helpers = self.helpers.get_mut();
        helpers.iter().for_each(|_| drop(self.invitations.0.send(None)));
        helpers.drain(..).for_each(|helper| drop(helper.join()));
    }
}

/// The next message, or `None` once there is no sender. Most steps are shorter than waking a thread, so it does not
/// sleep at once.
fn receive<T>(channel: &Receiver<T>) -> Option<T> {
    const AWAKE: Duration = Duration::from_micros(300);
    let start = Instant::now();
    while start.elapsed() < AWAKE {
        match channel.try_recv() {
            Err(TryRecvError::Empty) => thread::yield_now(),
            answer => return answer.ok(),
        }
    }
    channel.recv().ok()
}

/// A thread whose stack has room for the most deeply nested program.
pub fn deep_stack_thread() -> thread::Builder {
    thread::Builder::new().stack_size(64 << 20)
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;
    use std::sync::Barrier;

    use super::*;

    fn pool_of(threads: usize) -> Pool {
        Pool::new(NonZeroUsize::new(threads))
    }

    #[test]
    fn the_same_threads_serve_every_call() {
        let (pool, all_busy, seen) = (pool_of(3), Barrier::new(3), Mutex::new(HashSet::new()));
        for _ in 0..20 {
            pool.for_each(
                0..3,
                3,
                || (),
                |(), _| {
                    all_busy.wait();
                    seen.lock().insert(thread::current().id());
                },
            );
        }
        assert_eq!(seen.into_inner().len(), 3);
    }

    #[test]
    fn a_helpers_panic_reaches_the_caller_and_the_pool_lives_on() {
        let (pool, both_busy, caller) = (pool_of(2), Barrier::new(2), thread::current().id());
        let fail = |(): &mut (), _| {
            both_busy.wait();
            assert_eq!(thread::current().id(), caller);
        };
        assert!(catch_unwind(AssertUnwindSafe(|| pool.for_each(0..2, 2, || (), fail))).is_err());
        let mut squares = [0; 100];
        pool.for_each(squares.iter_mut().enumerate(), 2, || (), |(), (at, square)| *square = at * at);
        assert_eq!(squares, std::array::from_fn(|at| at * at));
    }
}
