//! Makes a graph from a whole model, out of the same ops that a program uses. No model has a cost of its own.

mod balance;
mod build;
mod calls;
mod choose;
mod cuts;
mod elementwise;
mod figures;
mod host;
mod layers;
mod loads;
mod matmuls;
mod operands;
mod pipeline;
mod placement;
mod prepare;
mod results;
mod runs;
mod schedule;
mod scopes;
mod settings;
mod sources;
mod stage;
mod state;
mod training;
mod transfers;
mod trust;

pub(crate) use self::build::lower_model;
pub(crate) use self::placement::split_stage;
pub(crate) use self::prepare::from_model_error;
pub(crate) use self::settings::{Io, ModelSettings, Training};
pub(crate) use self::state::OPTIMIZER_STATE;
pub(crate) use self::training::RUNS;
