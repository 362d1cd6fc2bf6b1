//! What the Python package needs beyond the public API. The two are released together, so this may change.

mod check;
mod files;
mod finished;
mod job;
mod tune;

pub use self::check::Check;
pub use self::files::{Tensors, csv, read_shapes, read_text, write_file};
pub use self::finished::{Finished, describe};
pub use self::job::{Job, JobArguments, ProgramText, sweep_columns, sweep_page};
pub use self::tune::{Settings, TuneArguments};
pub use crate::file::tensors::HeldArray;
pub use crate::jobs::optimizer::Roles;
pub use backend::interrupt::Interrupt;
pub use backend::pool::deep_stack_thread;
