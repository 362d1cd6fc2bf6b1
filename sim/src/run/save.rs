//! Writes a run's outputs, its trace and its report.

use std::io::{self, Write};
use std::ops::Range;
use std::path::Path;

use backend::array::Array;
use backend::error::{Error, Result};
use traces::perfetto::{self, Tiles};
use traces::profile::Profile;

use super::record::Run;
use crate::file::tensors::{Collection, TensorFile};
use crate::storage::{Destination, Transaction};

/// What the ledger of files calls each thing that a run can write.
pub(crate) const OUTPUTS: &str = "the outputs";
pub(crate) const STATE: &str = "the optimizer's state";
pub(crate) const TRACE: &str = "the trace";
pub(crate) const REPORT: &str = "the report";

/// Some arrays on their way to one file.
pub(crate) struct TensorsToSave<'a> {
    pub path: &'a Path,
    /// What the ledger calls them.
    pub content: &'static str,
    pub arrays: Vec<(&'a str, &'a Array)>,
    /// The file gets this checkpoint's other tensors too.
    pub checkpoint: Option<&'a Collection>,
}

impl Run {
    /// Writes the outputs as a `.npz` or `.safetensors` file.
    ///
    /// No `save_` method replaces a file that the run read, or one that another has written. But outputs
    /// that were loaded from this file are updated in it, and all else in it is kept.
    pub fn save_outputs(&self, path: impl AsRef<Path>) -> Result<()> {
        let (path, arrays) = (path.as_ref(), self.outputs().collect());
        self.save_tensors(&[TensorsToSave { path, content: OUTPUTS, arrays, checkpoint: None }])
    }

    /// Writes a Perfetto trace. Returns notes on what was folded or left out.
    pub fn save_trace(&self, path: impl AsRef<Path>, options: &TraceOptions) -> Result<Vec<String>> {
        self.save(path.as_ref(), TRACE, |transaction, destination| {
            self.stage_trace(transaction, destination, options)
        })
    }

    /// Writes the report, as one HTML page.
    pub fn save_report(&self, path: impl AsRef<Path>) -> Result<()> {
        self.save_report_of(&self.profile, path.as_ref())
    }

    /// `profile` is the run's own, with anything that has been found out since.
    pub(crate) fn save_report_of(&self, profile: &Profile, path: &Path) -> Result<()> {
        self.save(path, REPORT, |transaction, destination| {
            transaction.stage(destination, |sink| self.write_report(profile, &mut sink.writer))
        })
    }

    pub(crate) fn save_text(&self, path: &Path, content: &str, text: &str) -> Result<()> {
        self.save(path, content, |transaction, destination| {
            transaction.stage(destination, |sink| sink.writer.write_all(text.as_bytes()))
        })
    }

    /// Writes all these files, or none of them.
    pub(crate) fn save_tensors(&self, all: &[TensorsToSave]) -> Result<()> {
        let (mut files, mut transaction, mut claimed) =
            (self.files.lock(), Transaction::default(), Vec::new());
        // A refusal must leave no claim behind.
        let mut ledger = files.clone();
        for TensorsToSave { path, content, arrays, checkpoint } in all {
            let types: Vec<_> = arrays.iter().map(|&(name, array)| (name, array.element_type())).collect();
            claimed.push(TensorFile::claim(&mut ledger, path, content, &types, *checkpoint)?);
        }
        claimed
            .iter()
            .zip(all)
            .try_for_each(|(file, tensors)| file.stage(&mut transaction, &tensors.arrays))?;
        transaction.commit()?;
        claimed.iter().for_each(|file| ledger.refresh(&file.destination));
        *files = ledger;
        Ok(())
    }

    fn save<T>(
        &self,
        path: &Path,
        content: &str,
        stage: impl FnOnce(&mut Transaction, &Destination) -> Result<T>,
    ) -> Result<T> {
        let (destination, mut transaction) =
            (self.files.lock().claim(path, content)?, Transaction::default());
        let staged = stage(&mut transaction, &destination)?;
        transaction.commit().map(|()| staged)
    }

    pub(crate) fn stage_trace(
        &self,
        transaction: &mut Transaction,
        destination: &Destination,
        options: &TraceOptions,
    ) -> Result<Vec<String>> {
        transaction.stage(destination, |sink| {
            perfetto::write(&self.profile, &self.timing, &options.0, &mut sink.writer).map_err(|cause| {
                match cause.kind() {
                    io::ErrorKind::InvalidInput => io::Error::other(Error::invalid(cause.to_string())),
                    _ => cause,
                }
            })
        })
    }

    pub(crate) fn stage_report(
        &self,
        transaction: &mut Transaction,
        destination: &Destination,
    ) -> Result<()> {
        transaction.stage(destination, |sink| self.write_report(&self.profile, &mut sink.writer))
    }

    fn write_report(&self, profile: &Profile, out: impl Write) -> io::Result<()> {
        traces::report::write(profile, Some(&self.timing), &self.advice, out)
    }
}

/// What a trace shows. By default, the whole run on a few telling tiles.
#[derive(Clone, Debug, Default)]
pub struct TraceOptions(perfetto::Options);

impl TraceOptions {
    /// Gives each of these tiles a track.
    pub fn tiles(mut self, tiles: impl IntoIterator<Item = u32>) -> Self {
        self.0.tiles = Tiles::List(tiles.into_iter().collect());
        self
    }

    /// Gives every tile a track.
    pub fn all_tiles(mut self) -> Self {
        self.0.tiles = Tiles::All;
        self
    }

    /// Draws only these cycles, with no loop folded.
    pub fn window(mut self, cycles: Range<u64>) -> Self {
        self.0.window = Some(cycles);
        self
    }

    /// Names the run's tracks. Traces with different labels, joined end to end, open side by side.
    pub fn label(mut self, label: &str) -> Self {
        label.clone_into(&mut self.0.label);
        self
    }

    /// Scales time by the clock. Otherwise a nanosecond stands for a cycle.
    pub fn real_time(mut self, on: bool) -> Self {
        self.0.real_time = on;
        self
    }
}
