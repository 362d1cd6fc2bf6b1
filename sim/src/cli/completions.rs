//! `ipusim completions`: prints a shell's script for completing the command's arguments.

use clap::{Args, CommandFactory};
use clap_complete::Shell;

use super::{Cli, console};
use crate::Result;

#[derive(Args)]
pub(super) struct Arguments {
    shell: Shell,
}

pub(super) fn execute(Arguments { shell }: &Arguments) -> Result<()> {
    // The generator would panic on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(*shell, &mut Cli::command(), "ipusim", &mut script);
    console::print_while_read(&script).map(drop)
}
