//! Where a run's results go: the summary, the outputs, a trace and a report.

use std::ops::Range;
use std::path::{Path, PathBuf};

use clap::Args;

use super::flags::{RunFlags, count};
use super::{console, failure};
use crate::file::{atomic, extension, tensors};
use crate::{Error, Program, Result, Run, TraceOptions};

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
}

#[derive(Clone, Debug)]
enum TileChoice {
    All,
    Ranges(Vec<Range<u64>>),
}

impl OutputFlags {
    /// Finds what would go wrong with the results before the run, which may be long.
    pub fn check(&self, program: &Program, flags: &RunFlags) -> Result<()> {
        if let Some(path) = &self.output {
            if flags.timing_only {
                return Err(Error::invalid("`--output` needs the values that `--timing-only` leaves out")
                    .with_help("leave out one of the two"));
            }
            if !program.has_outputs() {
                return Err(Error::invalid(
                    "`--output` has nothing to write, as the program lists no outputs",
                )
                .with_help(r#"add some, such as "outputs": ["w"]"#));
            }
            tensors::check_savable(path)?;
        }
        for (path, flag, usual) in [(&self.trace, "--trace", "pftrace"), (&self.report, "--report", "html")] {
            path.as_deref().map_or(Ok(()), |path| check_destination(path, flag, usual))?;
        }
        if self.trace.is_some() && self.trace == self.report {
            return Err(Error::invalid("`--trace` and `--report` name the same file"));
        }
        if let Some(TileChoice::Ranges(ranges)) = &self.trace_tiles {
            let tiles = u64::from(program.target()?.tiles());
            if let Some(beyond) = ranges.iter().find(|range| range.end > tiles) {
                return Err(Error::invalid(format!(
                    "`--trace-tiles`: there is no tile {}",
                    beyond.start.max(tiles)
                ))
                .with_help(format!("the target's {tiles} tiles are numbered from 0")));
            }
        }
        Ok(())
    }

    /// Writes the files and prints the summary. A program that does not fit still gets its report.
    pub fn deliver(&self, outcome: Result<Run>) -> Result<()> {
        let run = outcome.inspect_err(|error| self.report_misfit(error))?;
        let _span = tracing::info_span!("deliver").entered();
        if let Some(path) = &self.output {
            run.save_outputs(path)?;
        }
        if let Some(path) = &self.report {
            run.save_report(path)?;
        }
        if let Some(path) = &self.trace {
            for note in run.save_trace(path, &self.trace_options())? {
                console::note(format!("note: {note}"));
            }
        }
        if self.json {
            return console::print_json(&run.summary_json());
        }
        console::print(&run)?;
        let written = [&self.output, &self.report, &self.trace].into_iter().flatten();
        let written: Vec<String> = written.map(|path| path.display().to_string()).collect();
        if written.is_empty() { Ok(()) } else { console::print(format!("\nWrote {}\n", written.join(", "))) }
    }

    fn report_misfit(&self, error: &Error) {
        if let (Some(path), Some(profile)) = (&self.report, &error.0.misfit) {
            match atomic::write_with(path, |file| traces::report::write(profile, None, &[], file)) {
                Ok(()) => console::note(format!("note: wrote {}", path.display())),
                Err(error) => failure::show(&error),
            }
        }
    }

    fn trace_options(&self) -> TraceOptions {
        let options = TraceOptions::default().real_time(self.trace_real_time);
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

/// A slip of the hand must not replace a program or a checkpoint.
pub(super) fn check_destination(path: &Path, flag: &str, usual: &str) -> Result<()> {
    let extension = extension(path);
    if matches!(extension.as_str(), "json" | "jsonc" | "npy" | "npz" | "safetensors") {
        return Err(Error::invalid(format!(
            "`{flag}` does not write `.{extension}` files such as `{}`",
            path.display()
        ))
        .with_help(format!("end the name in `.{usual}`")));
    }
    atomic::check_writable(path)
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
