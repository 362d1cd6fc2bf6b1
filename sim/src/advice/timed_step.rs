//! What the rules read.

use backend::compile::StepFacts;
use backend::ids::VarId;
use backend::price::Cause;
use backend::program::LoweredProgram;
use traces::profile::ProfileStep;
use traces::timeline::{StepTiming, Timing};

/// One of a profile's steps, with all that is known of it.
pub(crate) struct TimedStep<'r> {
    pub step: &'r ProfileStep,
    pub timing: &'r StepTiming,
    pub cause: &'r Cause,
    pub facts: &'r StepFacts,
    /// The primitive that it is a phase of.
    pub source: &'r backend::program::Step,
}

impl<'r> TimedStep<'r> {
    pub fn all(
        program: &'r LoweredProgram<'r>,
        steps: &'r [ProfileStep],
        facts: &'r [StepFacts],
        timing: &'r Timing,
    ) -> impl Iterator<Item = Self> {
        let stage = |((step, timing), facts): ((_, _), &'r StepFacts)| Self {
            step,
            timing,
            cause: &facts.cause,
            facts,
            source: &program.steps[facts.step],
        };
        steps.iter().zip(&timing.steps).zip(facts).map(stage)
    }

    /// This is equal for the steps that one op, or its siblings, makes for each of many tensors.
    pub fn kind(&self) -> String {
        let labels = || self.step.name.split('/').map(|label| label.split('#').next().unwrap_or(label));
        format!("{}/{}", labels().next().unwrap_or_default(), labels().next_back().unwrap_or_default())
    }

    /// In an exchange, the bytes that tiles receive of each variable, most first.
    pub fn received(&self) -> Vec<(VarId, u64)> {
        let Cause::Exchange { variables, .. } = self.cause else { return Vec::new() };
        variables.iter().map(|&(var, bytes)| (self.facts.variables[var], bytes)).collect()
    }

    /// The variables that it reads or writes.
    pub fn variables(&self) -> impl Iterator<Item = VarId> {
        self.facts.variables.iter().copied()
    }

    /// The cycles that the run would lose if the slowest tile took `cycles`.
    pub fn saving(&self, cycles: u64) -> i128 {
        i128::from(self.timing.critical_cycles)
            - i128::from(cycles.saturating_mul(self.timing.critical_count))
    }
}
