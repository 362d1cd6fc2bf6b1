//! Two baselines side by side.

use super::baseline::{Baseline, DEFAULT_CASE, Pin};
use super::comparison::Comparison;
use super::outcome::timing_model_note;
use crate::text::printable;

/// Cases are paired by name. A summary, which has only the default case, is set against each of the other's.
pub fn diff(before: &Baseline, after: &Baseline, most_steps: usize) -> String {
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
                    let headline = if moved.totals_hold() { same() } else { moved.headline() };
                    let loops: String = moved.loop_lines().map(|line| format!("  {line}\n")).collect();
                    format!("{title}{headline}\n{loops}{}", moved.table(most_steps))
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
