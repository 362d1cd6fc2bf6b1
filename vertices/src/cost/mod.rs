//! What a vertex costs. Each family is a schedule of instruction bundles, timed on the target's pipeline.
//!
//! For a library vertex the vendor gives the slots of each part, and the mix of instructions is ours.

mod amp;
mod arithmetic;
mod cast;
mod class_gather;
mod copy;
mod elementwise;
mod explain;
mod fill;
mod fused;
mod generator;
mod loop_counter;
mod map;
mod multi_slice;
mod multi_update;
mod name;
mod pooling;
mod price;
mod reduce;
mod regions;
mod scaled_add;
mod select;
mod slice;
mod streaming;
pub mod table;
mod tile;
mod transpose;
mod user;
mod work;

pub use amp::{AmpShape, amp_shape};
pub use explain::explain;
pub use generator::Generator;
pub use map::{fuses, vectorisation_blocker};
pub use pooling::PoolVertex;
pub use price::{Price, price, price_vectorised};
pub use regions::Regions;
pub use work::{UserVertex, Work};
