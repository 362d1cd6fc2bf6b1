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

pub(crate) use self::constant::{Parameters, evaluate, interpolate, is_reference};
pub(crate) use self::operand::{Operands, Surroundings};
pub(crate) use self::parse::parse;
pub(crate) use self::term::Term;
pub(crate) use self::value::Value;
