//! What a vertex costs. Each family is a schedule of instruction bundles, timed on the target's pipeline.
//!
//! For a library vertex the vendor gives the slots of each part, and the mix of instructions is ours.

mod amp;
mod amp_windows;
mod arithmetic;
mod broadcast;
mod cast;
mod class_gather;
mod conv;
mod copy;
mod elementwise;
mod explain;
mod fill;
mod fused;
mod generator;
mod hmac;
mod loop_counter;
mod map;
mod multi_slice;
mod multi_update;
mod name;
mod non_linearity;
mod packer;
mod pooling;
mod price;
mod reduce;
mod reduce_add;
mod regions;
mod scaled_add;
mod select;
mod slic;
mod slice;
mod streaming;
mod sweep;
pub mod table;
mod tile;
mod transpose;
mod user;
mod vmac;
mod work;

pub use amp::{AmpShape, amp_shape};
pub use conv::{ConvMethod, ConvVertex};
pub use explain::explain;
pub use generator::Generator;
pub use map::{fuses, vectorisation_blocker};
pub use pooling::PoolVertex;
pub use price::{Price, price, price_vectorised};
pub use regions::Regions;
pub use sweep::{ConvBlock, Sweep};
pub use work::{NonLinearity, Repeating, UserVertex, Work};
