//! Hugging Face's `.safetensors` format: a JSON header, then every tensor's elements.

use std::cmp::Reverse;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use isa::ElementType;
use safetensors::tensor::{Dtype, Metadata, TensorInfo};

use super::entry::{Entry, Layout, Location};
use super::malformed;
use super::stored::Stored;
use crate::file::io_error;
use crate::file::json::Json;
use crate::{Array, Result};

/// The format's own limit.
const MAX_HEADER: u64 = 100_000_000;

const TYPES: &[(Dtype, Stored)] = &[
    (Dtype::F32, Stored::Native(ElementType::F32)),
    (Dtype::F16, Stored::Native(ElementType::F16)),
    (Dtype::I32, Stored::Native(ElementType::I32)),
    (Dtype::U32, Stored::Native(ElementType::U32)),
    (Dtype::I16, Stored::Native(ElementType::I16)),
    (Dtype::U16, Stored::Native(ElementType::U16)),
    (Dtype::I8, Stored::Native(ElementType::I8)),
    (Dtype::U8, Stored::Native(ElementType::U8)),
    (Dtype::BOOL, Stored::Native(ElementType::Bool)),
    (Dtype::F64, Stored::F64),
    (Dtype::BF16, Stored::Bf16),
    (Dtype::I64, Stored::I64),
    (Dtype::U64, Stored::U64),
    (Dtype::F8_E4M3, Stored::F8E4M3),
    (Dtype::F8_E5M2, Stored::F8E5M2),
];

pub(super) fn open(path: &Path, mut file: File, length: u64) -> Result<Vec<Entry>> {
    let mut read = |bytes: &mut [u8]| file.read_exact(bytes).map_err(|cause| io_error("read", path, &cause));
    let mut size = [0; 8];
    read(&mut size)?;
    let size = u64::from_le_bytes(size);
    if size > MAX_HEADER || 8 + size > length {
        return Err(malformed(
            path,
            format!("it is cut short: its header claims {size} of its {length} bytes"),
        ));
    }
    let mut header = vec![0; size as usize];
    read(&mut header)?;
    let metadata: Metadata = serde_json::from_slice(&header)
        .map_err(|cause| malformed(path, format!("its header is damaged ({cause})")))?;

    // The format's own reader keeps the last of two tensors of one name.
    if let Err(error) = Json::parse(&String::from_utf8_lossy(&header)) {
        return Err(malformed(path, format!("its header is damaged ({})", error.message())));
    }

    let start = 8 + size;
    let needed = start.saturating_add(metadata.data_len() as u64);
    if needed > length {
        return Err(malformed(path, format!("it is cut short: it has {length} bytes of {needed}"))
            .with_help("download or save it again"));
    } else if needed < length {
        return Err(malformed(path, format!("it has {length} bytes, but its header accounts for {needed}"))
            .with_help("download or save it again"));
    }
    let entry = |(name, info): (String, &TensorInfo)| {
        let known = TYPES.iter().find(|(dtype, _)| *dtype == info.dtype);
        let stored =
            known.map_or_else(|| Stored::Other(info.dtype.to_string()), |(_, stored)| stored.clone());
        let location = Location::Offset(start + info.data_offsets.0 as u64);
        Entry {
            name,
            shape: info.shape.clone(),
            path: path.to_owned(),
            layout: Layout::plain(stored),
            location,
        }
    };
    Ok(metadata.tensors().into_iter().map(entry).collect())
}

pub(super) fn write(to: &mut impl Write, arrays: &[(&str, &Array)]) -> io::Result<()> {
    // Widest first, so that every tensor is aligned.
    let mut arrays = arrays.to_vec();
    arrays.sort_by_key(|&(name, array)| (Reverse(array.element_type().size()), name));
    let (mut described, mut end) = (Vec::new(), 0);
    for &(name, array) in &arrays {
        if name == "__metadata__" {
            return Err(io::Error::other("the format reserves the name `__metadata__`"));
        }
        let stored = Stored::Native(array.element_type());
        let dtype = TYPES.iter().find(|(_, known)| *known == stored).map_or(Dtype::U8, |(dtype, _)| *dtype);
        let data_offsets = (end, end + array.bytes().len());
        described.push((name.to_owned(), TensorInfo { dtype, shape: array.shape().to_vec(), data_offsets }));
        end = data_offsets.1;
    }
    let mut header = serde_json::to_vec(&Metadata::new(None, described).map_err(io::Error::other)?)?;
    header.resize(header.len().next_multiple_of(8), b' ');
    to.write_all(&(header.len() as u64).to_le_bytes())?;
    to.write_all(&header)?;
    arrays.iter().try_for_each(|(_, array)| to.write_all(array.bytes()))
}
