//! `ipusim explain`: shows where a step's cycles come from.

use std::path::PathBuf;

use backend::error::Result;
use clap::Args;

use super::console;
use super::flags::{ProgramFlags, RunFlags};

#[derive(Args)]
pub(super) struct Arguments {
    /// The program file
    #[arg(value_name = "PROGRAM.json")]
    path: PathBuf,
    /// A step's name in the summary, a scope that holds several, or a part of a name between slashes
    step: String,
    #[command(flatten)]
    program: ProgramFlags,
    #[command(flatten)]
    simulation: RunFlags,
}

pub(super) fn execute(Arguments { path, step, program, simulation }: &Arguments) -> Result<()> {
    let program = program.load(path)?.program()?;
    let graph = program.graph()?;
    let options = simulation.options().timing_only(true).allow_oversize(true);
    let run = graph.run(&options).map_err(|error| program.place(error))?;
    if !run.profile.fits() {
        console::note("warning: the program does not fit, and is timed as if it did");
    }
    console::print(run.explain(&graph, step)?)
}
