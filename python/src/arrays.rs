//! Arrays on their way in and out.

use std::path::PathBuf;
use std::sync::Arc;

use ipusim::Array;
use ipusim::bridge::{HeldArray, Tensors};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyByteArray;

/// The name, the type, the shape and the elements.
type Described<Bytes> = (String, String, Vec<usize>, Bytes);

/// Python cannot change `bytes`, so they are read without the GIL and without a copy.
#[derive(FromPyObject)]
pub enum Source {
    Held(String, Vec<Described<Option<PyBackedBytes>>>),
    File(PathBuf),
}

impl From<Source> for Tensors {
    fn from(source: Source) -> Self {
        let held = |(name, type_name, shape, bytes): Described<Option<PyBackedBytes>>| HeldArray {
            name,
            type_name,
            shape,
            bytes: bytes.map(|bytes| Arc::new(bytes) as _),
        };
        match source {
            Source::Held(origin, arrays) => Self::Held(origin, arrays.into_iter().map(held).collect()),
            Source::File(path) => Self::File(path),
        }
    }
}

pub type Output<'py> = Described<Bound<'py, PyByteArray>>;

pub fn output<'py>(py: Python<'py>, name: &str, array: &Array) -> Output<'py> {
    let ty = array.element_type().to_string();
    (name.to_owned(), ty, array.shape().to_vec(), PyByteArray::new(py, array.bytes()))
}
