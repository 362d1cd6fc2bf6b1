//! A tensor whose elements stay in the model's files until they are needed.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::PathBuf;

use bytes::Bytes;

use super::constant::Constant;
use super::number::Number;
use super::types::TensorType;
use crate::error::{ModelError, Result};

#[derive(Clone, Debug)]
pub struct StoredTensor {
    pub tensor_type: TensorType,
    pub location: Location,
    /// Whether it is one of the graph's initializers, which users know by name. Otherwise a node holds it.
    pub is_initializer: bool,
}

/// The elements are little-endian, in row-major order.
#[derive(Clone, Debug)]
pub enum Location {
    /// A part of the model's own file, which is mapped into memory.
    Inside(Bytes),
    /// Another file, which may be missing.
    External { path: PathBuf, offset: u64 },
}

impl StoredTensor {
    pub fn byte_count(&self) -> usize {
        self.tensor_type.elements() * self.tensor_type.ty.size()
    }

    /// The elements, if they are in the model's own file.
    pub fn inside(&self) -> Option<impl Iterator<Item = Number>> {
        if let Location::Inside(bytes) = &self.location { Some(self.decode(bytes)) } else { None }
    }

    pub fn read(&self) -> Result<Constant> {
        let bytes = match &self.location {
            Location::Inside(bytes) => bytes.clone(),
            Location::External { path, offset } => {
                let mut bytes = vec![0; self.byte_count()];
                File::open(path)
                    .and_then(|mut file| {
                        file.seek(SeekFrom::Start(*offset)).and_then(|_| file.read_exact(&mut bytes))
                    })
                    .map_err(|cause| ModelError::unreadable(path, &cause))?;
                bytes.into()
            }
        };
        Ok(Constant::new(self.tensor_type.ty, &self.tensor_type.shape, self.decode(&bytes)))
    }

    fn decode(&self, bytes: &[u8]) -> impl Iterator<Item = Number> {
        let ty = self.tensor_type.ty;
        bytes.chunks_exact(ty.size()).map(move |element| Number::from_bytes(ty, element))
    }
}
