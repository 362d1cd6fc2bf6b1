//! A run from end to end, and what can be had from it.

mod authorship;
mod driver;
mod options;
mod record;
mod save;
mod summary;

pub use self::options::RunOptions;
pub use self::record::Run;
pub use self::save::TraceOptions;
pub(crate) use self::save::{OUTPUTS, REPORT, STATE, TRACE, TensorsToSave};
