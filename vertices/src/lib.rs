//! What one tile can compute ([`kernel`]) and what that costs ([`cost`]).
//! This crate sees one tile's bytes, and knows nothing of mappings or other tiles.

pub mod cost;
pub mod formula;
pub mod kernel;
pub mod sliding;
pub mod window;
