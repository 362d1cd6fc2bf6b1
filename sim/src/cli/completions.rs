//! `ipusim completions`: prints a shell's script for completing the command's arguments.

use backend::error::Result;
use clap::{Args, Command};
use clap_complete::Shell;

use super::console;

#[derive(Args)]
pub(super) struct Arguments {
    shell: Shell,
}

pub(super) fn execute(Arguments { shell }: &Arguments, mut command: Command) -> Result<()> {
    // The generator would panic on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(*shell, &mut command, "ipusim", &mut script);
    console::print_while_read(&script).map(drop)
}
