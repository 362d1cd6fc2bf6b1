//! Applies every rule, and ranks what they find.

use std::collections::BTreeMap;

use backend::compile::Executable;
use backend::program::LoweredProgram;
use traces::profile::Advice;
use traces::text::counted;
use traces::timeline::Timing;

use super::authorship::Authorship;
use super::crowding::Crowded;
use super::finding::{Change, Finding};
use super::timed_step::TimedStep;
use super::{compute, exchange, products, settings, small_steps};

const MOST_ENTRIES: usize = 10;

/// Advice whose change can be made without the user, and so timed.
#[derive(Clone, Debug)]
pub(crate) struct Proposal {
    /// With its estimate, which is 0 if it has none.
    pub advice: Advice,
    pub change: Change,
    /// The most that it could gain.
    pub stake: u64,
}

/// The advice as it is estimated, and the proposals, with the largest stake first.
pub(crate) fn advise(
    executable: &Executable,
    timing: &Timing,
    authorship: &Authorship,
) -> (Vec<Advice>, Vec<Proposal>) {
    let _span = tracing::info_span!("advise").entered();
    let Executable { program, profile, facts, .. } = executable;
    let stages: Vec<TimedStep> = TimedStep::all(program, &profile.steps, facts, timing)
        .filter(|stage| stage.timing.critical_count > 0)
        .collect();
    let mut findings = small_steps::find(program, authorship, &stages);
    findings.extend(settings::find(program, authorship, &stages));
    if authorship.writes_ops {
        findings.extend(on_ops_and_mappings(program, authorship, &stages, timing.total));
    }

    let mut groups: BTreeMap<(&str, &str, bool), Vec<&Finding>> = BTreeMap::new();
    for finding in &findings {
        groups.entry((finding.code, &finding.subject, finding.trial.is_some())).or_default().push(finding);
    }
    let (mut advice, mut proposals) = (Vec::new(), Vec::new());
    for group in groups.values() {
        let Some(entry) = sum_up(group) else { continue };
        if let Some(trial) = &group[0].trial {
            let stake = group.iter().flat_map(|finding| &finding.trial).map(|trial| trial.stake).sum();
            proposals.push(Proposal { advice: entry.clone(), change: trial.change.clone(), stake });
        }
        advice.push(entry);
    }
    rank(&mut advice, timing.total);
    proposals.sort_by_key(|proposal| std::cmp::Reverse(proposal.stake));
    (advice, proposals)
}

/// Keeps the entries that are worth a hundredth of the run, largest first.
pub(crate) fn rank(advice: &mut Vec<Advice>, total: u64) {
    advice.retain(|entry| entry.cycles >= total.div_ceil(100).max(1));
    advice.sort_by_key(|entry| std::cmp::Reverse(entry.cycles));
    advice.truncate(MOST_ENTRIES);
}

fn on_ops_and_mappings<'r>(
    program: &LoweredProgram,
    authorship: &Authorship,
    stages: &[TimedStep<'r>],
    total: u64,
) -> Vec<Finding<'r>> {
    let (constants, crowded) =
        (exchange::Constants::of(program, authorship), Crowded::of(program, authorship));
    let mut findings = crowded.findings(stages);
    for (index, stage) in stages.iter().enumerate() {
        findings.extend(compute::imbalance(program, authorship, &crowded, stage));
        findings.extend(compute::unvectorised(program, stage));
        findings.extend(products::matrix_times_vector(program, authorship, stage, total));
        // Every exchange comes straight after its sync.
        let sync = index.checked_sub(1).map_or(0, |before| stages[before].timing.critical_cycles);
        findings.extend(exchange::mapping(program, authorship, &crowded, stage, sync));
        findings.extend(exchange::unplanned(program, authorship, stage, sync));
        findings.extend(exchange::unplanned_table(program, authorship, stage));
        findings.extend(exchange::far_from_vertices(program, authorship, stage, sync));
        findings.extend(constants.tensor_scalar(program, stage, sync));
    }
    findings
}

fn sum_up(group: &[&Finding]) -> Option<Advice> {
    let size = |finding: &Finding| finding.trial.as_ref().map_or(finding.cycles, |trial| trial.stake.into());
    let largest = group.iter().rev().max_by_key(|finding| size(finding))?;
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
