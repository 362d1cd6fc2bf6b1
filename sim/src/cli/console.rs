//! Standard output and standard error, either of which may be a pipe that has closed.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use backend::error::{Error, ErrorKind, Result};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use serde_json::Value;
use traces::text::printable;

/// Writes to stdout, adding no newline. A reader that has left is no error.
pub(super) fn print(text: impl Display) -> Result<()> {
    print_while_read(text.to_string().as_bytes()).map(drop)
}

/// Returns whether anything still reads stdout.
pub(super) fn print_while_read(bytes: &[u8]) -> Result<bool> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Ok(()) => Ok(true),
        Err(cause) if cause.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        Err(cause) => Err(Error::new(ErrorKind::Io, format!("cannot write to stdout: {cause}"))),
    }
}

/// Writes lines to stderr. Names from a file cannot steer the terminal.
pub(super) fn note(text: impl Display) {
    let lines: Vec<String> = text.to_string().trim_end().lines().map(printable).collect();
    // There is nowhere left to report a failure.
    let _ = writeln!(io::stderr(), "{}", lines.join("\n"));
}

/// Prints an object with a line for each key, and for each record under one.
pub(super) fn print_json(json: &Value) -> Result<()> {
    print(traces::json::outlined(json, 2) + "\n")
}

/// A bar that appears on a terminal once the work has proved long.
#[derive(Clone)]
pub(super) struct Progress(ProgressBar);

impl Progress {
    /// `None` unless stderr is a terminal. `units` are what it counts. It shows only if the work takes a while.
    pub fn on_terminal(doing: &'static str, units: &'static str) -> Option<Self> {
        const PATIENCE: Duration = Duration::from_millis(500);
        if !io::stderr().is_terminal() {
            return None;
        }
        let bar = ProgressBar::hidden().with_prefix(doing).with_message(units).with_style(style(None));
        let unless_dropped = bar.downgrade();
        std::thread::spawn(move || {
            std::thread::sleep(PATIENCE);
            if let Some(bar) = unless_dropped.upgrade().filter(|bar| !bar.is_finished()) {
                bar.set_draw_target(ProgressDrawTarget::stderr());
                bar.enable_steady_tick(PATIENCE / 5);
            }
        });
        Some(Self(bar))
    }

    pub fn update(&self, done: u64, total: Option<u64>) {
        let bar = &self.0;
        if bar.length() != total {
            bar.set_style(style(total));
            total.map_or_else(|| bar.unset_length(), |total| bar.set_length(total));
        }
        bar.set_position(done);
    }

    /// Does something that prints, with the bar out of its way.
    pub fn suspend<T>(&self, print: impl FnOnce() -> T) -> T {
        self.0.suspend(print)
    }

    pub fn clear(&self) {
        self.0.finish_and_clear();
    }
}

fn style(total: Option<u64>) -> ProgressStyle {
    let template = match total {
        Some(_) => "{prefix} {wide_bar} {human_pos}/{human_len} {msg}, {eta} left",
        None => "{prefix} {spinner} {elapsed}",
    };
    ProgressStyle::with_template(template).expect("the template is valid")
}
