//! The largest avoidable costs of a run.

use traces::profile::Advice;
use traces::timeline::Timing;

use crate::compile::Executable;

pub(crate) fn advise(_executable: &Executable, _timing: &Timing) -> Vec<Advice> {
    Vec::new()
}
