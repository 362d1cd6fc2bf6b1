//! What `optimizer` and `model` both do with the program that they make: run it, sweep it or write it.

use std::path::{Path, PathBuf};

use backend::error::{Error, Result};
use clap::Args;

use super::console;
use super::flags::RunFlags;
use super::outputs::{OutputFlags, check_extension};
use super::sweep::{Axis, sweep};
use crate::jobs::Job;
use crate::jobs::optimizer::Checkpoint;
use crate::storage::Transaction;

#[derive(Args)]
#[command(next_help_heading = "Generated program")]
pub(super) struct GeneratedFlags {
    /// Write the equivalent program
    #[arg(long, value_name = "FILE.json")]
    emit: Option<PathBuf>,

    /// Write the optimizer's state, from which `--input FILE` resumes
    #[arg(long, value_name = "FILE")]
    save_state: Option<PathBuf>,

    /// Time every combination, as CSV. A key is one that `--set` takes, or target
    #[arg(long, value_name = "KEY=A,B,C")]
    #[arg(conflicts_with_all = ["emit", "save_state", "json", "output", "trace"])]
    vary: Vec<Axis>,
}

impl GeneratedFlags {
    pub fn execute(&self, job: &Job, outputs: &OutputFlags, simulation: &RunFlags) -> Result<()> {
        let Self { emit, save_state, vary } = self;
        job.notes.iter().for_each(|note| console::note(format!("note: {note}")));
        if !vary.is_empty() {
            return sweep(vary, simulation, job, outputs.report.as_deref());
        } else if save_state.is_some() && simulation.timing_only {
            return Err(Error::invalid("`--save-state` needs the values that `--timing-only` leaves out")
                .with_help("leave out one of the two"));
        }
        let built = simulation.build(job, save_state.is_some())?;
        let mut files = built.graph.files.clone();
        let mut destinations = outputs.claim(&built, simulation, &mut files)?;
        destinations.state =
            save_state.as_ref().map(|path| built.claim_state(&mut files, path)).transpose()?;
        if let Some(path) = emit {
            check_extension(path, "--emit", "json")?;
            let replaced: Vec<&Path> =
                [&outputs.output, save_state].into_iter().flatten().map(PathBuf::as_path).collect();
            let destination = files.claim(path, "the program")?;
            Transaction::write(
                &destination,
                built.program.emitted(&built.graph, path, simulation.seed, &replaced)?,
            )?;
        }
        if let Some(note) =
            job.checkpoint().and_then(Checkpoint::gradients_note).filter(|_| !simulation.timing_only)
        {
            console::note(format!("note: {note}"));
        }
        outputs.deliver(&destinations, simulation.run(built, outputs.report.is_some()))
    }
}
