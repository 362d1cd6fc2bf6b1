//! What can be had from a finished run: its summary, its outputs, a trace and a report.

use std::fmt;
use std::io;
use std::ops::Range;
use std::path::Path;

use serde_json::{Map, Value, json};
use traces::perfetto::{self, Tiles};
use traces::summary::Summary;
use traces::text::printable;

use super::{atomic, tensors};
use crate::array::{bits_of, decode};
use crate::{Array, ElementType, Error, Result, Run};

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
    pub fn save_outputs(&self, path: impl AsRef<Path>) -> Result<()> {
        tensors::save(path.as_ref(), &self.outputs)
    }

    /// Writes a Perfetto trace. Returns notes on what was folded or left out.
    pub fn save_trace(&self, path: impl AsRef<Path>, options: &TraceOptions) -> Result<Vec<String>> {
        let mut unsuitable = None;
        let notes = atomic::write_with(path.as_ref(), |file| {
            perfetto::write(&self.profile, &self.timing, &options.0, file).inspect_err(|cause| {
                unsuitable =
                    (cause.kind() == io::ErrorKind::InvalidInput).then(|| Error::invalid(cause.to_string()));
            })
        });
        notes.map_err(|error| unsuitable.unwrap_or(error))
    }

    /// Writes the report, as one HTML page.
    pub fn save_report(&self, path: impl AsRef<Path>) -> Result<()> {
        atomic::write_with(path.as_ref(), |file| {
            traces::report::write(&self.profile, Some(&self.timing), &self.advice, file)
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
