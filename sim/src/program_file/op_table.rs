//! Every op of the program file.

use super::node::OpTable;
use super::{control, execute, functions, layers, ops, optimizers};

pub(super) const OP_TABLE: OpTable =
    &[control::OPS, functions::OPS, execute::OPS, ops::OPS, layers::OPS, optimizers::OPS];
