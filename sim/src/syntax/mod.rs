//! The text of views, expressions and computed parameters, which share one grammar: Python's.
//!
//! An error from this module has a span within the text that was parsed.

mod constant;
mod operand;
mod parse;
mod subscript;
mod term;
mod token;
mod value;

pub(crate) use constant::{Parameters, evaluate, interpolate, is_reference};
pub(crate) use operand::{Operands, Surroundings};
pub(crate) use parse::parse;
pub(crate) use term::Term;
pub(crate) use value::Value;
