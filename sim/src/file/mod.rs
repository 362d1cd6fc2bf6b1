//! The files that are read and written: JSON, targets, tensors and CSV.

pub(crate) mod csv;
pub(crate) mod document;
mod extension;
pub(crate) mod json;
mod target;
pub(crate) mod tensors;

pub(crate) use self::extension::extension;
