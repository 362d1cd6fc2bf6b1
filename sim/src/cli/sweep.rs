//! `ipusim sweep`: times every combination of some values, as CSV.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use clap::Args;
use crossbeam::channel::{Receiver, RecvTimeoutError};

use super::console::{self, Progress};
use super::flags::{ProgramFlags, RunFlags};
use crate::file::csv;
use crate::interrupt::Interrupt;
use crate::jobs::Job;
use crate::jobs::sweep::{columns, time_point};
use crate::syntax::Value;
use crate::{Error, Result};

#[derive(Args)]
pub(super) struct Arguments {
    /// The program file
    #[arg(value_name = "PROGRAM.json")]
    path: PathBuf,
    /// A key, as `--set` takes it or `target`, and its values. The last key varies fastest
    #[arg(long, value_name = "KEY=A,B,C", required = true)]
    vary: Vec<Axis>,
    #[command(flatten)]
    program: ProgramFlags,
    #[command(flatten)]
    simulation: RunFlags,
}

pub(super) fn execute(Arguments { path, vary, program, simulation }: &Arguments) -> Result<()> {
    sweep(vary, simulation, &program.load(path)?)
}

fn keys(axes: &[Axis]) -> Vec<&str> {
    axes.iter().map(|axis| axis.key.as_str()).collect()
}

/// One `--vary`.
#[derive(Clone, Debug)]
pub(super) struct Axis {
    key: String,
    /// As they were typed.
    values: Vec<String>,
}

impl FromStr for Axis {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str = "expected KEY=A,B,C, such as n=1024,4096";
        let (key, list) = text.split_once('=').ok_or(EXPECTED)?;
        // A comma within brackets is part of a value, such as `$(min(n, 8))`.
        let mut depth = 0;
        let is_separator = |c| {
            depth += i32::from(matches!(c, '(' | '[')) - i32::from(matches!(c, ')' | ']'));
            c == ',' && depth == 0
        };
        let values: Vec<String> = list.split(is_separator).map(|value| value.trim().to_owned()).collect();
        if values.iter().any(String::is_empty) {
            Err(EXPECTED)
        } else {
            Ok(Self { key: key.trim().to_owned(), values })
        }
    }
}

/// Prints a row for each point, in order. A point's failure goes in its row.
pub(super) fn sweep(axes: &[Axis], flags: &RunFlags, job: &Job) -> Result<()> {
    job.check_sweep(&keys(axes))?;
    let points = count_points(axes)?;
    let options = flags.options();
    let row_at = |number: usize| {
        let typed = point(axes, number);
        let settings: Vec<_> =
            keys(axes).into_iter().zip(typed.iter().copied().map(Value::from_argument)).collect();
        csv::line(typed.into_iter().map(Into::into).chain(time_point(job.with(&settings), &options)))
    };
    console::print_while_read(&csv::line(keys(axes).into_iter().chain(columns().map(|name| name as &str))))?;

    let threads = flags.threads.or_else(|| thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get);
    let (next, interrupt) = (AtomicUsize::new(0), Interrupt::default());
    let (sender, rows) = crossbeam::channel::unbounded();
    thread::scope(|scope| {
        for started in 0..threads.min(points) {
            let (sender, next, row_at, interrupt) = (sender.clone(), &next, &row_at, &interrupt);
            let work = move || {
                let numbers = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
                numbers
                    .take_while(|&number| number < points)
                    .all(|number| sender.send((number, row_at(number))).is_ok())
            };
            match super::spawn(scope, move || interrupt.guard(work)) {
                Ok(_) => {}
                // If the host refuses a thread, the others do its share.
                Err(_) if started > 0 => break,
                Err(error) => return Err(error),
            }
        }
        drop(sender);
        let printed = print_in_order(rows, points);
        interrupt.raise();
        printed
    })
}

fn count_points(axes: &[Axis]) -> Result<usize> {
    for (position, axis) in axes.iter().enumerate() {
        if axes[..position].iter().any(|earlier| earlier.key == axis.key) {
            return Err(Error::invalid(format!("`{}` is varied twice", axis.key))
                .with_help("list all its values in one `--vary`"));
        }
    }
    let points = axes.iter().try_fold(1, |points: usize, axis| points.checked_mul(axis.values.len()));
    points.ok_or_else(|| Error::limit("the sweep has too many points to count"))
}

fn point(axes: &[Axis], mut number: usize) -> Vec<&str> {
    let mut values = vec![""; axes.len()];
    for (value, axis) in values.iter_mut().zip(axes).rev() {
        *value = &axis.values[number % axis.values.len()];
        number /= axis.values.len();
    }
    values
}

/// Stops early if nothing reads the rows.
fn print_in_order(rows: Receiver<(usize, Vec<u8>)>, points: usize) -> Result<()> {
    const REDRAW: Duration = Duration::from_millis(200);
    let progress = Progress::on_terminal("points");
    let (mut early, mut printed) = (BTreeMap::new(), 0);
    loop {
        match rows.recv_timeout(REDRAW) {
            Ok((number, row)) => drop(early.insert(number, row)),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => break,
        }
        while let Some(row) = early.remove(&printed) {
            let print = || console::print_while_read(&row);
            if !progress.as_ref().map_or_else(print, |progress| progress.suspend(print))? {
                return Ok(());
            }
            printed += 1;
        }
        let done = printed + early.len();
        progress.iter().for_each(|progress| progress.update(done as u64, Some(points as u64)));
    }
    progress.iter().for_each(Progress::clear);
    Ok(())
}
