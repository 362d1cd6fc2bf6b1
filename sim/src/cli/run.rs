//! `ipusim run`: simulates one program.

use std::path::PathBuf;

use clap::Args;

use super::flags::{ProgramFlags, RunFlags};
use super::outputs::OutputFlags;
use crate::Result;
use crate::jobs::misfit;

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
    let program = program.load(path)?;
    outputs.check(&program, simulation)?;
    outputs.deliver(simulation.run(&program).map_err(|error| misfit::with_state_suggestions(error, &program)))
}
