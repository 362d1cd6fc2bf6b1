//! The `ipusim` command: one file for each subcommand.

mod allocator;
mod check;
mod completions;
mod console;
mod cost;
mod diff;
mod explain;
mod failure;
mod flags;
mod generated;
mod model;
mod optimizer;
mod outputs;
mod run;
mod schema;
mod sweep;
mod targets;
mod tune;

use std::ffi::OsString;
use std::process::ExitCode;
use std::thread;

use backend::error::{Error, Result};
use backend::pool::deep_stack_thread;
use clap::{CommandFactory, Parser, Subcommand};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::FmtSpan;
use tracing_subscriber::prelude::*;

pub use self::allocator::Allocator;

/// A cycle-approximate simulator of Graphcore's IPU
#[derive(Parser)]
#[command(name = "ipusim", bin_name = "ipusim", version, args_override_self = true)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Simulate a program: its results, cycles and memory
    Run(run::Arguments),
    /// Simulate an ONNX model, in inference or training: its results, rate and memory
    Model(Box<model::Arguments>),
    /// Write a `transformers` model as ONNX. Only the command that pip installs can
    Export {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true, value_name = "NAME|FOLDER OUT.onnx")]
        arguments: Vec<OsString>,
    },
    /// Search a model's set-ups for the most samples a second that fit
    Tune(Box<tune::Arguments>),
    /// Simulate optimizer steps over a model's weights
    Optimizer(optimizer::Arguments),
    /// Show where a step's cycles come from
    Explain(explain::Arguments),
    /// Compare programs' cycle counts with their stored baselines
    Check(check::Arguments),
    /// Show which steps moved between two saved summaries or baselines
    Diff(diff::Arguments),
    /// Time every combination of some parameters, as CSV
    Sweep(sweep::Arguments),
    /// Price single vertices from a CSV table
    Cost(cost::Arguments),
    /// List the built-in targets, or print one as a target file
    Targets(targets::Arguments),
    /// Print the JSON Schema of program files and optimizer files
    Schema,
    /// Print the script with which a shell completes this command
    Completions(completions::Arguments),
}

impl Command {
    fn execute(self) -> Result<u8> {
        match self {
            Self::Run(arguments) => run::execute(&arguments)?,
            Self::Model(arguments) => model::execute(&arguments)?,
            Self::Export { .. } => {
                return Err(Error::invalid(
                    "`export` needs PyTorch, and this build of the command has no Python",
                )
                .with_help("run `pip install 'ipusim[torch]'`, and then `python -m ipusim export`"));
            }
            Self::Tune(arguments) => return tune::execute(&arguments),
            Self::Optimizer(arguments) => optimizer::execute(&arguments)?,
            Self::Explain(arguments) => explain::execute(&arguments)?,
            Self::Check(arguments) => return check::execute(&arguments),
            Self::Diff(arguments) => diff::execute(&arguments)?,
            Self::Sweep(arguments) => sweep::execute(&arguments)?,
            Self::Cost(arguments) => cost::execute(&arguments)?,
            Self::Targets(arguments) => targets::execute(&arguments)?,
            Self::Schema => schema::execute()?,
            Self::Completions(arguments) => completions::execute(&arguments, Cli::command())?,
        }
        Ok(0)
    }
}

/// Runs the command that this process's arguments give.
pub fn main() -> ExitCode {
    execute(std::env::args_os().collect()).into()
}

/// Runs a command, as the last thing that its process does, and returns the exit code.
pub fn execute(arguments: Vec<OsString>) -> u8 {
    start_logging();
    // Read here, since arguments that do not parse must still fail in JSON.
    let json = arguments.iter().take_while(|argument| *argument != "--").any(|argument| argument == "--json");
    allocator::report_exhaustion(json);
    match Cli::try_parse_from(arguments) {
        Ok(cli) => supervise(cli.command).unwrap_or_else(|error| failure::report(&error, json)),
        Err(usage) => failure::report_usage(&usage, json),
    }
}

/// Runs the command on a thread with a deep stack, while this one only waits.
fn supervise(command: Command) -> Result<u8> {
    #[cfg(unix)]
    use nix::sys::signal::{SigSet, Signal};

    // A write past the limit on a file's size then fails as on a full disk, and does not kill the process.
    #[cfg(unix)]
    let _ = SigSet::from(Signal::SIGXFSZ).thread_block();
    thread::scope(|scope| {
        let worker = deep_stack_thread().spawn_scoped(scope, move || command.execute());
        let worker = worker.map_err(|cause| Error::limit(format!("cannot start a thread: {cause}")))?;
        // Signals are left to the worker, which can then hold them off while it renames files.
        #[cfg(unix)]
        let _ = SigSet::all().thread_block();
        worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// `RUST_LOG=info` shows how long each stage takes on the host.
fn start_logging() {
    if let Some(filter) = std::env::var("RUST_LOG").ok().and_then(|filter| filter.parse::<Targets>().ok()) {
        let lines =
            tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_span_events(FmtSpan::CLOSE);
        drop(tracing_subscriber::registry().with(lines.log_internal_errors(false)).with(filter).try_init());
    }
}
