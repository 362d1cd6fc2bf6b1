//! Compares cycle counts with stored baselines, for `ipusim check` and for users' own tests.

mod assert;
mod search;

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use traces::check::{Baseline, DEFAULT_CASE, Outcome, Pin, Policy, Status, Tolerance};
use traces::summary::{Summary, misfit};

pub use self::assert::{CycleCheck, assert_cycles};
use self::search::{Found, baseline_of};
use crate::file::atomic;
use crate::file::document::Document;
use crate::{Error, ErrorKind, Program, Result, RunOptions};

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
    summary: Result<Summary>,
}

impl Checker {
    /// Checks files and folders a program at a time, as the iterator is read.
    pub fn paths(&self, paths: &[PathBuf]) -> Result<impl Iterator<Item = Checked> + use<'_>> {
        let found = search::search(paths);
        if found.is_empty() {
            let paths: Vec<_> = paths.iter().map(|path| format!("`{}`", path.display())).collect();
            return Err(Error::invalid(format!("found no program in {}", paths.join(", ")))
                .with_help("a program is a `.json` file with a `program` key"));
        }
        Ok(found.into_iter().flat_map(|(path, found)| match found {
            Found::Program => self.program(&path),
            Found::Orphan => {
                let message = "this baseline has no program: restore that, or delete this";
                vec![Outcome::new(&name(&path), DEFAULT_CASE, Status::Failed, message).into()]
            }
            Found::Unreadable(error) => vec![Checked::failure(&name(&path), DEFAULT_CASE, error)],
        }))
    }

    /// Checks a run that was built in code.
    pub fn summary(&self, summary: Result<Summary>, baseline: &Path) -> Vec<Checked> {
        let attempt = Attempt { case: DEFAULT_CASE.into(), tolerance: None, summary };
        self.judge(&name(baseline), baseline, vec![attempt], true)
    }

    fn program(&self, path: &Path) -> Vec<Checked> {
        match self.attempts(path) {
            Ok(attempts) => self.judge(&name(path), &baseline_of(path), attempts, false),
            Err(error) => vec![Checked::failure(&name(path), DEFAULT_CASE, error)],
        }
    }

    fn attempts(&self, path: &Path) -> Result<Vec<Attempt>> {
        let program = Program::load(path)?;
        let attempt = |case: &str, program: &Program, tolerance| Attempt {
            case: case.into(),
            tolerance,
            summary: program.run(&self.options()).map(|run| run.summary()),
        };
        let cases = program.cases(|text| text.parse().map_err(Error::invalid))?;
        Ok(match &cases[..] {
            [] => vec![attempt(DEFAULT_CASE, &program, None)],
            cases => cases.iter().map(|case| attempt(&case.name, &case.program, case.tolerance)).collect(),
        })
    }

    fn options(&self) -> RunOptions {
        self.max_cycles.into_iter().fold(RunOptions::default().timing_only(true), RunOptions::max_cycles)
    }

    fn judge(&self, file: &str, path: &Path, attempts: Vec<Attempt>, from_code: bool) -> Vec<Checked> {
        let judged = if self.bless {
            bless(file, path, attempts, from_code)
        } else {
            self.compare(file, path, attempts)
        };
        judged.unwrap_or_else(|error| vec![Checked::failure(file, DEFAULT_CASE, error)])
    }

    fn compare(&self, file: &str, path: &Path, attempts: Vec<Attempt>) -> Result<Vec<Checked>> {
        let mut baseline = path.exists().then(|| read_baseline(path)).transpose()?;
        let failed = |case: &str, message: String| Outcome::new(file, case, Status::Failed, message).into();
        let mut checked = Vec::new();
        for Attempt { case, tolerance, summary } in attempts {
            let before =
                baseline.as_mut().map(|baseline| (baseline.cases.shift_remove(&case), baseline.timing_model));
            checked.push(match (summary, before) {
                (Err(error), _) => Checked::failure(file, &case, error),
                (_, None) => failed(&case, format!("its baseline `{}` is missing", path.display())),
                (_, Some((None, _))) => {
                    failed(&case, format!("this case is missing from the baseline `{}`", path.display()))
                }
                (Ok(after), Some((Some(before), timing_model))) => {
                    let policy =
                        Policy { tolerance: tolerance.unwrap_or(self.policy.tolerance), ..self.policy };
                    Outcome::compare(
                        file,
                        &case,
                        [&before, &Pin::new(&after)],
                        [timing_model, after.timing_model],
                        policy,
                    )
                    .into()
                }
            });
        }
        let left_over = baseline.iter().flat_map(|baseline| baseline.cases.keys());
        checked.extend(left_over.map(|case| {
            failed(case, format!("the baseline has the case `{case}`, which the program no longer has"))
        }));
        Ok(checked)
    }
}

/// What is wrong, as `ipusim check` prints it. It is empty if all is well.
pub(crate) fn failures(checked: impl IntoIterator<Item = Checked>) -> String {
    let failures = checked.into_iter().map(|checked| checked.outcome).filter(|outcome| !outcome.is_fine());
    failures.map(|outcome| outcome.to_string()).collect()
}

/// Leaves the baseline as it was unless every case ran.
fn bless(file: &str, path: &Path, attempts: Vec<Attempt>, from_code: bool) -> Result<Vec<Checked>> {
    let mut baseline = Baseline { timing_model: 0, from_code, cases: IndexMap::new() };
    let mut failures = Vec::new();
    for Attempt { case, summary, .. } in attempts {
        match summary {
            Ok(summary) => {
                baseline.timing_model = summary.timing_model;
                baseline.cases.insert(case, Pin::new(&summary));
            }
            Err(error) => failures.push(Checked::failure(file, &case, error)),
        }
    }
    if !failures.is_empty() {
        return Ok(failures);
    }
    let old = read_baseline(path).ok();
    if old.as_ref() != Some(&baseline) {
        atomic::write(path, baseline.to_text())?;
    }
    let outcomes = baseline.cases.iter().map(|(case, pin)| {
        Outcome::blessed(file, case, old.as_ref().and_then(|old| old.cases.get(case)), pin)
    });
    Ok(outcomes.map(Checked::from).collect())
}

/// Reads a baseline, or a saved summary as a baseline of one case.
pub(crate) fn read_baseline(path: &Path) -> Result<Baseline> {
    let document = Document::read(path)?;
    let json = document.root.to_serde(&|leaf| leaf.plain("a value").cloned())?;
    Baseline::from_json(json).map_err(|why| {
        Error::invalid(format!("cannot use `{}`: {why}", path.display()))
            .with_help("`ipusim check --bless` writes baselines, and `ipusim run --json` prints summaries")
    })
}

fn name(path: &Path) -> String {
    path.display().to_string()
}

impl Checked {
    /// A program that stops fitting has changed. Any other error keeps it from being checked.
    fn failure(file: &str, case: &str, error: Error) -> Self {
        if error.kind() == ErrorKind::DoesNotFit {
            let details = error.0.misfit.as_deref().map(misfit).unwrap_or_default();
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
