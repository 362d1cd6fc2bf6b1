//! Compares cycle counts with stored baselines, for `ipusim check` and for users' own tests.

mod assert;
mod baseline;
mod checker;
mod search;

pub use self::assert::{CycleCheck, assert_cycles};
pub(crate) use self::baseline::read_baseline;
pub(crate) use self::checker::{Checked, Checker, failures};
