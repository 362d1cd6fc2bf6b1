//! Applies every rule, and ranks what they find.

use std::collections::BTreeMap;

use backend::compile::Executable;
use traces::profile::Advice;
use traces::text::counted;
use traces::timeline::Timing;

use super::timed_step::{Finding, TimedStep};
use super::{compute, exchange, small_steps};

const MOST_ENTRIES: usize = 10;

/// The entries that are worth a hundredth of the run, largest first.
pub(crate) fn advise(executable: &Executable, timing: &Timing) -> Vec<Advice> {
    let _span = tracing::info_span!("advise").entered();
    let Executable { program, profile, facts, .. } = executable;
    let stages: Vec<TimedStep> = TimedStep::all(program, &profile.steps, facts, timing)
        .filter(|stage| stage.timing.critical_count > 0)
        .collect();
    let constants = exchange::Constants::of(program);
    let mut findings = small_steps::find(program, &stages);
    for (index, stage) in stages.iter().enumerate() {
        findings.extend(compute::imbalance(program, stage));
        findings.extend(compute::unvectorised(program, stage));
        // Every exchange comes straight after its sync.
        let sync = index.checked_sub(1).map_or(0, |before| stages[before].timing.critical_cycles);
        findings.extend(exchange::mapping(program, stage, sync));
        findings.extend(constants.tensor_scalar(program, stage, sync));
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
