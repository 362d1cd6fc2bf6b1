//! Two baselines side by side.

use super::baseline::{Baseline, DEFAULT_CASE, Pin};
use super::comparison::Comparison;
use super::outcome::timing_model_note;
use super::scopes::scope_table;
use crate::text::printable;

/// Without `lists_all`, a table has only so many rows: those that moved most.
const SHOWN_SCOPES: usize = 20;
const SHOWN_STEPS: usize = 50;

/// Cases are paired by name. A summary, which has only the default case, is set against each of the other's.
pub fn diff(before: &Baseline, after: &Baseline, lists_all: bool) -> String {
    let [most_scopes, most_steps] = if lists_all { [usize::MAX; 2] } else { [SHOWN_SCOPES, SHOWN_STEPS] };
    let mut names: Vec<_> = before.cases.keys().collect();
    names.extend(after.cases.keys().filter(|name| !before.cases.contains_key(*name)));
    if lone_run(before).is_some() != lone_run(after).is_some()
        && !(before.cases.contains_key(DEFAULT_CASE) && after.cases.contains_key(DEFAULT_CASE))
    {
        names.retain(|name| *name != DEFAULT_CASE);
    }
    let sections = names.into_iter().map(|name| {
        let title = if name == DEFAULT_CASE { String::new() } else { format!("[{}] ", printable(name)) };
        match [before, after].map(|side| side.cases.get(name).or(lone_run(side))) {
            [Some(before), Some(after)] => match Comparison::new(before, after) {
                same if same.is_unchanged() => format!("{title}no change: {after}\n"),
                moved => {
                    let same = || "steps moved, but the totals are the same".to_owned();
                    let headline =
                        if moved.totals_hold() { same() } else { moved.headline_with_time(before, after) };
                    let loops: String = moved.loop_lines().map(|line| format!("  {line}\n")).collect();
                    let scopes =
                        scope_table([before, after], most_scopes).map_or(String::new(), |table| table + "\n");
                    format!("{title}{headline}\n{loops}{scopes}{}", moved.table(most_steps))
                }
            },
            [None, _] => format!("{title}only in the second file\n"),
            [_, None] => format!("{title}only in the first file\n"),
        }
    });
    let note = timing_model_note([before.timing_model, after.timing_model]).map(|note| note + "\n");
    Vec::from_iter(note.into_iter().chain(sections)).join("\n")
}

fn lone_run(baseline: &Baseline) -> Option<&Pin> {
    baseline.cases.get(DEFAULT_CASE).filter(|_| baseline.cases.len() == 1)
}
