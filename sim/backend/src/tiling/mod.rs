//! Tile-level work: what each tile receives for a step, and the regions that it then works on.
//! Both pricing and the engine plan with these functions.

mod amp;
mod elementwise;
mod job;
mod lookup;
mod one_hot;
mod partial_sums;
mod pooling;
mod reduce;

pub(crate) use self::amp::{AmpWork, OperandBlock, TileProduct};
pub(crate) use self::elementwise::{
    FIRST_OPERAND, copy_messages, fetch, is_aligned, lines_up, map_job, shares_of,
};
pub(crate) use self::job::{Message, RECEIVER, Region, SENDER, TileJob, by_tile};
pub(crate) use self::lookup::{TableShare, columns_by_tile, table_shares};
pub(crate) use self::one_hot::label_job;
pub(crate) use self::pooling::PoolingBlock;
pub(crate) use self::reduce::{Holding, OUTPUT, holdings, reduce_jobs, reduction_regions};
