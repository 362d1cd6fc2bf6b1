//! Hugging Face's `.safetensors` format: a JSON header, then every tensor's elements.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Write};
use std::sync::Arc;

use backend::error::{Error, Result};
use isa::ElementType;
use safetensors::tensor::{Dtype, Metadata, TensorInfo};
use serde_json::json;

use super::collection::Contents;
use super::content::OutgoingTensor;
use super::entry::{Encoding, Entry, Extent, Location, malformed};
use super::stored::Stored;
use crate::file::json::Json;
use crate::storage::SourceFile;

const METADATA_KEY: &str = "__metadata__";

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

pub(super) fn open(source: &Arc<SourceFile>, mut file: File) -> Result<Contents> {
    let (path, length) = (&source.path, source.bytes());
    let mut read = |bytes: &mut [u8]| file.read_exact(bytes).map_err(|cause| Error::io("read", path, &cause));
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
        let (first, end) = info.data_offsets;
        let extent =
            Extent { offset: start + first as u64, bytes: (end - first) as u64, header: 0, packing: None };
        let (encoding, location) = (Encoding::plain(stored), Location::File(source.clone(), extent));
        Entry { name, shape: info.shape.clone(), origin: path.clone(), encoding, location }
    };
    Ok(Contents {
        entries: metadata.tensors().into_iter().map(entry).collect(),
        metadata: metadata.metadata().clone().into_iter().flatten().collect(),
        indexes: Vec::new(),
    })
}

/// The format's name for a type, if it has that type.
pub(super) fn dtype(stored: &Stored) -> Option<Dtype> {
    match stored {
        Stored::Other(name) => serde_json::from_value(json!(name)).ok(),
        _ => TYPES.iter().find(|(_, known)| known == stored).map(|(dtype, _)| *dtype),
    }
}

/// The library's own writer holds the whole file in memory, and orders the metadata at random.
pub(super) fn write(
    to: &mut impl Write,
    mut items: Vec<OutgoingTensor>,
    metadata: &BTreeMap<String, String>,
) -> io::Result<()> {
    let dtype_of = |item: &OutgoingTensor| dtype(&item.stored).unwrap_or(Dtype::U8);
    // The widest come first, so that every tensor is aligned.
    items.sort_by_key(|item| (Reverse(dtype_of(item).bitsize()), item.name));
    let mut header = if metadata.is_empty() { json!({}) } else { json!({METADATA_KEY: metadata}) };
    let mut end = 0;
    for item in &items {
        if item.name == METADATA_KEY {
            return Err(io::Error::other(format!("the format reserves the name `{METADATA_KEY}`")));
        }
        let (dtype, shape) = (dtype_of(item), item.shape.to_vec());
        let data_offsets = (end, end + shape.iter().product::<usize>() * dtype.bitsize() / 8);
        header[item.name] = json!(TensorInfo { dtype, shape, data_offsets });
        end = data_offsets.1;
    }
    let mut header = serde_json::to_vec(&header)?;
    header.resize(header.len().next_multiple_of(8), b' ');
    to.write_all(&(header.len() as u64).to_le_bytes())?;
    to.write_all(&header)?;
    items.iter().try_for_each(|item| to.write_all(&item.bytes()?))
}
