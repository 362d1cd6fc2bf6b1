//! What the command and the Python package both do with programs, beyond running one. Nothing here prints.

pub(crate) mod misfit;
pub(crate) mod optimizer;
pub(crate) mod sweep;

use crate::syntax::Value;

/// Settings to be made together, each under its key of `--set`.
pub(crate) type Change<'a> = [(&'a str, Value)];
