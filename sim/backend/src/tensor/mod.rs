//! Tensors: views of variables, which never copy elements.

mod checks;
mod index;
mod shape;
mod view;

pub use self::index::Index;
pub use self::shape::count_elements;
pub(crate) use self::view::PLACE;
pub use self::view::{INDEX, Tensor};
