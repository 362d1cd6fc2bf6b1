//! NumPy's `.npy` format: a Python dictionary that describes one array, then its elements.

use std::fs::File;
use std::io::{self, Read, Write};
use std::sync::Arc;

use backend::array::bits_of;
use backend::error::Result;
use isa::ElementType;
use py_literal::Value;

use super::content::{OutgoingTensor, Payload};
use super::entry::{Encoding, Entry, Extent, Location, malformed};
use super::stored::Stored;
use crate::storage::SourceFile;

pub(super) const MAGIC: &[u8] = b"\x93NUMPY";

/// Both are far beyond what NumPy writes for any array of numbers. The parser's time doubles with each bracket.
const MAX_HEADER: u64 = 1 << 16;
const MAX_NESTING: i32 = 8;

const TYPES: &[(&str, Stored)] = &[
    ("f4", Stored::Native(ElementType::F32)),
    ("f2", Stored::Native(ElementType::F16)),
    ("i4", Stored::Native(ElementType::I32)),
    ("u4", Stored::Native(ElementType::U32)),
    ("i2", Stored::Native(ElementType::I16)),
    ("u2", Stored::Native(ElementType::U16)),
    ("i1", Stored::Native(ElementType::I8)),
    ("u1", Stored::Native(ElementType::U8)),
    ("b1", Stored::Native(ElementType::Bool)),
    ("f8", Stored::F64),
    ("i8", Stored::I64),
    ("u8", Stored::U64),
];

pub(super) fn open(source: Arc<SourceFile>, mut file: File) -> Result<Entry> {
    let Header { shape, encoding, bytes } =
        read_header(&mut file, source.bytes()).map_err(|why| malformed(&source.path, why))?;
    let extent = Extent { offset: 0, bytes: source.bytes(), header: bytes, packing: None };
    let origin = source.path.clone();
    Ok(Entry { name: String::new(), shape, origin, encoding, location: Location::File(source, extent) })
}

pub(super) struct Header {
    pub shape: Vec<usize>,
    pub encoding: Encoding,
    pub bytes: u64,
}

/// Reads the header of an array that has `length` bytes in all, or says what is wrong with it.
pub(super) fn read_header(from: &mut impl Read, length: u64) -> Result<Header, String> {
    let mut read = |count: u64| {
        let mut bytes = vec![0; count as usize];
        from.read_exact(&mut bytes).map(|()| bytes).map_err(|_| "its header is cut short".to_owned())
    };
    let start = read(8)?;
    let width = match start[MAGIC.len()] {
        _ if !start.starts_with(MAGIC) => return Err("it is not a NumPy array".to_owned()),
        1 => 2,
        2 | 3 => 4,
        version => return Err(format!("version {version} of the `.npy` format is unknown")),
    };
    let size = u64::from(bits_of(&read(width)?));
    let dictionary = if size <= MAX_HEADER { describe(&String::from_utf8_lossy(&read(size)?)) } else { None };
    let (shape, encoding) = dictionary.ok_or("its header is damaged")?;

    let bytes = 8 + width + size;
    let (held, element) = (length.saturating_sub(bytes), encoding.stored.size().unwrap_or(0));
    // NumPy passes over any bytes after the elements.
    if held < shape.iter().fold(element as u64, |bytes, &extent| bytes.saturating_mul(extent as u64)) {
        let ty = encoding.stored.name();
        return Err(format!("it is cut short: {held} bytes do not hold {ty} of shape {shape:?}"));
    }
    Ok(Header { shape, encoding, bytes })
}

/// Reads, for instance, `{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }`.
fn describe(text: &str) -> Option<(Vec<usize>, Encoding)> {
    let mut depth = 0;
    let nests_too_deeply = |c: char| {
        depth += i32::from("([{".contains(c)) - i32::from(")]}".contains(c));
        depth > MAX_NESTING
    };
    if text.contains(nests_too_deeply) {
        return None;
    }
    // Python 2 ended a long integer with `L`.
    let dictionary: Value = text.trim().replace("L,", ",").replace("L)", ")").parse().ok()?;
    let members = dictionary.as_dict()?;
    let get = |wanted: &str| {
        members
            .iter()
            .find(|(key, _)| key.as_string().is_some_and(|key| key == wanted))
            .map(|(_, value)| value)
    };
    let extents = get("shape")?.as_tuple()?.iter().map(|extent| extent.as_integer()?.try_into().ok());
    let column_major = get("fortran_order")?.as_boolean()?;
    let description = get("descr")?.as_string().map_or("record", String::as_str);
    let code = description.trim_start_matches(['<', '>', '|', '=']);
    let known = TYPES.iter().find(|(known, _)| *known == code);
    let stored = known.map_or_else(|| Stored::Other(description.to_owned()), |(_, stored)| stored.clone());
    let encoding = Encoding { stored, big_endian: description.starts_with('>'), column_major };
    Some((extents.collect::<Option<_>>()?, encoding))
}

/// NumPy's code for a type, if it has that type.
pub(super) fn code(stored: &Stored) -> Option<&'static str> {
    TYPES.iter().find(|(_, known)| known == stored).map(|(code, _)| *code)
}

pub(super) fn write(to: &mut impl Write, item: &OutgoingTensor) -> io::Result<()> {
    if let Payload::Kept(entry) = item.content
        && entry.npy_header().is_some()
    {
        return entry.with_bytes(0, |from| Ok(io::copy(from, to))).map_err(io::Error::other)?.map(drop);
    }
    let (order, code) =
        (if item.stored.size() == Some(1) { '|' } else { '<' }, code(&item.stored).unwrap_or_default());
    let shape: String = item.shape.iter().map(|extent| format!("{extent},")).collect();
    let dictionary = format!("{{'descr': '{order}{code}', 'fortran_order': False, 'shape': ({shape}), }}");
    // The elements start at a multiple of 64 bytes, after the version, the size and a newline.
    let before = MAGIC.len() + 4;
    let size = (before + dictionary.len() + 1).next_multiple_of(64) - before;
    to.write_all(MAGIC)?;
    to.write_all(&[1, 0])?;
    to.write_all(&u16::try_from(size).map_err(io::Error::other)?.to_le_bytes())?;
    writeln!(to, "{dictionary:width$}", width = size - 1)?;
    to.write_all(&item.bytes()?)
}
