//! `ipusim sweep`: times every combination of some values, as CSV.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use backend::error::{Error, Result};
use backend::interrupt::Interrupt;
use backend::pool::Pool;
use clap::Args;
use parking_lot::Mutex;

use super::console::{self, Progress};
use super::flags::{ProgramFlags, RunFlags};
use super::outputs::check_extension;
use crate::file::csv;
use crate::jobs::Job;
use crate::jobs::sweep::{Row, columns, plots, time_point};
use crate::program_file::is_optimizer_file;
use crate::storage::{Destination, Files, Transaction};
use crate::syntax::Value;

#[derive(Args)]
pub(super) struct Arguments {
    /// The program file
    #[arg(value_name = "PROGRAM.json")]
    path: PathBuf,
    /// A key, as `--set` takes it or `target`, and its values. The last key varies fastest
    #[arg(long, value_name = "KEY=A,B,C", required = true)]
    vary: Vec<Axis>,
    /// Write plots and a sortable table, as one self-contained page
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    #[command(flatten)]
    program: ProgramFlags,
    #[command(flatten)]
    simulation: RunFlags,
}

pub(super) fn execute(Arguments { path, vary, report, program, simulation }: &Arguments) -> Result<()> {
    sweep(vary, simulation, &program.load(path)?, report.as_deref())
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

impl Axis {
    pub fn candidates(&self) -> (String, Vec<Value>) {
        (self.key.clone(), self.values.iter().map(|value| Value::from_argument(value)).collect())
    }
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
pub(super) fn sweep(axes: &[Axis], flags: &RunFlags, job: &Job, report: Option<&Path>) -> Result<()> {
    job.check_sweep(&keys(axes))?;
    if !axes.iter().flat_map(|axis| &axis.values).any(|value| is_optimizer_file(value)) {
        job.check_hyperparameters(&keys(axes))?;
    }
    let points = count_points(axes)?;
    let report = report.map(|path| claim_report(path, job, axes)).transpose()?;
    let header =
        Vec::from_iter(keys(axes).into_iter().chain(columns(job.is_model()).map(|name| name as &str)));
    let (options, kept) = (flags.options(), Mutex::new(BTreeMap::<usize, Row>::new()));
    let row_at = |number: usize| {
        let typed = point(axes, number);
        let settings: Vec<_> =
            keys(axes).into_iter().zip(typed.iter().copied().map(Value::from_argument)).collect();
        let figures = time_point(job.with(&settings), job.is_model(), &options);
        let cells = Vec::from_iter(typed.into_iter().map(Into::into).chain(figures));
        if report.is_some() {
            kept.lock()
                .insert(number, header.iter().map(|&name| name.to_owned()).zip(cells.clone()).collect());
        }
        csv::line(cells)
    };
    console::print_while_read(&csv::line(header.clone()))?;

    let (printer, interrupt) = (Mutex::new(RowPrinter::new(points)), Interrupt::default());
    interrupt.guard(|| {
        Pool::new(flags.threads).for_each(
            0..points,
            usize::MAX,
            || (),
            |(), number| {
                let row = row_at(number);
                if !printer.lock().add(number, row) && report.is_none() {
                    interrupt.raise();
                }
            },
        );
    });
    printer.into_inner().finish()?;
    let (title, rows) = (format!("sweep of {}", keys(axes).join(", ")), kept.into_inner().into_values());
    report.map_or(Ok(()), |report| Transaction::write(&report, plots(&title, &Vec::from_iter(rows)).page()))
}

/// Refuses a page that would replace a file which any point reads.
pub(super) fn claim_report(path: &Path, job: &Job, axes: &[Axis]) -> Result<Destination> {
    check_extension(path, "--report", "html")?;
    let mut files = Files::default();
    job.record(&mut files, true);
    for axis in axes {
        let points = axis.values.iter().map(|value| job.with(&[(&axis.key, Value::from_argument(value))]));
        points.flatten().for_each(|point| point.record(&mut files, false));
    }
    files.claim(path, "the report")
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

/// Prints rows in order, whatever order they are finished in.
struct RowPrinter {
    points: usize,
    printed: usize,
    /// The rows that wait for an earlier one.
    waiting: BTreeMap<usize, Vec<u8>>,
    progress: Option<Progress>,
    /// Whether anything still reads the rows, or why they cannot be written.
    is_read: Result<bool>,
}

impl RowPrinter {
    fn new(points: usize) -> Self {
        let progress = Progress::on_terminal("simulating", "points");
        Self { points, printed: 0, waiting: BTreeMap::new(), progress, is_read: Ok(true) }
    }

    /// Says whether more rows are wanted.
    fn add(&mut self, number: usize, row: Vec<u8>) -> bool {
        self.waiting.insert(number, row);
        while let (Ok(true), Some(row)) = (&self.is_read, self.waiting.remove(&self.printed)) {
            let print = || console::print_while_read(&row);
            self.is_read = self.progress.as_ref().map_or_else(print, |progress| progress.suspend(print));
            self.printed += 1;
        }
        let done = self.printed + self.waiting.len();
        self.progress.iter().for_each(|progress| progress.update(done as u64, Some(self.points as u64)));
        matches!(self.is_read, Ok(true))
    }

    fn finish(self) -> Result<()> {
        self.progress.iter().for_each(Progress::clear);
        self.is_read.map(drop)
    }
}
