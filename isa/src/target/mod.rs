//! A chip, as the numbers that its timing comes from.

mod chip;
mod file;
mod parameter;

pub use chip::{Setting, Target};
pub use file::TargetError;
pub use parameter::Parameter;
