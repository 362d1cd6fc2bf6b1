//! Steps that run tile by tile. A tile first receives its messages, and then sees only those and its own shares.

mod amp;
mod convolve;
mod copy;
mod dealing;
mod generate;
mod map;
mod pooling;
mod reduce;
mod shares;

pub(crate) use self::amp::{AmpPlan, multiply};
pub(crate) use self::copy::CopyPlan;
pub(crate) use self::generate::generate;
pub(crate) use self::map::MapPlan;
pub(crate) use self::pooling::pool;
pub(crate) use self::reduce::{ReducePlan, reduce};
