//! `ipusim tune`: searches a model's set-ups for the most samples a second that fit.

use std::path::PathBuf;

use backend::error::{Error, Result};
use backend::interrupt::Interrupt;
use backend::pool::Pool;
use clap::Args;
use parking_lot::Mutex;

use super::console::{self, Progress};
use super::flags::{ProgramFlags, RunFlags, count};
use super::model::ModelFlags;
use super::sweep::{Axis, claim_report};
use crate::jobs::tune::{Goal, measure, tune};
use crate::jobs::{Job, KeyValue};
use crate::storage::Transaction;

/// What a shell gives a command that Ctrl-C ended.
const INTERRUPTED: u8 = 130;

#[derive(Args)]
pub(super) struct Arguments {
    /// An ONNX file, or a folder with model.onnx or onnx/model.onnx
    file: PathBuf,

    /// The samples of one step, over all its micro-batches and replicas. Training needs it
    #[arg(long, value_name = "N", value_parser = count)]
    global_batch: Option<u64>,

    /// The longest latency, such as 5ms
    #[arg(long, value_name = "TIME", value_parser = seconds)]
    max_latency: Option<f64>,

    /// Give a key of `--set` its own candidates; may be repeated
    #[arg(long, value_name = "KEY=A,B,C")]
    vary: Vec<Axis>,

    /// Print the answer as JSON, and nothing else
    #[arg(long)]
    json: bool,

    /// Write plots and a table of every set-up that was timed, as one self-contained page
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,

    #[command(flatten)]
    model: ModelFlags,
    #[command(flatten)]
    program: ProgramFlags,
    #[command(flatten)]
    simulation: RunFlags,
}

pub(super) fn execute(arguments: &Arguments) -> Result<u8> {
    let Arguments { file, global_batch, max_latency, vary, json, report, model, program, simulation } =
        arguments;
    if [*global_batch, model.ipus].contains(&Some(0)) {
        return Err(Error::invalid("`--global-batch` and `--ipus` must be 1 or more"));
    }
    let job = ModelFlags { ipus: None, ..model.clone() }.job(file, program)?;
    let report = report.as_ref().map(|path| claim_report(path, &job, vary)).transpose()?;
    let vary = vary.iter().map(Axis::candidates).collect();
    let goal =
        Goal { ipus: model.ipus, global_batch: *global_batch, max_latency_seconds: *max_latency, vary };

    let interrupt = on_ctrl_c();
    let (progress, timed) = (Progress::on_terminal("tuning", "set-ups"), Mutex::new(0));
    let tuned = tune(&job, &goal, &mut |job: &Job, wave: &[Vec<KeyValue>]| {
        let results = Mutex::new(Vec::new());
        let time = |(): &mut (), (place, settings): (usize, &Vec<KeyValue>)| {
            let result = measure(job, settings);
            results.lock().push((place, result));
            *timed.lock() += 1;
            progress.iter().for_each(|progress| progress.update(*timed.lock(), None));
        };
        // A pool stops at the flag that guards the thread which makes it.
        interrupt.guard(|| {
            Pool::new(simulation.threads).for_each(wave.iter().enumerate(), usize::MAX, || (), time)
        })?;
        let mut results = results.into_inner();
        results.sort_by_key(|result| result.0);
        Some(results.into_iter().map(|result| result.1).collect())
    });
    progress.iter().for_each(Progress::clear);
    let tuned = tuned?;
    if *json { console::print_json(&serde_json::json!(tuned)) } else { console::print(&tuned) }?;
    let title = format!("tune {}", file.display());
    report.iter().try_for_each(|report| Transaction::write(report, tuned.plots(&title).page()))?;
    Ok(if interrupt.is_raised() { INTERRUPTED } else { 0 })
}

/// From here on Ctrl-C only raises this, on this thread and on those that it starts.
fn on_ctrl_c() -> Interrupt {
    let interrupt = Interrupt::default();
    #[cfg(unix)]
    {
        use nix::sys::signal::{SigSet, Signal};
        let (signals, raised) = (SigSet::from(Signal::SIGINT), interrupt.clone());
        if signals.thread_block().is_ok() {
            std::thread::spawn(move || signals.wait().map(|_| raised.raise()));
        }
    }
    interrupt
}

fn seconds(text: &str) -> Result<f64, &'static str> {
    let units = [("ns", 1e-9), ("us", 1e-6), ("µs", 1e-6), ("ms", 1e-3), ("s", 1.0)];
    let read =
        |(unit, scale): (&str, f64)| Some(text.strip_suffix(unit)?.trim().parse::<f64>().ok()? * scale);
    units
        .into_iter()
        .find_map(read)
        .filter(|&seconds| seconds > 0.0)
        .ok_or("expected a time with its unit, such as 5ms, 200us or 1s")
}
