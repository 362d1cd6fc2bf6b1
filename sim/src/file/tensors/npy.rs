//! NumPy's `.npy` format: a Python dictionary that describes one array, then its elements.

use std::cmp::Ordering;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use isa::ElementType;

use super::entry::{Entry, Layout, Location};
use super::malformed;
use super::stored::Stored;
use crate::{Array, Result};

pub(super) const MAGIC: &[u8] = b"\x93NUMPY";

/// Far beyond what NumPy writes for any array of numbers.
const MAX_HEADER: u64 = 1 << 20;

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

pub(super) fn open(path: &Path, mut file: File, length: u64) -> Result<Entry> {
    let Header { shape, layout, bytes } =
        read_header(&mut file, length).map_err(|why| malformed(path, why))?;
    Ok(Entry { name: String::new(), shape, path: path.to_owned(), layout, location: Location::Offset(bytes) })
}

pub(super) struct Header {
    pub shape: Vec<usize>,
    pub layout: Layout,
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
    let size = u64::from(crate::array::bits_of(&read(width)?));
    let dictionary = if size <= MAX_HEADER { describe(&String::from_utf8_lossy(&read(size)?)) } else { None };
    let (shape, layout) = dictionary.ok_or("its header is damaged")?;

    let bytes = 8 + width + size;
    let held = length.saturating_sub(bytes);
    let Some(element) = layout.stored.size() else { return Ok(Header { shape, layout, bytes }) };
    let needed = shape.iter().fold(element as u64, |bytes, &extent| bytes.saturating_mul(extent as u64));
    let claim = || format!("{} of shape {shape:?}", layout.stored.name());
    match needed.cmp(&held) {
        Ordering::Equal => Ok(Header { shape, layout, bytes }),
        Ordering::Greater => Err(format!("it is cut short: {held} bytes do not hold {}", claim())),
        Ordering::Less => Err(format!("it has {held} bytes of values, but its header claims {}", claim())),
    }
}

/// Reads, for instance, `{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }`.
fn describe(dictionary: &str) -> Option<(Vec<usize>, Layout)> {
    let dictionary = dictionary.replace('"', "'").replace(' ', "");
    let after = |key: &str| dictionary.rsplit_once(&format!("'{key}':")).map(|(_, rest)| rest);

    let extents = after("shape")?.strip_prefix('(')?.split_once(')')?.0.split_terminator(',');
    // Python 2 ended a long integer with `L`.
    let shape: Vec<usize> =
        extents.map(|extent| extent.trim_end_matches('L').parse().ok()).collect::<Option<_>>()?;
    let order = after("fortran_order")?;
    let column_major = order.starts_with("True");
    if !column_major && !order.starts_with("False") {
        return None;
    }
    let description = match after("descr")?.strip_prefix('\'') {
        Some(rest) => rest.split_once('\'')?.0,
        None => "record",
    };
    let code = description.trim_start_matches(['<', '>', '|', '=']);
    let known = TYPES.iter().find(|(known, _)| *known == code);
    let stored = known.map_or_else(|| Stored::Other(description.to_owned()), |(_, stored)| stored.clone());
    Some((shape, Layout { stored, big_endian: description.starts_with('>'), column_major }))
}

pub(super) fn write(to: &mut impl Write, array: &Array) -> io::Result<()> {
    let ty = array.element_type();
    let code = TYPES.iter().find(|(_, stored)| *stored == Stored::Native(ty)).map_or("", |(code, _)| code);
    let order = if ty.size() == 1 { '|' } else { '<' };
    let shape: String = array.shape().iter().map(|extent| format!("{extent},")).collect();
    let dictionary = format!("{{'descr': '{order}{code}', 'fortran_order': False, 'shape': ({shape}), }}");
    // The elements start at a multiple of 64 bytes, after the version, the size and a newline.
    let before = MAGIC.len() + 4;
    let size = (before + dictionary.len() + 1).next_multiple_of(64) - before;
    to.write_all(MAGIC)?;
    to.write_all(&[1, 0])?;
    to.write_all(&u16::try_from(size).map_err(io::Error::other)?.to_le_bytes())?;
    writeln!(to, "{dictionary:width$}", width = size - 1)?;
    to.write_all(array.bytes())
}
