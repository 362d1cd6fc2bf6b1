//! What a run looked like: its [`profile`], and views that only read it.
//! This crate knows nothing of tensors, vertices or timing parameters.

pub mod check;
pub mod json;
pub mod path;
pub mod perfetto;
pub mod plots;
pub mod profile;
pub mod report;
pub mod schedule;
mod series;
pub mod summary;
#[cfg(test)]
mod testing;
pub mod text;
pub mod timeline;
