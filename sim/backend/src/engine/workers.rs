//! Shares tiles' work over the run's threads, each with working memory of its own.

use parking_lot::Mutex;
use vertices::kernel::{Scratch, Surprise};

use crate::buffer::Buffer;
use crate::pool::Pool;

/// Waking a thread costs about as much as this many element operations.
const WORK_PER_THREAD: u64 = 1 << 17;

pub(super) struct Workers<'a> {
    pub pool: &'a Pool,
    /// Working memory outlives each step, so that a step allocates none.
    idle: Mutex<Vec<Workspace>>,
}

/// One thread's working memory.
#[derive(Default)]
pub(super) struct Workspace {
    pub scratch: Scratch,
    /// The exchange buffer of the tile being worked on.
    pub inbox: Buffer,
    pub staging: Buffer,
}

/// A workspace that goes back to the idle ones when it is dropped.
struct Loan<'w>(Workspace, &'w Mutex<Vec<Workspace>>);

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        self.1.lock().push(std::mem::take(&mut self.0));
    }
}

impl<'a> Workers<'a> {
    pub fn new(pool: &'a Pool) -> Self {
        Self { pool, idle: Mutex::default() }
    }

    /// Runs all tasks, on as many threads as `work` element operations pay for. Any error is the earliest task's.
    pub fn run<T: Send, E: Send>(
        &self,
        tasks: Vec<T>,
        work: u64,
        run: impl Fn(&mut Workspace, T) -> Result<(), E> + Sync,
    ) -> Result<(), E> {
        let (failure, surprises) = (Mutex::new(None::<(usize, E)>), Mutex::new(Vec::new()));
        let run_one = |loan: &mut Loan, (number, task): (usize, T)| {
            if let Err(error) = run(&mut loan.0, task) {
                let mut failure = failure.lock();
                if failure.as_ref().is_none_or(|(earliest, _)| number < *earliest) {
                    *failure = Some((number, error));
                }
            }
            Surprise::take().for_each(|surprise| surprises.lock().push(surprise));
        };
        self.pool.for_each(
            tasks.into_iter().enumerate(),
            (work / WORK_PER_THREAD) as usize,
            || self.lend(),
            run_one,
        );
        // The caller finds what the kernels met on its own thread, as if it had done all the work.
        surprises.into_inner().into_iter().for_each(Surprise::raise);
        failure.into_inner().map_or(Ok(()), |(_, error)| Err(error))
    }

    pub fn with_workspace<R>(&self, work: impl FnOnce(&mut Workspace) -> R) -> R {
        work(&mut self.lend().0)
    }

    fn lend(&self) -> Loan<'_> {
        Loan(self.idle.lock().pop().unwrap_or_default(), &self.idle)
    }
}
