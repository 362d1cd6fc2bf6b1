//! The translation of each ONNX op. A new op is a row in one of these files' tables.

mod attention;
mod constants;
mod einsum;
mod elementwise;
mod indexing;
mod losses;
mod matrices;
mod norms;
mod pooling;
mod reductions;
mod resize;
mod slicing;
mod table;
mod views;
mod windows;

use self::table::{OpTable, Translation};

const TABLES: &[OpTable] = &[
    elementwise::OPS,
    constants::OPS,
    views::OPS,
    slicing::OPS,
    indexing::OPS,
    matrices::OPS,
    einsum::OPS,
    attention::OPS,
    norms::OPS,
    pooling::OPS,
    reductions::OPS,
    losses::OPS,
    resize::OPS,
];

pub(super) fn translation(op_type: &str) -> Option<&'static Translation> {
    TABLES.iter().copied().flatten().find(|(name, _)| *name == op_type).map(|(_, translation)| translation)
}
