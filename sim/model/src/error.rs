//! What is wrong with a model.

use std::path::Path;

pub type Result<T, E = ModelError> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Problem {
    Invalid,
    /// The model is valid, and past one of the [limits](crate::limits).
    Limit,
    Unreadable,
}

#[derive(Clone, Debug)]
pub struct ModelError {
    pub problem: Problem,
    pub message: String,
    pub help: Option<String>,
}

impl ModelError {
    pub fn invalid(message: impl Into<String>) -> Self {
        Self { problem: Problem::Invalid, message: message.into(), help: None }
    }

    pub fn limit(message: impl Into<String>) -> Self {
        Self { problem: Problem::Limit, ..Self::invalid(message) }
    }

    pub fn unreadable(path: &Path, cause: &std::io::Error) -> Self {
        Self {
            problem: Problem::Unreadable,
            ..Self::invalid(format!("cannot read `{}`: {cause}", path.display()))
        }
    }

    #[must_use]
    pub fn with_help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    /// Puts a place, such as a file or a node, before the message.
    #[must_use]
    pub fn within(self, place: impl std::fmt::Display) -> Self {
        Self { message: format!("{place}: {}", self.message), ..self }
    }
}

/// Returns an error for an invalid model unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err($crate::error::ModelError::invalid(format!($($message)+)));
        }
    };
}

pub(crate) use ensure;
