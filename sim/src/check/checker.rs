//! Times each case of each program, and compares it with its baseline or blesses it.

use std::path::{Path, PathBuf};

use backend::error::{Error, ErrorKind, Result};
use indexmap::IndexMap;
use rustc_hash::FxHashSet;
use traces::check::{Baseline, DEFAULT_CASE, Outcome, Pin, Policy, Status, Tolerance};
use traces::summary::{Summary, memory_breakdown};

use super::baseline::{baseline_of, read_baseline};
use super::search::{self, Found};
use crate::program_file::{Case, Program};
use crate::run::RunOptions;
use crate::storage::{Destination, Files, Transaction};

/// How to check.
#[derive(Clone, Debug, Default)]
pub(crate) struct Checker {
    pub policy: Policy,
    pub bless: bool,
    pub max_cycles: Option<u64>,
}

/// One case's outcome, with the error that kept it from being checked.
pub(crate) struct Checked {
    pub outcome: Outcome,
    pub error: Option<Error>,
}

/// One way of running a program, and how that went.
struct Attempt {
    case: String,
    tolerance: Option<Tolerance>,
    pin: Result<Pin>,
}

/// All that a check will read and write, found before any program is run.
pub(crate) struct Survey {
    subjects: Vec<(PathBuf, Candidate)>,
    pub files: Files,
}

enum Candidate {
    Program {
        cases: Vec<Case<Tolerance>>,
        blessed: Option<Destination>,
    },
    /// A baseline without its program.
    Orphan,
    Unusable(Error),
}

impl Checker {
    pub fn survey(&self, paths: &[PathBuf]) -> Result<Survey> {
        let found = search::search(paths);
        if found.is_empty() {
            let paths: Vec<_> = paths.iter().map(|path| format!("`{}`", path.display())).collect();
            return Err(Error::invalid(format!("found no program in {}", paths.join(", ")))
                .with_help("a program is a `.json` or `.jsonc` file with a `program` key"));
        }
        let (mut subjects, mut files) = (Vec::new(), Files::default());
        for (path, found) in found {
            files.protect(&path, "a program");
            let subject = match found {
                Found::Program => cases_of(&path, &mut files)
                    .map_or_else(Candidate::Unusable, |cases| Candidate::Program { cases, blessed: None }),
                Found::Orphan => Candidate::Orphan,
                Found::Unusable(error) => Candidate::Unusable(error),
            };
            subjects.push((path, subject));
        }
        for (path, subject) in &mut subjects {
            match subject {
                Candidate::Program { blessed, .. } if self.bless => {
                    match files.claim(&baseline_of(path), &format!("the baseline of `{}`", path.display())) {
                        Ok(destination) => *blessed = Some(destination),
                        Err(error) => *subject = Candidate::Unusable(error),
                    }
                }
                _ => files.protect(&baseline_of(path), "a baseline"),
            }
        }
        Ok(Survey { subjects, files })
    }

    /// Checks a program at a time, as the iterator is read.
    pub fn check(&self, survey: Survey) -> impl Iterator<Item = Checked> + use<'_> {
        survey.subjects.into_iter().flat_map(|(path, subject)| match subject {
            Candidate::Program { cases, blessed } => {
                let attempt = |Case { name, program, tolerance }| {
                    let summary = Program::run(&program, &self.options()).map(|run| run.summary());
                    Attempt { case: name, tolerance, pin: summary.map(|summary| Pin::new(&summary)) }
                };
                let attempts = cases.into_iter().map(attempt).collect();
                self.judge(&name(&path), &baseline_of(&path), blessed, attempts, false)
            }
            Candidate::Orphan => {
                let message = "this baseline has no program: restore that, or delete this";
                vec![Outcome::new(&name(&path), DEFAULT_CASE, Status::Failed, message).into()]
            }
            Candidate::Unusable(error) => vec![Checked::failure(&name(&path), DEFAULT_CASE, error)],
        })
    }

    /// Checks a run that was built in code, from these files.
    pub fn summary(&self, summary: Result<Summary>, baseline: &Path, files: &mut Files) -> Vec<Checked> {
        let attempt = Attempt {
            case: DEFAULT_CASE.into(),
            tolerance: None,
            pin: summary.map(|summary| Pin::new(&summary)),
        };
        match self.bless.then(|| files.claim(baseline, "the baseline")).transpose() {
            Ok(blessed) => self.judge(&name(baseline), baseline, blessed, vec![attempt], true),
            Err(error) => vec![Checked::failure(&name(baseline), DEFAULT_CASE, error)],
        }
    }

    pub(super) fn options(&self) -> RunOptions {
        self.max_cycles.into_iter().fold(RunOptions::default().timing_only(true), RunOptions::max_cycles)
    }

    fn judge(
        &self,
        file: &str,
        baseline: &Path,
        blessed: Option<Destination>,
        attempts: Vec<Attempt>,
        from_code: bool,
    ) -> Vec<Checked> {
        let judged = match blessed {
            Some(destination) => bless(file, &destination, attempts, from_code),
            None => self.compare(file, baseline, attempts),
        };
        judged.unwrap_or_else(|error| vec![Checked::failure(file, DEFAULT_CASE, error)])
    }

    fn compare(&self, file: &str, path: &Path, attempts: Vec<Attempt>) -> Result<Vec<Checked>> {
        let baseline = path.exists().then(|| read_baseline(path)).transpose()?;
        let failed = |case: &str, message: String| Outcome::new(file, case, Status::Failed, message).into();
        let (mut checked, cases): (_, FxHashSet<String>) =
            (Vec::new(), attempts.iter().map(|run| run.case.clone()).collect());
        for Attempt { case, tolerance, pin } in attempts {
            let before = baseline.as_ref().map(|baseline| (baseline.cases.get(&case), baseline.timing_model));
            checked.push(match (pin, before) {
                (Err(error), _) => Checked::failure(file, &case, error),
                (_, None) => failed(&case, format!("its baseline `{}` is missing", path.display())),
                (_, Some((None, _))) => {
                    failed(&case, format!("this case is missing from the baseline `{}`", path.display()))
                }
                (Ok(after), Some((Some(before), timing_model))) => {
                    let policy =
                        Policy { tolerance: tolerance.unwrap_or(self.policy.tolerance), ..self.policy };
                    Outcome::compare(file, &case, [before, &after], [timing_model, isa::TIMING_MODEL], policy)
                        .into()
                }
            });
        }
        let left_over =
            baseline.iter().flat_map(|baseline| baseline.cases.keys()).filter(|case| !cases.contains(*case));
        checked.extend(left_over.map(|case| {
            failed(case, format!("the baseline has the case `{case}`, which the program no longer has"))
        }));
        Ok(checked)
    }
}

fn cases_of(path: &Path, files: &mut Files) -> Result<Vec<Case<Tolerance>>> {
    let program = Program::load(path)?;
    let mut cases = program.cases(|text| text.parse().map_err(Error::invalid))?;
    if cases.is_empty() {
        cases.push(Case { name: DEFAULT_CASE.into(), program, tolerance: None });
    }
    cases.iter().for_each(|case| case.program.record(files));
    Ok(cases)
}

/// What is wrong, as `ipusim check` prints it. It is empty if all is well.
pub(crate) fn failures(checked: impl IntoIterator<Item = Checked>) -> String {
    let failures = checked.into_iter().map(|checked| checked.outcome).filter(|outcome| !outcome.is_fine());
    failures.map(|outcome| outcome.to_string()).collect()
}

/// Leaves the baseline as it was unless every case ran.
fn bless(
    file: &str,
    destination: &Destination,
    attempts: Vec<Attempt>,
    from_code: bool,
) -> Result<Vec<Checked>> {
    let mut baseline = Baseline { timing_model: isa::TIMING_MODEL, from_code, cases: IndexMap::new() };
    let mut failures = Vec::new();
    for Attempt { case, pin, .. } in attempts {
        match pin {
            Ok(pin) => drop(baseline.cases.insert(case, pin)),
            Err(error) => failures.push(Checked::failure(file, &case, error)),
        }
    }
    if !failures.is_empty() {
        return Ok(failures);
    }
    let old = read_baseline(&destination.path).ok();
    if old.as_ref() != Some(&baseline) {
        Transaction::write(destination, baseline.to_text())?;
    }
    let outcomes = baseline.cases.iter().map(|(case, pin)| {
        Outcome::blessed(file, case, old.as_ref().and_then(|old| old.cases.get(case)), pin)
    });
    Ok(outcomes.map(Checked::from).collect())
}

fn name(path: &Path) -> String {
    path.display().to_string()
}

impl Checked {
    /// A program that stops fitting has changed. Any other error keeps it from being checked.
    fn failure(file: &str, case: &str, error: Error) -> Self {
        if error.kind() == ErrorKind::DoesNotFit {
            let details = error.out_of_memory().map(memory_breakdown).unwrap_or_default();
            return Outcome { details, ..Outcome::new(file, case, Status::Failed, error.message()) }.into();
        }
        let outcome = Outcome {
            details: error.to_string(),
            ..Outcome::new(file, case, Status::Error, error.message())
        };
        Self { outcome, error: Some(error) }
    }
}

impl From<Outcome> for Checked {
    fn from(outcome: Outcome) -> Self {
        Self { outcome, error: None }
    }
}
