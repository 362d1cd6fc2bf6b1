//! How a command fails: the error on stderr, its JSON on stdout if asked for, and the exit code.

use std::process::ExitCode;

use serde_json::json;
use traces::summary::{MemorySummary, misfit};

use super::console;
use crate::{Error, ErrorKind};

pub(super) fn report(error: &Error, json: bool) -> ExitCode {
    show(error);
    if json {
        print_json(error);
    }
    error.kind().exit_code().into()
}

/// Also shows help and the version, which clap returns as errors.
pub(super) fn report_usage(usage: &clap::Error, json: bool) -> ExitCode {
    // Nothing can be done about a closed pipe.
    let _ = usage.print();
    if !usage.use_stderr() {
        return ExitCode::SUCCESS;
    }
    if json {
        let text = usage.to_string();
        let lines = text.trim_start_matches("error: ").lines().take_while(|line| !line.is_empty());
        print_json(&Error::invalid(lines.map(str::trim).collect::<Vec<_>>().join(" ")));
    }
    ErrorKind::Invalid.exit_code().into()
}

/// Writes an error to stderr, with the breakdown of memory if that is what ran out.
pub(super) fn show(error: &Error) {
    match &error.0.rendered {
        Some(rendered) => console::note(rendered),
        None => console::note(format!("error: {error}")),
    }
    if let Some(profile) = &error.0.misfit {
        console::note(format!("\n{}", misfit(profile)));
    }
}

/// The place, the message and the help, for a table's cell or for JSON.
pub(super) fn one_line(error: &Error) -> String {
    let place = error.0.location.as_ref().map(|place| format!("{place}: ")).unwrap_or_default();
    let help = error.help().map(|help| format!("; {help}")).unwrap_or_default();
    format!("{place}{}{help}", error.message()).lines().map(str::trim).collect::<Vec<_>>().join(" ")
}

fn print_json(error: &Error) {
    let mut json = json!({"error": {"kind": error.kind().name(), "message": one_line(error)}});
    if let Some(step) = &error.0.step {
        json["error"]["step"] = step.as_str().into();
    }
    if let Some(profile) = &error.0.misfit {
        json["memory"] = json!(MemorySummary::new(profile));
    }
    // The error is on stderr already, and decides the exit code.
    let _ = console::print_json(&json);
}
