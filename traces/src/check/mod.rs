//! Pins a run's cycles in a baseline, compares runs, and reports what moved.

mod baseline;
mod comparison;
mod diff;
mod junit;
mod markdown;
mod outcome;
mod scopes;
#[cfg(test)]
mod tests;

pub use self::baseline::{Baseline, DEFAULT_CASE, Pin};
pub use self::comparison::{Comparison, Policy, Tolerance};
pub use self::diff::diff;
pub use self::junit::junit;
pub use self::markdown::markdown;
pub use self::outcome::{Outcome, Status, tally};
