//! What the machine is. This crate knows nothing of tensors or programs.

mod element;
mod evidence;
mod fabric;
mod instruction;
mod links;
mod listing;
mod offchip;
mod pipeline;
mod target;
mod text;

pub use element::ElementType;
pub use evidence::{Cost, Evidence};
pub use instruction::{Class, Pipe};
pub use links::{Crossing, LinkLoad};
pub use listing::{Listing, ListingError};
pub use pipeline::{Bundle, Pipeline, Section};
pub use target::{Parameter, Setting, Target, TargetError};
pub use text::{closest, whole_number};

/// The version of the timing model. It goes up with any release that moves cycles.
pub const TIMING_MODEL: u32 = 2;
