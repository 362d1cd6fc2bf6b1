//! The optimizer file, which defines a kind of optimizer by the program file's own ops.

mod format;
mod load;
mod reach;
mod rule;
mod scope;

pub(super) use self::format::{FORMAT, GROUP_KEYS, GROUPS, KEYS, KIND, OP_TABLE, with_hyperparameters};
pub(super) use self::load::{hyperparameters_in, load_kind, plain_hyperparameter, selection};
pub(crate) use self::load::{is_optimizer_file, is_word};
