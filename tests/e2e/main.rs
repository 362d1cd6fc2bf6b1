//! End-to-end tests of the `ipusim` binary and library.

mod accuracy;
mod check;
mod commands;
mod control;
mod examples;
mod exchange;
mod explain;
mod memory;
mod ops;
mod optimizers;
mod program_file;
mod random;
mod repeatability;
mod replicas;
mod support;
mod tensor_files;
mod timing_laws;
