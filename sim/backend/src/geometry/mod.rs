//! Index arithmetic on strided regions. Its work follows the number of regions, never of elements.

mod layer;
mod layout;
mod nest;
mod pack;
mod split;
mod union;

pub use self::layer::Layer;
pub(crate) use self::layer::{locate, through};
pub use self::layout::{HOST, Layout, REMOTE, even_cuts};
pub use self::nest::Nest;
pub use self::pack::{Request, pack, pack_walk};
pub use self::union::union_size;
