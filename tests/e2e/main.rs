//! End-to-end tests of the `ipusim` binary and library.

mod accuracy;
mod check;
mod commands;
mod control;
mod examples;
mod exchange;
mod explain;
mod imports;
mod large_counts;
mod layout;
mod memory;
mod ops;
mod optimizers;
mod program_file;
mod random;
mod released;
mod repeatability;
mod replicas;
mod saved_forms;
mod support;
mod tensor_files;
mod timing_laws;
