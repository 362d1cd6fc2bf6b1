//! `ipusim diff`: shows which scopes and steps moved between two saved summaries or baselines.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use backend::error::{Error, Result};
use clap::Args;
use traces::check::Baseline;

use super::console;
use crate::check::read_baseline;

#[derive(Args)]
pub(super) struct Arguments {
    /// The earlier summary, from --json, or baseline
    #[arg(value_name = "A.json")]
    before: PathBuf,

    /// The later one
    #[arg(value_name = "B.json")]
    after: PathBuf,

    /// List every scope and step that moved, not just those that moved most
    #[arg(long)]
    all: bool,
}

pub(super) fn execute(Arguments { before, after, all }: &Arguments) -> Result<()> {
    console::print(traces::check::diff(&read(before)?, &read(after)?, *all))
}

fn read(path: &Path) -> Result<Baseline> {
    if is_trace(path) {
        return Err(Error::invalid(format!("`{}` is a trace, and `diff` takes summaries and baselines", path.display()))
            .with_help("save each run's summary with `--json`; or give each trace a `--trace-label`, and join them with `cat`"));
    }
    read_baseline(path)
}

/// A pipe can be read only once, so only a plain file is looked into.
fn is_trace(path: &Path) -> bool {
    let mut start = [0; 16];
    path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && traces::perfetto::is_trace(&start)
}
