//! Keeps users' files safe: which files a run reads, which it may write, and how those are replaced.
//! Nothing here knows a file's format.

mod destination;
mod ledger;
mod source;
mod transaction;

pub(crate) use self::destination::Destination;
pub(crate) use self::ledger::{Files, TensorDestination};
pub(crate) use self::source::SourceFile;
pub(crate) use self::transaction::{Sink, Transaction};
