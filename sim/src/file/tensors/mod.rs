//! Tensor files. Opening one reads only its headers; values are streamed when a run asks for them.

mod collection;
mod content;
mod convert;
mod entry;
mod folder;
mod format;
mod held;
mod npy;
mod npz;
mod safetensors;
mod save;
mod shapes;
mod stored;

pub(crate) use self::collection::Collection;
pub(crate) use self::entry::Entry;
pub(crate) use self::folder::open;
pub use self::held::HeldArray;
pub(crate) use self::held::hold;
pub(crate) use self::save::{NewTensor, TensorFile};
