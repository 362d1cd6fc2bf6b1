//! What can be had from a finished run: its summary, its outputs, a trace and a report.

use std::fmt;
use std::io::{self, Write};
use std::ops::Range;
use std::path::Path;

use serde_json::{Map, Value, json};
use traces::perfetto::{self, Tiles};
use traces::summary::Summary;
use traces::text::printable;

use super::tensors::{Collection, TensorFile};
use crate::array::{bits_of, decode};
use crate::storage::{Destination, Transaction};
use crate::{Array, ElementType, Error, Result, Run};

/// What the ledger of files calls each thing that a run can write.
pub(crate) const OUTPUTS: &str = "the outputs";
pub(crate) const STATE: &str = "the optimizer's state";
pub(crate) const TRACE: &str = "the trace";
pub(crate) const REPORT: &str = "the report";

/// The summary has the values of outputs up to this size.
const MOST_VALUES: usize = 4096;
const SHOWN_VALUES: usize = 6;
const SHOWN_OUTPUTS: usize = 8;

impl Run {
    /// The summary that `--json` prints.
    pub fn summary_json(&self) -> Value {
        let mut summary = json!(self.summary());
        let outputs = self.outputs().map(|(name, array)| (name.to_owned(), output_json(array)));
        summary["outputs"] = outputs.collect::<Map<_, _>>().into();
        summary
    }

    pub(crate) fn summary(&self) -> Summary {
        Summary::new(&self.profile, &self.timing, &self.advice)
    }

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

/// The summary as the terminal shows it.
impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.summary())?;
        let count = self.outputs().count();
        if count > 0 {
            writeln!(f, "\nOutputs:")?;
        }
        for (name, array) in self.outputs().take(SHOWN_OUTPUTS) {
            let ty = array.element_type();
            let shown = elements(array).take(SHOWN_VALUES).map(|value| element_text(ty, value));
            let rest = (elements(array).len() > SHOWN_VALUES).then(|| "...".to_owned());
            let values = shown.chain(rest).collect::<Vec<_>>().join(", ");
            writeln!(f, "  {}: {ty} {:?} = {values}", printable(name), array.shape())?;
        }
        if count > SHOWN_OUTPUTS {
            writeln!(f, "  ({} more)", count - SHOWN_OUTPUTS)?;
        }
        Ok(())
    }
}

fn elements(array: &Array) -> impl ExactSizeIterator<Item = f64> {
    let ty = array.element_type();
    array.bytes().chunks_exact(ty.size()).map(move |element| decode(ty, bits_of(element)))
}

fn output_json(array: &Array) -> Value {
    let ty = array.element_type();
    let mut output = json!({"type": ty.name(), "shape": array.shape()});
    if elements(array).len() <= MOST_VALUES {
        output["values"] = elements(array).map(|value| element_json(ty, value)).collect();
    }
    output
}

/// A float is widened exactly, so that it reads back to the same bits at any precision.
fn element_json(ty: ElementType, value: f64) -> Value {
    match ty {
        ElementType::Bool => (value != 0.0).into(),
        _ if ty.is_integer() => (value as i64).into(),
        _ => crate::syntax::Value::Float(value).to_json(),
    }
}

fn element_text(ty: ElementType, value: f64) -> String {
    if ty.is_float() {
        format!("{:?}", value as f32).to_lowercase()
    } else {
        element_json(ty, value).to_string()
    }
}
