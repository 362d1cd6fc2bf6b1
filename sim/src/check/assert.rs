//! The check as an assertion, for users' own tests.

use std::path::Path;

use traces::check::Tolerance;

use super::checker::{Checked, Checker, failures};
use crate::graph::Graph;
use crate::run::Run;

/// Set this to 1 to write baselines instead of comparing with them.
const BLESS_VARIABLE: &str = "IPUSIM_BLESS";

/// Checks a program file, or every program in a folder, as `ipusim check` does.
///
/// Run the test with `IPUSIM_BLESS=1` to write the baselines. [`CycleCheck`] has more choices.
///
/// ```no_run
/// ipusim::assert_cycles("programs/train.json");
/// ```
///
/// # Panics
///
/// If the check fails, with the steps that moved.
#[track_caller]
pub fn assert_cycles(path: impl AsRef<Path>) {
    CycleCheck::default().assert_programs(path);
}

impl Graph {
    /// Times the graph, and compares it with the baseline in a file, as [`assert_cycles`] does.
    #[track_caller]
    pub fn assert_cycles(&self, baseline: impl AsRef<Path>) {
        CycleCheck::default().assert_graph(self, baseline);
    }
}

impl Run {
    /// Compares the run with the baseline in a file, as [`assert_cycles`] does.
    #[track_caller]
    pub fn assert_cycles(&self, baseline: impl AsRef<Path>) {
        CycleCheck::default().assert_run(self, baseline);
    }
}

/// An assertion about cycles, with the choices that `ipusim check` has. Each panics if the check fails.
///
/// ```no_run
/// ipusim::CycleCheck::default().tolerance_percent(2.0).allow_gains(true).assert_programs("programs");
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct CycleCheck(Checker);

impl Default for CycleCheck {
    /// Any change fails. It blesses if `IPUSIM_BLESS` is `1` or `true`.
    fn default() -> Self {
        let bless = std::env::var_os(BLESS_VARIABLE).is_some_and(|value| value == "1" || value == "true");
        Self(Checker { bless, ..Checker::default() })
    }
}

impl CycleCheck {
    /// Allows this much drift either way.
    ///
    /// # Panics
    ///
    /// If it is negative or not finite.
    #[track_caller]
    pub fn tolerance_percent(mut self, percent: f64) -> Self {
        self.0.policy.tolerance =
            Tolerance::percent(percent).expect("a tolerance is a finite number, from 0 up");
        self
    }

    /// Lets fewer cycles and bytes pass.
    pub fn allow_gains(mut self, allow: bool) -> Self {
        self.0.policy.allow_gains = allow;
        self
    }

    /// Writes the baselines instead of comparing with them.
    pub fn bless(mut self, bless: bool) -> Self {
        self.0.bless = bless;
        self
    }

    /// Checks a program file, or every program in a folder.
    #[track_caller]
    pub fn assert_programs(&self, path: impl AsRef<Path>) {
        match self.0.survey(&[path.as_ref().into()]) {
            Ok(survey) => require(self.0.check(survey)),
            Err(error) => panic!("{error}"),
        }
    }

    /// Times a graph, and compares it with the baseline in a file.
    #[track_caller]
    pub fn assert_graph(&self, graph: &Graph, baseline: impl AsRef<Path>) {
        let summary = graph.run(&self.0.options()).map(|run| run.summary());
        require(self.0.summary(summary, baseline.as_ref(), &mut graph.files.clone()));
    }

    /// Compares a run with the baseline in a file.
    #[track_caller]
    pub fn assert_run(&self, run: &Run, baseline: impl AsRef<Path>) {
        require(self.0.summary(Ok(run.summary()), baseline.as_ref(), &mut run.files.lock()));
    }
}

#[track_caller]
fn require(checked: impl IntoIterator<Item = Checked>) {
    let report = failures(checked);
    assert!(
        report.is_empty(),
        "the cycle check failed:\n{report}\nTo accept a change, run the test with {BLESS_VARIABLE}=1."
    );
}
