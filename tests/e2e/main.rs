//! End-to-end tests of the `ipusim` binary and library.

mod check;
mod support;
