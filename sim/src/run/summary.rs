//! A run's summary with its outputs, as JSON and for the terminal.

use std::fmt;

use backend::array::{Array, bits_of, decode};
use isa::ElementType;
use serde_json::{Map, Value, json};
use traces::summary::Summary;
use traces::text::printable;

use super::record::Run;
use crate::syntax::Value as Literal;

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
        _ => Literal::Float(value).to_json(),
    }
}

fn element_text(ty: ElementType, value: f64) -> String {
    if ty.is_float() {
        format!("{:?}", value as f32).to_lowercase()
    } else {
        element_json(ty, value).to_string()
    }
}
