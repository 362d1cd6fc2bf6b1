//! What a run looked like: its [`profile`], and views that only read it.
//! This crate knows nothing of tensors, vertices or timing parameters.

pub mod path;
pub mod profile;
