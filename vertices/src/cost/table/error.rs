//! What can be wrong with a table.

/// A fault in one line of a table, and how to mend it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {message}")]
pub struct TableError {
    /// Lines are counted from 1.
    pub line: usize,
    pub message: String,
    pub help: String,
}
