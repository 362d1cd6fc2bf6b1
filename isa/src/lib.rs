//! What the machine is. This crate knows nothing of tensors or programs.

mod element;

pub use element::ElementType;
