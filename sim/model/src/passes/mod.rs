//! What is done to a model between reading and lowering it.

mod attention;
mod blocks;
mod dead;
mod layouts;
mod masks;
mod recognise;
mod statistics;
mod views;
mod weights;

pub use self::attention::attentions;
pub use self::blocks::{Block, Piece, inner_module, module_parts, numbered_runs, outline};
pub use self::dead::drop_dead_nodes;
pub use self::layouts::deciding_matmuls;
pub use self::masks::mark_masks;
pub use self::recognise::{recognise, use_tanh_gelu};
pub use self::statistics::widen_statistics;
pub use self::views::detach_views;
pub use self::weights::{Weight, weights_of};
