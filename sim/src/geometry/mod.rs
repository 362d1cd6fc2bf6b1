//! Index arithmetic on strided regions. Its work follows the number of regions, never of elements.

mod layer;
mod layout;
mod nest;
mod pack;
mod split;
mod union;

pub use layer::Layer;
pub use layout::{HOST, Layout, REMOTE, even_cuts};
pub use nest::Nest;
pub use pack::{Request, pack, pack_walk};
pub use union::union_size;
