//! Where a run's results go: the summary, the outputs, a trace and a report.

use std::ops::Range;
use std::path::{Path, PathBuf};

use backend::error::{Error, Result};
use clap::Args;

use super::flags::{RunFlags, count};
use super::{console, failure};
use crate::file::extension;
use crate::file::tensors::TensorFile;
use crate::jobs::{Built, Finished};
use crate::run::{REPORT, TRACE, TraceOptions};
use crate::storage::{Destination, Files, Transaction};

#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "Results")]
pub(super) struct OutputFlags {
    /// Print the summary as JSON, and nothing else
    #[arg(long)]
    pub json: bool,

    /// Write the outputs, as .npz or .safetensors
    #[arg(long, value_name = "FILE")]
    pub output: Option<PathBuf>,

    /// Write a report, as one self-contained page
    #[arg(long, value_name = "FILE.html")]
    pub report: Option<PathBuf>,

    /// Write a trace for ui.perfetto.dev, in which a nanosecond stands for a cycle
    #[arg(long, value_name = "FILE.pftrace")]
    pub trace: Option<PathBuf>,

    /// Give these tiles a track each: all, or a list such as 0:16,100
    #[arg(long, value_name = "TILES", value_parser = tiles, requires = "trace")]
    trace_tiles: Option<TileChoice>,

    /// Draw only these cycles, unfolded
    #[arg(long, value_name = "FROM:TO", value_parser = window, requires = "trace")]
    trace_window: Option<Range<u64>>,

    /// Scale the trace's time by the clock
    #[arg(long, requires = "trace")]
    trace_real_time: bool,

    /// Name the run's tracks, so that traces with different labels, joined by cat, open side by side
    #[arg(long, value_name = "TEXT", requires = "trace")]
    trace_label: Option<String>,
}

#[derive(Clone, Debug)]
enum TileChoice {
    All,
    Ranges(Vec<Range<u64>>),
}

/// The files that a run will write, all of which have been found safe.
pub(super) struct Destinations {
    outputs: Option<TensorFile>,
    pub state: Option<TensorFile>,
    report: Option<Destination>,
    trace: Option<Destination>,
}

impl OutputFlags {
    /// Finds what would go wrong with the results before the run, which may be long.
    pub fn claim(&self, built: &Built, flags: &RunFlags, files: &mut Files) -> Result<Destinations> {
        if self.output.is_some() && flags.timing_only {
            return Err(Error::invalid("`--output` needs the values that `--timing-only` leaves out")
                .with_help("leave out one of the two"));
        } else if self.output.is_some() && built.graph.outputs.is_empty() {
            return Err(Error::invalid("`--output` has nothing to write, as the program lists no outputs")
                .with_help(r#"add some, such as "outputs": ["w"]"#));
        }
        if let Some(TileChoice::Ranges(ranges)) = &self.trace_tiles {
            let tiles = u64::from(built.graph.whole_chip.tiles());
            if let Some(beyond) = ranges.iter().find(|range| range.end > tiles) {
                return Err(Error::invalid(format!(
                    "`--trace-tiles`: there is no tile {}",
                    beyond.start.max(tiles)
                ))
                .with_help(format!("the target's {tiles} tiles are numbered from 0")));
            }
        }
        let outputs = self.output.as_ref().map(|path| built.claim_outputs(files, path)).transpose()?;
        let mut claim = |path: &Option<PathBuf>, flag, usual, content| {
            path.as_ref()
                .map(|path| check_extension(path, flag, usual).and_then(|()| files.claim(path, content)))
                .transpose()
        };
        let (report, trace) = (
            claim(&self.report, "--report", "html", REPORT)?,
            claim(&self.trace, "--trace", "pftrace", TRACE)?,
        );
        Ok(Destinations { outputs, state: None, report, trace })
    }

    /// Writes all the files or none, and prints the summary. A program that does not fit still gets its report.
    pub fn deliver(&self, destinations: &Destinations, outcome: Result<Finished>) -> Result<()> {
        let Destinations { outputs, state, report, trace } = destinations;
        let finished =
            outcome.inspect_err(|error| report.iter().for_each(|path| report_memory(error, path)))?;
        let _span = tracing::info_span!("deliver").entered();
        let mut transaction = Transaction::default();
        outputs.iter().try_for_each(|file| file.stage(&mut transaction, &finished.outputs()))?;
        state.iter().try_for_each(|file| file.stage(&mut transaction, &finished.state()))?;
        report.iter().try_for_each(|path| finished.run.stage_report(&mut transaction, path))?;
        if let Some(path) = trace {
            for note in finished.run.stage_trace(&mut transaction, path, &self.trace_options())? {
                console::note(format!("note: {note}"));
            }
        }
        transaction.commit()?;
        if self.json {
            return console::print_json(&finished.summary_json());
        }
        console::print(&finished.run)?;
        let written =
            [outputs, state].into_iter().flatten().map(|file| &file.destination).chain(report).chain(trace);
        let written: Vec<String> = written.map(|file| file.path.display().to_string()).collect();
        if written.is_empty() { Ok(()) } else { console::print(format!("\nWrote {}\n", written.join(", "))) }
    }

    fn trace_options(&self) -> TraceOptions {
        let options = TraceOptions::default().real_time(self.trace_real_time);
        let options = self.trace_label.iter().fold(options, |options, label| options.label(label));
        let options = self.trace_window.iter().cloned().fold(options, TraceOptions::window);
        match &self.trace_tiles {
            None => options,
            Some(TileChoice::All) => options.all_tiles(),
            Some(TileChoice::Ranges(ranges)) => {
                options.tiles(ranges.iter().cloned().flatten().map(|tile| tile as u32))
            }
        }
    }
}

fn report_memory(error: &Error, report: &Destination) {
    let Some(profile) = error.out_of_memory() else { return };
    let mut transaction = Transaction::default();
    let staged =
        transaction.stage(report, |sink| traces::report::write(profile, None, &[], &mut sink.writer));
    match staged.and_then(|()| transaction.commit()) {
        Ok(()) => console::note(format!("note: wrote {}", report.path.display())),
        Err(error) => failure::show(&error),
    }
}

/// A slip of the hand must not replace a program or a checkpoint, even one that this run does not read.
pub(super) fn check_extension(path: &Path, flag: &str, usual: &str) -> Result<()> {
    let extension = extension(path);
    if matches!(extension.as_str(), "json" | "jsonc" | "onnx" | "npy" | "npz" | "safetensors")
        && !extension.starts_with(usual)
    {
        return Err(Error::invalid(format!(
            "`{flag}` does not write `.{extension}` files such as `{}`",
            path.display()
        ))
        .with_help(format!("end the name in `.{usual}`")));
    }
    Ok(())
}

fn tiles(text: &str) -> Result<TileChoice, String> {
    let range = |part: &str| match part.contains(':') {
        true => range(part, None),
        false => count(part).map(|tile| tile..tile.saturating_add(1)),
    };
    match text {
        "all" => Ok(TileChoice::All),
        _ => text.split(',').map(range).collect::<Result<_, _>>().map(TileChoice::Ranges),
    }
}

/// `1000:` runs to the end.
fn window(text: &str) -> Result<Range<u64>, String> {
    range(text, Some(u64::MAX))
}

fn range(text: &str, default_end: Option<u64>) -> Result<Range<u64>, String> {
    let (from, to) = text.split_once(':').ok_or("expected FROM:TO, such as 0:5000")?;
    let from = if from.is_empty() { 0 } else { count(from)? };
    let to = default_end.filter(|_| to.is_empty()).map_or_else(|| count(to), Ok)?;
    if from < to { Ok(from..to) } else { Err(format!("`{text}` is empty, since a range leaves out its end")) }
}
