//! `ipusim run`: simulates one program.

use std::path::PathBuf;

use backend::error::Result;
use clap::Args;

use super::flags::{ProgramFlags, RunFlags};
use super::outputs::OutputFlags;

#[derive(Args)]
pub(super) struct Arguments {
    /// The program file
    #[arg(value_name = "PROGRAM.json")]
    path: PathBuf,
    #[command(flatten)]
    program: ProgramFlags,
    #[command(flatten)]
    outputs: OutputFlags,
    #[command(flatten)]
    simulation: RunFlags,
}

pub(super) fn execute(Arguments { path, program, outputs, simulation }: &Arguments) -> Result<()> {
    let built = simulation.build(&program.load(path)?, false)?;
    let destinations = outputs.claim(&built, simulation, &mut built.graph.files.clone())?;
    outputs.deliver(&destinations, simulation.run(built, outputs.report.is_some()))
}
