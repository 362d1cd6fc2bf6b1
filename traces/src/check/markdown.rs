//! Outcomes as Markdown, for a pull request or a CI job's summary.

use super::comparison::{COLUMNS, Comparison, Role};
use super::outcome::{Outcome, SHOWN_STEPS, tally};
use crate::text::printable;

pub fn markdown(outcomes: &[Outcome]) -> String {
    let mut outcomes_first_failed: Vec<_> = outcomes.iter().collect();
    outcomes_first_failed.sort_by_key(|outcome| outcome.is_fine());

    let mut text = format!("## Cycle checks: {}\n\n| program | result | |\n|---|---|---|\n", tally(outcomes));
    for outcome in &outcomes_first_failed {
        let result = if outcome.is_fine() {
            outcome.status.word().into()
        } else {
            format!("**{}**", outcome.status.word())
        };
        text += &format!("| {} | {result} | {} |\n", code(&outcome.title()), prose(&outcome.message));
    }
    for outcome in outcomes_first_failed
        .iter()
        .filter(|outcome| outcome.comparison.is_some() || !outcome.details.is_empty())
    {
        text += &format!("\n### {}\n", code(&outcome.title()));
        if !outcome.details.is_empty() {
            let fence = backticks(&outcome.details, 3);
            text += &format!("\n{fence}\n{}\n{fence}\n", outcome.details.trim_end());
        }
        text.extend(outcome.comparison.iter().map(table));
    }
    text
}

fn table(comparison: &Comparison) -> String {
    let rows = comparison.rows(SHOWN_STEPS).into_iter().map(|(role, mut cells)| {
        cells[0] = if role == Role::Total { format!("**{}**", cells[0]) } else { code(&cells[0]) };
        cells[1] = prose(&cells[1]);
        format!("| {} |\n", cells.join(" | "))
    });
    format!("\n| {} |\n|---|---|--:|--:|--:|--:|\n{}", COLUMNS.join(" | "), rows.collect::<String>())
}

/// A name as a code span, in which only a table's `|` means anything.
fn code(name: &str) -> String {
    let (fence, pad) = (backticks(name, 1), if name.contains('`') || name.is_empty() { " " } else { "" });
    format!("{fence}{pad}{}{pad}{fence}", name.replace('|', "\\|"))
}

/// More in a row than `text` has.
fn backticks(text: &str, least: usize) -> String {
    "`".repeat(text.split(|c| c != '`').map(|run| run.len() + 1).fold(least, usize::max))
}

fn prose(text: &str) -> String {
    let escaped = |c: char| "\\`*_[]<>|&~$@#".contains(c).then_some('\\').into_iter().chain([c]);
    printable(text).replace(" -> ", " → ").chars().flat_map(escaped).collect()
}
