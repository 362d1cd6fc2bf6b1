//! End-to-end tests of the `ipusim` binary and library.

mod support;
