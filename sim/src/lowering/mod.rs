//! Makes a graph from a whole model, out of the same ops that a program uses. No model has a cost of its own.

mod calls;
mod elementwise;
mod figures;
mod host;
mod layers;
mod operands;
mod prepare;
mod results;
mod runs;
mod schedule;
mod scopes;
mod settings;
mod sources;
mod state;
mod training;

pub(crate) use self::prepare::from_model_error;
pub(crate) use self::schedule::lower_model;
pub(crate) use self::settings::{Io, ModelSettings, Training};
pub(crate) use self::training::RUNS;
