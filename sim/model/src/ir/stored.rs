//! A tensor whose elements stay in the model's files until they are needed.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::PathBuf;

use bytes::Bytes;
use strum::EnumString;

use super::constant::Constant;
use super::number::Number;
use super::types::{DataType, TensorType};
use crate::error::{ModelError, Result};

#[derive(Clone, Debug)]
pub struct StoredTensor {
    pub tensor_type: TensorType,
    pub location: Location,
    /// Whether it is one of the graph's initializers, which users know by name. Otherwise a node holds it.
    pub is_initializer: bool,
    /// `None` unless the file comes from ipusim's own export, which merges no tensors.
    pub role: Option<Role>,
}

/// What PyTorch knew about an initializer, and ONNX has no place for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Role {
    Trained,
    /// A parameter without `requires_grad`.
    Frozen,
    /// A buffer that a batch norm reads.
    Statistic,
    /// Any other buffer, such as a table of frequencies. It is no weight.
    Constant,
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

    /// Whether it is in the model's own file, and has an element of this value or less.
    pub fn reaches_down_to(&self, limit: f32) -> bool {
        let Location::Inside(bytes) = &self.location else { return false };
        match self.tensor_type.ty {
            // Every weight is searched, and without an early exit this vectorises.
            DataType::F32 => {
                bytes.as_chunks().0.iter().fold(false, |is, &x| is | (f32::from_le_bytes(x) <= limit))
            }
            _ => self.decode(bytes).any(|number| number.to_f64() <= limit.into()),
        }
    }

    /// Whether all its elements are known to be equal. Usually only the first few are read.
    pub fn is_uniform(&self) -> bool {
        let size = self.tensor_type.ty.size();
        let is_uniform = |bytes: Bytes| bytes.chunks_exact(size).all(|element| *element == bytes[..size]);
        [64 * size, usize::MAX]
            .into_iter()
            .all(|most| self.bytes(most.min(self.byte_count())).is_ok_and(is_uniform))
    }

    pub fn read(&self) -> Result<Constant> {
        let bytes = self.bytes(self.byte_count())?;
        Ok(Constant::new(self.tensor_type.ty, &self.tensor_type.shape, self.decode(&bytes)))
    }

    /// The first so many bytes.
    fn bytes(&self, count: usize) -> Result<Bytes> {
        Ok(match &self.location {
            Location::Inside(bytes) => bytes.slice(..count),
            Location::External { path, offset } => {
                let mut bytes = vec![0; count];
                File::open(path)
                    .and_then(|mut file| {
                        file.seek(SeekFrom::Start(*offset)).and_then(|_| file.read_exact(&mut bytes))
                    })
                    .map_err(|cause| ModelError::unreadable(path, &cause))?;
                bytes.into()
            }
        })
    }

    fn decode(&self, bytes: &[u8]) -> impl Iterator<Item = Number> {
        let ty = self.tensor_type.ty;
        bytes.chunks_exact(ty.size()).map(move |element| Number::from_bytes(ty, element))
    }
}
