//! What is done to a model between reading and lowering it.

mod blocks;
mod dead;
mod masks;
mod recognise;

pub use self::blocks::{Block, Piece, inner_module, module_parts, numbered_module, outline};
pub use self::dead::drop_dead_nodes;
pub use self::masks::mark_masks;
pub use self::recognise::{recognise, use_tanh_gelu};
