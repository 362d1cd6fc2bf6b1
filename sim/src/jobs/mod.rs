//! What the command and the Python package both do, beyond running a graph. Nothing here prints.

mod built;
mod fitting;
mod fitting_model;
mod job;
pub(crate) mod optimizer;
mod settings;
mod subject;
pub(crate) mod sweep;
mod trials;
pub(crate) mod tune;

pub(crate) use self::built::{Built, Finished};
pub(crate) use self::job::Job;
pub(crate) use self::settings::KeyValue;
