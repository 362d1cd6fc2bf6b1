//! Writes a run's outputs, its trace and its report.

use std::io::{self, Write};
use std::ops::Range;
use std::path::Path;

use backend::array::Array;
use backend::error::{Error, Result};
use traces::perfetto::{self, Tiles};

use super::record::Run;
use crate::file::tensors::{Collection, TensorFile};
use crate::storage::{Destination, Transaction};

/// What the ledger of files calls each thing that a run can write.
pub(crate) const OUTPUTS: &str = "the outputs";
pub(crate) const STATE: &str = "the optimizer's state";
pub(crate) const TRACE: &str = "the trace";
pub(crate) const REPORT: &str = "the report";

impl Run {
    /// Writes the outputs as a `.npz` or `.safetensors` file.
    ///
    /// No `save_` method replaces a file that the run read, or one that another has written. But outputs
    /// that were loaded from this file are updated in it, and all else in it is kept.
    pub fn save_outputs(&self, path: impl AsRef<Path>) -> Result<()> {
        self.save_tensors(path.as_ref(), OUTPUTS, &self.outputs().collect::<Vec<_>>(), None)
    }

    /// Writes a Perfetto trace. Returns notes on what was folded or left out.
    pub fn save_trace(&self, path: impl AsRef<Path>, options: &TraceOptions) -> Result<Vec<String>> {
        self.save(path.as_ref(), TRACE, |transaction, destination| {
            self.stage_trace(transaction, destination, options)
        })
    }

    /// Writes the report, as one HTML page.
    pub fn save_report(&self, path: impl AsRef<Path>) -> Result<()> {
        self.save(path.as_ref(), REPORT, |transaction, destination| {
            self.stage_report(transaction, destination)
        })
    }

    pub(crate) fn save_text(&self, path: &Path, content: &str, text: &str) -> Result<()> {
        self.save(path, content, |transaction, destination| {
            transaction.stage(destination, |sink| sink.writer.write_all(text.as_bytes()))
        })
    }

    pub(crate) fn save_tensors(
        &self,
        path: &Path,
        content: &str,
        arrays: &[(&str, &Array)],
        checkpoint: Option<&Collection>,
    ) -> Result<()> {
        let (mut files, mut transaction) = (self.files.lock(), Transaction::default());
        let types: Vec<_> = arrays.iter().map(|&(name, array)| (name, array.element_type())).collect();
        let file = TensorFile::claim(&mut files, path, content, &types, checkpoint)?;
        file.stage(&mut transaction, arrays)?;
        transaction.commit().map(|()| files.refresh(&file.destination))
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
        transaction.stage(destination, |sink| {
            traces::report::write(&self.profile, Some(&self.timing), &self.advice, &mut sink.writer)
        })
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

    /// Scales time by the clock. Otherwise a nanosecond stands for a cycle.
    pub fn real_time(mut self, on: bool) -> Self {
        self.0.real_time = on;
        self
    }
}
