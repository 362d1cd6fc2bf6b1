//! `ipusim check`, for Python's tests.

use std::path::PathBuf;

use backend::error::{Error, Result};
use traces::check::Policy;

use crate::check::{Checker, failures};

/// The choices of `ipusim check`.
pub struct Check {
    /// Such as `2%`.
    pub tolerance: String,
    /// Whether fewer cycles and bytes pass.
    pub allow_gains: bool,
    /// Whether to write the baselines.
    pub bless: bool,
}

impl Check {
    /// Checks a program file, or a folder of them. Returns what is wrong, or nothing.
    pub fn programs(&self, path: PathBuf) -> Result<String> {
        let checker = self.checker()?;
        Ok(failures(checker.check(checker.survey(&[path])?)))
    }

    pub(super) fn checker(&self) -> Result<Checker> {
        let tolerance = self.tolerance.parse().map_err(Error::invalid)?;
        let policy = Policy { tolerance, allow_gains: self.allow_gains };
        Ok(Checker { policy, bless: self.bless, max_cycles: None })
    }
}
