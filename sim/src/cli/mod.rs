//! The `ipusim` command: one file for each subcommand.
