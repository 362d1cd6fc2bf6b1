//! Finds a run's largest avoidable costs. Each rule estimates what a change would take off the total.

mod compute;
mod exchange;
mod explain;
mod small_steps;

use std::collections::BTreeMap;

use traces::profile::{Advice, Step};
use traces::text::counted;
use traces::timeline::{StepTiming, Timing};

pub(crate) use self::explain::explain;
use crate::compile::{Detail, Executable, StepFacts};
use crate::graph::{self, Graph};

const MOST_ENTRIES: usize = 10;

/// The entries that are worth a hundredth of the run, largest first.
pub(crate) fn advise(executable: &Executable, timing: &Timing) -> Vec<Advice> {
    let _span = tracing::info_span!("advise").entered();
    let Executable { graph, profile, facts, .. } = executable;
    let stages: Vec<Stage> =
        Stage::all(graph, &profile.steps, facts, timing).filter(|stage| stage.timing.count > 0).collect();
    let constants = exchange::Constants::of(graph);
    let mut findings = small_steps::find(graph, &stages);
    for (index, stage) in stages.iter().enumerate() {
        findings.extend(compute::imbalance(graph, stage));
        findings.extend(compute::unvectorised(graph, stage));
        // Every exchange comes straight after its sync.
        let sync = index.checked_sub(1).map_or(0, |before| stages[before].timing.critical_cycles);
        findings.extend(exchange::mapping(graph, stage, sync));
        findings.extend(constants.tensor_scalar(graph, stage, sync));
    }

    let mut groups: BTreeMap<(&str, &str), Vec<&Finding>> = BTreeMap::new();
    for finding in &findings {
        groups.entry((finding.code, &finding.subject)).or_default().push(finding);
    }
    let mut advice: Vec<Advice> = groups.values().filter_map(|group| sum_up(group)).collect();
    advice.retain(|entry| entry.cycles >= timing.total.div_ceil(100).max(1));
    advice.sort_by_key(|entry| std::cmp::Reverse(entry.cycles));
    advice.truncate(MOST_ENTRIES);
    advice
}

/// One of a profile's steps, with all that is known of it.
pub(crate) struct Stage<'r> {
    pub step: &'r Step,
    pub timing: &'r StepTiming,
    pub detail: &'r Detail,
    /// The primitive that it is a phase of.
    pub source: &'r graph::Step,
}

impl<'r> Stage<'r> {
    pub fn all(
        graph: &'r Graph,
        steps: &'r [Step],
        facts: &'r [StepFacts],
        timing: &'r Timing,
    ) -> impl Iterator<Item = Self> {
        let stage = |((step, timing), facts): ((_, _), &'r StepFacts)| Self {
            step,
            timing,
            detail: &facts.detail,
            source: &graph.steps[facts.step],
        };
        steps.iter().zip(&timing.steps).zip(facts).map(stage)
    }

    /// Equal for the steps that one op, or its siblings, makes for each of many tensors.
    fn kind(&self) -> String {
        let labels = || self.step.name.split('/').map(|label| label.split('#').next().unwrap_or(label));
        format!("{}/{}", labels().next().unwrap_or_default(), labels().next_back().unwrap_or_default())
    }

    /// The cycles that the run would lose if the slowest tile took `cycles`.
    fn saving(&self, cycles: u64) -> i128 {
        i128::from(self.timing.critical_cycles) - i128::from(cycles.saturating_mul(self.timing.count))
    }
}

struct Finding<'r> {
    code: &'static str,
    /// Findings of one code and subject are reported as one.
    subject: String,
    step: &'r str,
    /// Negative where the change would put a step on the critical tile.
    cycles: i128,
    message: String,
}

fn sum_up(group: &[&Finding]) -> Option<Advice> {
    let largest = group.iter().rev().max_by_key(|finding| finding.cycles)?;
    let cycles = u64::try_from(group.iter().map(|finding| finding.cycles).sum::<i128>()).ok()?;
    let mut others: Vec<&str> =
        group.iter().map(|finding| finding.step).filter(|step| *step != largest.step).collect();
    others.sort_unstable();
    others.dedup();
    let message = match others.len() {
        0 => largest.message.clone(),
        more => {
            format!("{} (the cycles include {} like it)", largest.message, counted(more as u64, "more step"))
        }
    };
    Some(Advice { code: largest.code.to_owned(), step: largest.step.to_owned(), cycles, message })
}
