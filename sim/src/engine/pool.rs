//! The host threads that tiles' work is shared over.

use std::num::NonZeroUsize;

use crossbeam::queue::SegQueue;
use parking_lot::Mutex;
use vertices::kernel::{Scratch, Surprise};

use crate::buffer::Buffer;
use crate::interrupt::Interrupt;

/// Starting a thread costs about as much as this many element operations.
const WORK_PER_THREAD: u64 = 1 << 18;

pub(super) struct Pool {
    threads: usize,
    /// Working memory outlives the threads, so that a step allocates none.
    idle: Mutex<Vec<Worker>>,
    pub interrupt: Interrupt,
}

/// One thread's working memory.
#[derive(Default)]
pub(super) struct Worker {
    pub scratch: Scratch,
    /// The exchange buffer of the tile being worked on.
    pub inbox: Buffer,
    pub staging: Buffer,
}

impl Pool {
    pub fn new(threads: Option<NonZeroUsize>) -> Self {
        const MOST: usize = 1024;
        let threads =
            threads.or_else(|| std::thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get);
        Self { threads: threads.min(MOST), idle: Mutex::default(), interrupt: Interrupt::current() }
    }

    pub fn threads(&self) -> usize {
        self.threads
    }

    /// Runs all tasks, on as many threads as `work` element operations pay for. Any error is the earliest task's.
    pub fn run<T: Send, E: Send>(
        &self,
        tasks: Vec<T>,
        work: u64,
        run: impl Fn(&mut Worker, T) -> Result<(), E> + Sync,
    ) -> Result<(), E> {
        let threads = self.threads.min(tasks.len()).min((work / WORK_PER_THREAD) as usize);
        if threads <= 1 {
            let mut tasks = tasks.into_iter().inspect(|_| self.interrupt.check());
            return self.with_worker(|worker| tasks.try_for_each(|task| run(worker, task)));
        }
        let queue = SegQueue::new();
        tasks.into_iter().enumerate().for_each(|task| queue.push(task));
        let failure: Mutex<Option<(usize, E)>> = Mutex::new(None);
        let surprises = Mutex::new(Vec::new());
        let drain = |worker: &mut Worker| {
            while let Some((number, task)) = queue.pop().filter(|_| !self.interrupt.is_raised()) {
                if let Err(error) = run(worker, task) {
                    let mut failure = failure.lock();
                    if failure.as_ref().is_none_or(|earlier| number < earlier.0) {
                        *failure = Some((number, error));
                    }
                }
            }
            surprises.lock().extend(Surprise::take());
        };
        let joined = crossbeam::scope(|scope| {
            let share = || self.interrupt.guard(|| self.with_worker(drain));
            for _ in 1..threads {
                // If the host refuses a thread, the others do its share.
                drop(scope.builder().spawn(move |_| share()));
            }
            share();
        });
        joined.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        self.interrupt.check();
        // The caller finds what the kernels met on its own thread, as if it had done all the work.
        surprises.into_inner().into_iter().for_each(Surprise::raise);
        failure.into_inner().map_or(Ok(()), |(_, error)| Err(error))
    }

    pub fn with_worker<R>(&self, work: impl FnOnce(&mut Worker) -> R) -> R {
        let mut worker = self.idle.lock().pop().unwrap_or_default();
        let result = work(&mut worker);
        self.idle.lock().push(worker);
        result
    }
}
