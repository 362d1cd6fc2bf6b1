//! How a command fails: the error on stderr, its JSON on stdout if asked for, and the exit code.

use backend::error::{Error, ErrorKind};

use super::console;

pub(super) fn report(error: &Error, json: bool) -> u8 {
    show(error);
    if json {
        print_json(error);
    }
    error.kind().exit_code()
}

/// Also shows help and the version, which clap returns as errors.
pub(super) fn report_usage(usage: &clap::Error, json: bool) -> u8 {
    // Nothing can be done about a closed pipe.
    let _ = usage.print();
    if !usage.use_stderr() {
        return 0;
    }
    if json {
        let text = usage.to_string();
        let lines = text.trim_start_matches("error: ").lines().take_while(|line| !line.is_empty());
        print_json(&Error::invalid(lines.map(str::trim).collect::<Vec<_>>().join(" ")));
    }
    ErrorKind::Invalid.exit_code()
}

/// Writes an error to stderr.
pub(super) fn show(error: &Error) {
    let label = if error.location().is_some() { "" } else { "error: " };
    console::note(format!("{label}{}", error.with_breakdown()));
}

fn print_json(error: &Error) {
    // The error is on stderr already, and decides the exit code.
    let _ = console::print_json(&error.to_json());
}
