//! What one execution of a step costs, in cycles on each tile and in memory.
//!
//! A price is a pure function of the target and the step's [content](StepContent), which has no names.

mod amp;
mod collective;
mod compute_set;
mod content;
mod copy;
mod dynamic_copy;
mod exchange;
mod generate;
mod lanes;
mod link_copy;
mod lookup;
mod map;
mod map_forms;
mod off_chip;
mod pooling;
mod pricer;
mod reduce;
mod step;
mod step_price;
mod tile_bytes;
mod traffic;
mod user;

pub(crate) use self::compute_set::VertexPrices;
pub(crate) use self::content::StepContent;
pub(crate) use self::pricer::chip_wide;
pub(crate) use self::step::price_step;
pub use self::step_price::Cause;
pub(crate) use self::step_price::{StepCode, StepPrice};
pub(crate) use self::tile_bytes::TileBytes;
