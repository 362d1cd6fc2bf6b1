//! What the machine is. This crate knows nothing of tensors or programs.

mod element;
mod evidence;
mod fabric;
mod instruction;
mod listing;
mod offchip;
mod pipeline;
mod target;

pub use element::ElementType;
pub use evidence::{Cost, Evidence};
pub use fabric::BlockWords;
pub use instruction::{Class, Pipe};
pub use listing::{Listing, ListingError};
pub use pipeline::{Bundle, Pipeline, Section};
pub use target::{Parameter, Setting, Target, TargetError};

/// The version of the timing model. It goes up with any release that moves cycles.
pub const TIMING_MODEL: u32 = 1;

/// The candidate that `word` is most likely a misspelling of.
pub fn closest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    let scored = candidates.into_iter().map(|name| (strsim::jaro_winkler(&word, name), name));
    scored.filter(|(score, _)| *score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, name)| name)
}
