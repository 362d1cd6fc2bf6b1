//! The result of checking one case of one program.

use std::fmt;

use super::baseline::{DEFAULT_CASE, Pin};
use super::comparison::{Comparison, Policy};
use crate::text::{counted, grouped, printable};

pub(super) const SHOWN_STEPS: usize = 20;

#[derive(Clone, Debug)]
pub struct Outcome {
    pub file: String,
    pub case: String,
    pub status: Status,
    /// The result, in one line.
    pub message: String,
    /// Any lines that follow the message.
    pub details: String,
    /// Lines that are shown even if all is well.
    pub notes: Vec<String>,
    /// What moved, if anything did.
    pub comparison: Option<Comparison>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Passed,
    Blessed,
    Failed,
    /// The case could not be checked.
    Error,
}

impl Outcome {
    pub fn new(file: &str, case: &str, status: Status, message: impl Into<String>) -> Self {
        Self {
            file: file.into(),
            case: case.into(),
            status,
            message: message.into(),
            details: String::new(),
            notes: Vec::new(),
            comparison: None,
        }
    }

    /// Compares a run with its baseline. `timing_models` are the baseline's and the run's.
    pub fn compare(
        file: &str,
        case: &str,
        [before, after]: [&Pin; 2],
        timing_models: [u32; 2],
        policy: Policy,
    ) -> Self {
        let comparison = Comparison::new(before, after);
        let loops = Vec::from_iter(comparison.loop_lines());
        if comparison.totals_hold() {
            let [old, new] = timing_models;
            let stale = (old != new).then(|| format!(", unmoved by timing_model {old} -> {new}"));
            let message = after.to_string() + &stale.unwrap_or_default();
            return Self { notes: loops, ..Self::new(file, case, Status::Passed, message) };
        }
        let (status, excuse) = match comparison.passes(policy) {
            false => (Status::Failed, String::new()),
            true if comparison.passes(Policy { allow_gains: false, ..policy }) => {
                (Status::Passed, format!(", within {}", policy.tolerance))
            }
            true => (Status::Passed, ", a gain".into()),
        };
        let outcome = Self::new(file, case, status, comparison.headline() + &excuse);
        Self {
            details: timing_model_note(timing_models).unwrap_or_default(),
            notes: loops,
            comparison: Some(comparison),
            ..outcome
        }
    }

    /// Makes the outcome for a baseline that has just been written.
    pub fn blessed(file: &str, case: &str, before: Option<&Pin>, after: &Pin) -> Self {
        let comparison = before.map(|before| Comparison::new(before, after));
        let idle = after.loops.iter().filter(|&(_, &trips)| trips == 0);
        let idle = idle
            .map(|(name, _)| format!("The loop `{}` never ran, so its body is not pinned.", printable(name)));
        let notes = comparison.iter().flat_map(Comparison::loop_lines).chain(idle).collect();
        let comparison = comparison.filter(|moved| !moved.totals_hold());
        let message = comparison.as_ref().map_or_else(|| after.to_string(), Comparison::headline);
        Self { notes, comparison, ..Self::new(file, case, Status::Blessed, message) }
    }

    pub fn first_line(&self) -> String {
        format!("{:7} {}: {}\n", self.status.word(), self.title(), printable(&self.message))
    }

    /// The file, and the case if it has a name.
    pub fn title(&self) -> String {
        printable(&if self.case == DEFAULT_CASE {
            self.file.clone()
        } else {
            format!("{} [{}]", self.file, self.case)
        })
    }

    pub fn is_fine(&self) -> bool {
        matches!(self.status, Status::Passed | Status::Blessed)
    }

    /// Returns the lines that follow the message: the notes, the details and the comparison.
    pub(super) fn explanation(&self) -> String {
        let tables = self.comparison.iter().map(|comparison| comparison.table(SHOWN_STEPS));
        indented(self.notes.iter().map(String::as_str).chain(self.details.lines()))
            + &tables.collect::<String>()
    }
}

impl Status {
    pub(super) fn word(self) -> &'static str {
        ["ok", "blessed", "FAILED", "ERROR"][self as usize]
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.first_line())?;
        f.write_str(&if self.is_fine() {
            indented(self.notes.iter().map(String::as_str))
        } else {
            self.explanation()
        })
    }
}

impl fmt::Display for Pin {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(
            f,
            "{}, {} on the fullest tile",
            counted(self.total_cycles, "cycle"),
            counted(self.max_tile_bytes, "byte")
        )
    }
}

fn indented<'a>(lines: impl Iterator<Item = &'a str>) -> String {
    lines.map(|line| format!("  {line}").trim_end().to_owned() + "\n").collect()
}

pub(super) fn timing_model_note([old, new]: [u32; 2]) -> Option<String> {
    (old != new).then(|| {
        format!("The timing model changed (timing_model {old} -> {new}), which moves cycles by itself.")
    })
}

pub(super) fn count(outcomes: &[Outcome], status: Status) -> u64 {
    outcomes.iter().filter(|outcome| outcome.status == status).count() as u64
}

/// Counts the outcomes by status, as in `3 passed, 1 failed`.
pub fn tally(outcomes: &[Outcome]) -> String {
    let kinds = [
        (Status::Passed, "passed"),
        (Status::Blessed, "blessed"),
        (Status::Failed, "failed"),
        (Status::Error, "could not be checked"),
    ];
    let counts = kinds
        .into_iter()
        .map(|(status, words)| (count(outcomes, status), words))
        .filter(|&(count, _)| count > 0);
    Vec::from_iter(counts.map(|(count, words)| format!("{} {words}", grouped(count)))).join(", ")
}
