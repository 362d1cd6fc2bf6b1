//! Element-wise expressions, from what users write to a typed formula.

mod lower;
mod simplify;
mod tree;

pub(crate) use self::lower::lower;
pub use self::tree::Expr;
