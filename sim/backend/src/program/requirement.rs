//! Ranges that a program's integers must keep to as it runs.

use std::ops::RangeInclusive;

use crate::error::{Error, Result};
use crate::tensor::Tensor;

/// A value outside `allowed` is a fault, which reads "`subject` is 5, `problem`".
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Requirement {
    pub value: Tensor,
    pub allowed: RangeInclusive<i64>,
    pub subject: String,
    pub problem: String,
    pub help: String,
}

impl Requirement {
    /// That `index` picks something of `indexed`.
    pub fn index(index: &Tensor, indexed: &Tensor, allowed: RangeInclusive<i64>) -> Self {
        Self {
            value: index.clone(),
            subject: format!("the index `{}`", index.name),
            problem: format!("which is out of range for `{}`", indexed.name),
            help: format!("here it must be from {} to {}", allowed.start(), allowed.end()),
            allowed,
        }
    }

    /// That each of `indices` picks a row of `table`.
    pub fn rows(indices: &Tensor, table: &Tensor) -> Self {
        let mut requirement = Self::index(indices, table, 0..=table.shape()[0] as i64 - 1);
        requirement.help += r#"; to skip others, as for padding, give the op "out_of_range": "ignore""#;
        requirement
    }

    /// One for each run-time index of a view.
    pub fn of_view(view: &Tensor) -> impl Iterator<Item = Self> {
        view.shifts.iter().map(|shift| Self::index(&shift.index, view, shift.allowed()))
    }

    pub fn check(&self, value: i64, step: &str) -> Result<()> {
        if self.allowed.contains(&value) {
            return Ok(());
        }
        Err(Error::fault(step, format!("{} is {value}, {}", self.subject, self.problem))
            .with_help(&self.help))
    }
}
