//! `ipusim diff`: shows which steps moved between two saved summaries or baselines.

use std::path::PathBuf;

use backend::error::Result;
use clap::Args;

use super::console;
use crate::check::read_baseline;

const SHOWN_STEPS: usize = 50;

#[derive(Args)]
pub(super) struct Arguments {
    /// The earlier summary, from --json, or baseline
    #[arg(value_name = "A.json")]
    before: PathBuf,

    /// The later one
    #[arg(value_name = "B.json")]
    after: PathBuf,

    /// List every step that moved, not just the 50 that moved most
    #[arg(long)]
    all: bool,
}

pub(super) fn execute(Arguments { before, after, all }: &Arguments) -> Result<()> {
    let most_steps = if *all { usize::MAX } else { SHOWN_STEPS };
    console::print(traces::check::diff(&read_baseline(before)?, &read_baseline(after)?, most_steps))
}
