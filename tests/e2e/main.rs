//! End-to-end tests of the `ipusim` binary and library.

mod check;
mod commands;
mod program_file;
mod support;
mod tensor_files;
