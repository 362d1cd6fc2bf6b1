//! What Python gets from a run that has finished, or from one that has failed.

use std::path::Path;

use backend::array::Array;
use backend::error::{Error, Result};
use serde_json::Value as Json;

use super::check::Check;
use crate::check::failures;
use crate::jobs;
use crate::run::{OUTPUTS, Run, STATE, TensorsToSave};

/// A run, with what it was a run of.
pub struct Finished(pub(super) jobs::Finished);

impl Finished {
    /// The run itself. Its outputs have no optimizer state.
    pub fn run(&self) -> &Run {
        &self.0.run
    }

    /// What `--json` prints.
    pub fn summary_json(&self) -> Json {
        self.0.summary_json()
    }

    /// What the command says beside the summary.
    pub fn notes(&self) -> Vec<String> {
        let job = &self.0.job;
        let computed = job.checkpoint().filter(|_| !self.0.outputs().is_empty());
        job.notes.iter().cloned().chain(computed.and_then(|checkpoint| checkpoint.gradients_note())).collect()
    }

    /// The outputs, with a tied weight under each of its names.
    pub fn outputs(&self) -> Vec<(&str, &Array)> {
        self.0.outputs()
    }

    /// The optimizer's state, if it was kept.
    pub fn state(&self) -> Vec<(&str, &Array)> {
        self.0.state()
    }

    /// What `ipusim explain` prints.
    pub fn explain(&self, step: &str) -> Result<String> {
        self.run().explain(&self.0.job.program()?.graph()?, step)
    }

    /// Writes the report. That of a run that does not fit says what would make it fit.
    pub fn save_report(&self, path: &Path) -> Result<()> {
        self.0.save_report(path)
    }

    /// Compares the run with a baseline. Returns what is wrong, or nothing.
    pub fn check(&self, baseline: &Path, check: &Check) -> Result<String> {
        let run = self.run();
        Ok(failures(check.checker()?.summary(Ok(run.summary()), baseline, &mut run.files.lock())))
    }

    /// Writes the outputs, with the rest of a checkpoint, and the optimizer's state: both files, or neither.
    pub fn save_tensors(&self, outputs: Option<&Path>, state: Option<&Path>) -> Result<()> {
        let checkpoint = self.0.job.checkpoint().map(|checkpoint| &checkpoint.tensors);
        let outputs =
            outputs.map(|path| TensorsToSave { path, content: OUTPUTS, arrays: self.outputs(), checkpoint });
        let state =
            state.map(|path| TensorsToSave { path, content: STATE, arrays: self.state(), checkpoint: None });
        self.run().save_tensors(&outputs.into_iter().chain(state).collect::<Vec<_>>())
    }

    /// Writes the summary as JSON.
    pub fn save_summary(&self, path: &Path) -> Result<()> {
        self.run().save_text(path, "the summary", &(traces::json::outlined(&self.summary_json(), 2) + "\n"))
    }
}

/// The error as `--json` gives it, and as `text`, as the terminal shows it.
pub fn describe(error: &Error) -> Json {
    let mut json = error.to_json();
    json["text"] = error.with_breakdown().into();
    json["location"] = error.location().into();
    json
}
