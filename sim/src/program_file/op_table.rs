//! Every op of the program file.

use super::node::OpTable;
use super::{control, conv, execute, functions, layers, losses, ops, optimizers, pooling, random, scans};

pub(super) const OP_TABLE: OpTable = &[
    control::OPS,
    functions::OPS,
    execute::OPS,
    ops::OPS,
    optimizers::OPS,
    layers::OPS,
    conv::OPS,
    pooling::OPS,
    losses::OPS,
    random::OPS,
    scans::OPS,
];
