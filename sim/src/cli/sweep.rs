//! `ipusim sweep`: times every combination of some values, as CSV.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use clap::Args;
use traces::profile::Phase;

use super::console::{self, Progress};
use super::failure::one_line;
use super::flags::{ProgramFlags, RunFlags};
use crate::syntax::Value;
use crate::{Error, Program, Result, Run};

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
    let program = program.load(path)?;
    vary.iter().try_for_each(|axis| program.check_key(&axis.key))?;
    sweep(vary, simulation, |point| {
        let mut program = program.clone();
        point.iter().try_for_each(|(key, value)| program.set_value(key, value.clone()))?;
        Ok(program)
    })
}

/// One `--vary`.
#[derive(Clone, Debug)]
pub(super) struct Axis {
    pub key: String,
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
pub(super) fn sweep(
    axes: &[Axis],
    flags: &RunFlags,
    program_at: impl Fn(&[(&str, Value)]) -> Result<Program> + Sync,
) -> Result<()> {
    let points = count_points(axes)?;
    let options = flags.options().timing_only(true).threads(1);
    let row_at = |number: usize| {
        let typed = point(axes, number);
        let settings =
            axes.iter().zip(&typed).map(|(axis, text)| (axis.key.as_str(), Value::from_argument(text)));
        let outcome = program_at(&settings.collect::<Vec<_>>()).and_then(|program| program.run(&options));
        csv_line(typed.into_iter().map(str::to_owned).chain(figures(&outcome)))
    };

    let columns = ["total_cycles", "seconds", "max_tile_bytes", "status", "message"];
    let header = axes.iter().map(|axis| axis.key.as_str()).chain(columns).chain(Phase::ALL.map(Phase::name));
    console::print_while_read(&csv_line(header.map(str::to_owned)))?;

    let threads = flags.threads.or_else(|| thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get);
    let next = AtomicUsize::new(0);
    let (sender, rows) = crossbeam::channel::unbounded();
    thread::scope(|scope| {
        for _ in 0..threads.min(points) {
            let (sender, next, row_at) = (sender.clone(), &next, &row_at);
            let work = move || {
                let numbers = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
                numbers
                    .take_while(|&number| number < points)
                    .all(|number| sender.send((number, row_at(number))).is_ok())
            };
            super::spawn(scope, work)?;
        }
        drop(sender);
        print_in_order(rows.into_iter(), points)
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
fn print_in_order(rows: impl Iterator<Item = (usize, Vec<u8>)>, points: usize) -> Result<()> {
    let progress = Progress::on_terminal();
    let (mut early, mut printed) = (BTreeMap::new(), 0);
    for (number, row) in rows {
        early.insert(number, row);
        while let Some(row) = early.remove(&printed) {
            let print = || console::print_while_read(&row);
            if !progress.as_ref().map_or_else(print, |progress| progress.suspend(print))? {
                return Ok(());
            }
            printed += 1;
        }
        progress.iter().for_each(|progress| progress.update(printed as u64, Some(points as u64)));
    }
    progress.iter().for_each(Progress::clear);
    Ok(())
}

/// The cells after the varied keys.
fn figures(outcome: &Result<Run>) -> Vec<String> {
    match outcome {
        Ok(run) => {
            let (profile, timing) = (&run.profile, &run.timing);
            let seconds = timing.total as f64 / profile.chip.clock_hz as f64;
            let message = if profile.fits() { "" } else { "does not fit; timed as if it did" };
            let bytes = profile.memory.max_tile_bytes();
            let cells = [
                timing.total.to_string(),
                format!("{seconds:?}"),
                bytes.to_string(),
                "ok".into(),
                message.into(),
            ];
            cells.into_iter().chain(Phase::ALL.map(|phase| timing.phases[phase].to_string())).collect()
        }
        Err(error) => {
            let bytes = error.0.misfit.as_ref().map(|profile| profile.memory.max_tile_bytes().to_string());
            let status = error.kind().name().to_owned();
            let cells = [String::new(), String::new(), bytes.unwrap_or_default(), status, one_line(error)];
            cells.into_iter().chain(Phase::ALL.map(|_| String::new())).collect()
        }
    }
}

fn csv_line(cells: impl Iterator<Item = String>) -> Vec<u8> {
    // A spreadsheet would run such text as a formula.
    let is_formula = |cell: &str| cell.starts_with(['=', '+', '-', '@']) && cell.parse::<f64>().is_err();
    let mut line = csv::Writer::from_writer(Vec::new());
    line.write_record(cells.map(|cell| if is_formula(&cell) { format!("'{cell}") } else { cell }))
        .expect("writing to memory cannot fail");
    line.into_inner().expect("writing to memory cannot fail")
}
