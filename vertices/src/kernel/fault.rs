//! The errors that a vertex can meet as it runs.

/// What stops a vertex.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("integer division by zero")]
    DivisionByZero,
}
