//! The kinds of optimizer. A new one is a file with a [`Rule`](super::rule::Rule), and a row of the table.

mod adam;
mod adaptive;
mod sgd;
mod table;

pub(crate) use self::table::OptimizerKind;
