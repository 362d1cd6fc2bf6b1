//! End-to-end tests of the `ipusim` binary and library.

mod accuracy;
mod check;
mod commands;
mod explain;
mod program_file;
mod random;
mod support;
mod tensor_files;
mod timing_laws;
