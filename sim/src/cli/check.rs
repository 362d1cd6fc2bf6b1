//! `ipusim check`: compares programs' cycle counts with their baselines.

use std::path::PathBuf;

use backend::error::Result;
use clap::{Args, ValueEnum};
use traces::check::{Outcome, Policy, Status, Tolerance, junit, markdown, tally};

use super::flags::count;
use super::outputs::check_extension;
use super::{console, failure};
use crate::check::{Checked, Checker};
use crate::storage::Transaction;

const CHANGED: u8 = 1;

#[derive(Args)]
pub(super) struct Arguments {
    /// Program files, or folders to search. NAME.json has the baseline NAME.cycles.json
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,

    /// Write the baselines
    #[arg(long)]
    bless: bool,

    /// Allow this much drift, such as 2%, unless a case has its own tolerance
    #[arg(long, value_name = "PERCENT", default_value_t)]
    tolerance: Tolerance,

    /// What fails
    #[arg(long, value_name = "WHAT", default_value = "change")]
    fail_on: FailOn,

    /// Write the results as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,

    /// Write the results as Markdown
    #[arg(long, value_name = "FILE")]
    markdown: Option<PathBuf>,

    /// Stop any program past this many cycles
    #[arg(long, value_name = "N", value_parser = count)]
    max_cycles: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum FailOn {
    /// A change either way
    Change,
    /// Only more cycles or bytes
    Increase,
}

type Render = fn(&[Outcome]) -> String;

pub(super) fn execute(arguments: &Arguments) -> Result<u8> {
    let policy =
        Policy { tolerance: arguments.tolerance, allow_gains: arguments.fail_on == FailOn::Increase };
    let checker = Checker { policy, bless: arguments.bless, max_cycles: arguments.max_cycles };
    let mut survey = checker.survey(&arguments.paths)?;
    let formats = [
        (&arguments.junit, "--junit", "xml", "the JUnit report", junit as Render),
        (&arguments.markdown, "--markdown", "md", "the Markdown report", markdown),
    ];
    let mut reports = Vec::new();
    for (path, flag, usual, content, format) in formats {
        if let Some(path) = path {
            check_extension(path, flag, usual)?;
            reports.push((survey.files.claim(path, content)?, format));
        }
    }

    let (mut outcomes, mut error_codes) = (Vec::new(), Vec::new());
    for Checked { outcome, error } in checker.check(survey) {
        if let Some(error) = error {
            console::print(outcome.first_line())?;
            failure::show(&error);
            error_codes.push(error.kind().exit_code());
        } else {
            console::print(&outcome)?;
        }
        outcomes.push(outcome);
    }

    let changed = outcomes.iter().any(|outcome| outcome.status == Status::Failed);
    let hint =
        if changed && !arguments.bless { ". To accept a change, run this again with --bless" } else { "" };
    console::print(format!("\n{}{hint}\n", tally(&outcomes)))?;
    reports.into_iter().try_for_each(|(path, format)| Transaction::write(&path, format(&outcomes)))?;
    // An invalid program outranks a fault, and either outranks a change.
    Ok(error_codes.into_iter().min().unwrap_or(if changed { CHANGED } else { 0 }))
}
