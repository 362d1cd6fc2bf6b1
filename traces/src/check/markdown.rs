//! Outcomes as Markdown, for a pull request or a CI job's summary.

use super::comparison::{COLUMNS, Comparison, MetricRole};
use super::outcome::{Outcome, SHOWN_STEPS, tally};
use crate::text::{counted, printable};

/// GitHub drops the whole of a job's summary that is over 1 MiB. This leaves room for other steps' text.
const MOST_BYTES: usize = 900_000;

/// Failures come first. If not everything fits, the table of results has the first call on the room.
pub fn markdown(outcomes: &[Outcome]) -> String {
    let mut sorted: Vec<_> = outcomes.iter().collect();
    sorted.sort_by_key(|outcome| (outcome.is_fine(), outcome.notes.is_empty()));
    let mut text = format!("## Cycle checks: {}\n\n| program | result | |\n|---|---|---|\n", tally(outcomes));
    append_while_room(&mut text, MOST_BYTES / 2, "result", sorted.iter().copied().map(row));
    sorted.retain(|outcome| {
        outcome.comparison.is_some() || !outcome.details.is_empty() || !outcome.notes.is_empty()
    });
    append_while_room(&mut text, MOST_BYTES, "section", sorted.into_iter().map(section));
    text
}

fn append_while_room(text: &mut String, room: usize, noun: &str, parts: impl Iterator<Item = String>) {
    let mut left_out = 0;
    for part in parts {
        if text.len() + part.len() <= room { *text += &part } else { left_out += 1 }
    }
    if left_out > 0 {
        let left_out = counted(left_out, &format!("more {noun}"));
        *text += &format!("\nThe command's own output has {left_out}, for which this page has no room.\n");
    }
}

fn row(outcome: &Outcome) -> String {
    let emphasis = if outcome.is_fine() { "" } else { "**" };
    let (title, result) = (cell(&outcome.title()), outcome.status.word());
    format!("| {title} | {emphasis}{result}{emphasis} | {} |\n", prose(&outcome.message))
}

fn section(outcome: &Outcome) -> String {
    let mut text = format!("\n### {}\n", code(&outcome.title()));
    let details =
        Vec::from_iter(outcome.notes.iter().map(String::as_str).chain(outcome.details.lines())).join("\n");
    if !details.is_empty() {
        let fence = backticks(&details, 3);
        text += &format!("\n{fence}\n{}\n{fence}\n", details.trim_end());
    }
    text.extend(outcome.comparison.iter().map(table));
    text
}

fn table(comparison: &Comparison) -> String {
    let rows = comparison.rows(SHOWN_STEPS).into_iter().map(|(role, mut cells)| {
        cells[0] = if role == MetricRole::Total { format!("**{}**", cells[0]) } else { cell(&cells[0]) };
        cells[1] = prose(&cells[1]);
        format!("| {} |\n", cells.join(" | "))
    });
    format!("\n| {} |\n|---|---|--:|--:|--:|--:|\n{}", COLUMNS.join(" | "), rows.collect::<String>())
}

/// A name as a code span in a table, where a `|` must be escaped even there.
fn cell(name: &str) -> String {
    code(name).replace('|', "\\|")
}

fn code(name: &str) -> String {
    let (fence, pad) = (backticks(name, 1), if name.contains('`') || name.is_empty() { " " } else { "" });
    format!("{fence}{pad}{name}{pad}{fence}")
}

/// Returns more backticks in a row than `text` has, and no fewer than `least`.
fn backticks(text: &str, least: usize) -> String {
    "`".repeat(text.split(|c| c != '`').map(|run| run.len() + 1).fold(least, usize::max))
}

fn prose(text: &str) -> String {
    let escaped = |c: char| "\\`*_[]<>|&~$@#".contains(c).then_some('\\').into_iter().chain([c]);
    printable(text).replace(" -> ", " → ").chars().flat_map(escaped).collect()
}
