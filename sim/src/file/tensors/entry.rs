//! One tensor of a file, and the streaming of its values.

use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use backend::array::ArraySource;
use backend::error::{Error, Result};
use backend::interrupt;
use flate2::CrcReader;
use flate2::read::DeflateDecoder;
use isa::ElementType;

use super::convert::{Unrepresentable, convert};
use super::stored::Stored;
use crate::storage::SourceFile;

#[derive(Debug)]
pub(crate) struct Entry {
    pub name: String,
    pub shape: Vec<usize>,
    /// Its file, or what messages call the arrays that it is one of.
    pub origin: PathBuf,
    pub(super) encoding: Encoding,
    pub(super) location: Location,
}

#[derive(Debug)]
pub(super) struct Encoding {
    pub stored: Stored,
    pub big_endian: bool,
    pub column_major: bool,
}

pub(super) enum Location {
    /// Only the shape is known.
    Nowhere,
    Memory(Arc<dyn AsRef<[u8]> + Send + Sync>),
    File(Arc<SourceFile>, Extent),
}

/// The bytes of a file that hold one tensor.
#[derive(Clone, Copy, Debug)]
pub(super) struct Extent {
    pub offset: u64,
    pub bytes: u64,
    /// The length of the `.npy` header that comes before the elements, or 0.
    pub header: u64,
    /// Present for a member of a zip archive.
    pub packing: Option<Packing>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Packing {
    pub deflated: bool,
    pub unpacked_bytes: u64,
    pub checksum: u32,
}

/// Elements converted at a time, few enough to stay in the cache.
const BLOCK: usize = 1 << 13;

impl Encoding {
    pub fn plain(stored: Stored) -> Self {
        Self { stored, big_endian: false, column_major: false }
    }
}

pub(super) fn malformed(path: &Path, why: impl std::fmt::Display) -> Error {
    Error::invalid(format!("cannot read tensors from `{}`: {why}", path.display()))
}

impl Entry {
    /// A tensor whose elements are these bytes. Messages say that it is in `origin`.
    pub fn in_memory(
        name: &str,
        ty: &str,
        shape: &[usize],
        origin: &Path,
        bytes: Arc<dyn AsRef<[u8]> + Send + Sync>,
    ) -> Self {
        Self::plain(name, ty, shape, origin.to_owned(), Location::Memory(bytes))
    }

    /// A tensor whose elements are this part of a file that says nothing of them itself.
    pub fn in_file(name: &str, ty: &str, shape: &[usize], file: Arc<SourceFile>, part: Range<u64>) -> Self {
        let extent = Extent { offset: part.start, bytes: part.end - part.start, header: 0, packing: None };
        Self::plain(name, ty, shape, file.path.clone(), Location::File(file, extent))
    }

    fn plain(name: &str, ty: &str, shape: &[usize], origin: PathBuf, location: Location) -> Self {
        let encoding = Encoding::plain(Stored::named(ty));
        Self { name: name.to_owned(), shape: shape.to_vec(), origin, encoding, location }
    }

    /// The type in the file, such as `bf16`.
    pub fn type_name(&self) -> &str {
        self.encoding.stored.name()
    }

    pub fn is_float(&self) -> bool {
        self.encoding.stored.is_float()
    }

    /// Whether its type cannot be read, and may yet hold a weight, as raw bytes do.
    pub fn is_opaque(&self) -> bool {
        self.encoding.stored.is_opaque()
    }

    /// False for an entry of a JSON file of shapes.
    pub fn has_values(&self) -> bool {
        !matches!(self.location, Location::Nowhere)
    }

    pub fn file(&self) -> Option<&Arc<SourceFile>> {
        if let Location::File(file, _) = &self.location { Some(file) } else { None }
    }

    /// Its name and file, for a message.
    pub fn describe(&self) -> String {
        match self.name.as_str() {
            "" => format!("`{}`", self.origin.display()),
            name => format!("`{name}` in `{}`", self.origin.display()),
        }
    }

    /// The bytes of an element, or else why the values cannot be read.
    pub fn check_readable(&self) -> Result<usize> {
        if !self.has_values() {
            return Err(Error::invalid(format!("{} has a shape but no values", self.describe())));
        }
        self.encoding.stored.size().ok_or_else(|| {
            Error::invalid(format!(
                "{} has the type `{}`, which cannot be converted",
                self.describe(),
                self.type_name()
            ))
            .with_help("save it as floats, integers or booleans")
        })
    }

    /// The length of its `.npy` header, if it is stored with one.
    pub(super) fn npy_header(&self) -> Option<u64> {
        match self.location {
            Location::File(_, extent) if extent.header > 0 => Some(extent.header),
            _ => None,
        }
    }

    /// Gives `read` the stored bytes, after the first `skipped`. The file is opened afresh, so that threads
    /// share no position and many shards hold no descriptors.
    pub(super) fn with_bytes<T>(
        &self,
        skipped: u64,
        read: impl FnOnce(&mut dyn Read) -> Result<T>,
    ) -> Result<T> {
        let (file, Extent { offset, bytes, packing, .. }) = match &self.location {
            Location::Nowhere => return read(&mut io::empty()),
            Location::Memory(bytes) => return read(&mut (**bytes).as_ref()),
            Location::File(file, extent) => (file, *extent),
        };
        let drain =
            |from: &mut dyn Read| io::copy(from, &mut io::sink()).map_err(|cause| self.unreadable(&cause));
        file.read_again(|mut file| {
            file.seek(SeekFrom::Start(offset)).map_err(|cause| self.unreadable(&cause))?;
            let mut stored = file.take(bytes);
            let Some(Packing { deflated, unpacked_bytes, checksum }) = packing else {
                drain(&mut stored.by_ref().take(skipped))?;
                return read(&mut stored);
            };
            let unpacked: Box<dyn Read> =
                if deflated { Box::new(DeflateDecoder::new(stored)) } else { Box::new(stored) };
            let mut member = CrcReader::new(unpacked.take(unpacked_bytes));
            drain(&mut member.by_ref().take(skipped))?;
            let result = read(&mut member)?;
            drain(&mut member)?;
            if member.crc().sum() == checksum { Ok(result) } else { Err(self.damaged()) }
        })
    }

    /// The elements in their stored type, row-major and little-endian.
    pub(super) fn plain_bytes(&self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.with_bytes(self.npy_header().unwrap_or(0), |from| {
            from.read_to_end(&mut bytes).map_err(|cause| self.unreadable(&cause))
        })?;
        let Some(size) = self.encoding.stored.size() else { return Ok(bytes) };
        let needed = self.shape.iter().product::<usize>() * size;
        if bytes.len() < needed {
            return Err(self.damaged());
        }
        bytes.truncate(needed);
        if self.encoding.big_endian {
            bytes.chunks_exact_mut(size).for_each(<[u8]>::reverse);
        }
        if self.encoding.column_major {
            let stored = bytes.clone();
            self.place_by_columns(0, &stored, size, &mut bytes);
        }
        Ok(bytes)
    }

    fn unreadable(&self, cause: &io::Error) -> Error {
        match cause.kind() {
            io::ErrorKind::UnexpectedEof | io::ErrorKind::InvalidData | io::ErrorKind::InvalidInput => {
                self.damaged()
            }
            _ => Error::io("read", &self.origin, cause),
        }
    }

    fn damaged(&self) -> Error {
        malformed(&self.origin, format!("the values of `{}` are damaged or cut short", self.name))
    }

    fn stream(&self, from: &mut dyn Read, size: usize, ty: ElementType, out: &mut [u8]) -> Result<()> {
        let Encoding { stored, big_endian, column_major } = &self.encoding;
        if *stored == Stored::Native(ty) && ty != ElementType::Bool && !big_endian && !column_major {
            return from.read_exact(out).map_err(|cause| self.unreadable(&cause));
        }
        let count = out.len() / ty.size();
        let (mut raw, mut converted) = (vec![0u64; BLOCK.min(count)], vec![0u32; BLOCK.min(count)]);
        for first in (0..count).step_by(BLOCK) {
            interrupt::check();
            let length = BLOCK.min(count - first);
            let raw = &mut bytemuck::cast_slice_mut(&mut raw)[..length * size];
            let converted = &mut bytemuck::cast_slice_mut(&mut converted)[..length * ty.size()];
            from.read_exact(raw).map_err(|cause| self.unreadable(&cause))?;
            if *big_endian {
                raw.chunks_exact_mut(size).for_each(<[u8]>::reverse);
            }
            convert(stored, raw, ty, converted)
                .map_err(|Unrepresentable(at, value)| self.unrepresentable(first + at, value, ty))?;
            if *column_major {
                self.place_by_columns(first, converted, ty.size(), out);
            } else {
                out[first * ty.size()..][..converted.len()].copy_from_slice(converted);
            }
        }
        Ok(())
    }

    /// Puts elements of a column-major file, from position `first` on, in their row-major places.
    fn place_by_columns(&self, first: usize, elements: &[u8], size: usize, out: &mut [u8]) {
        for (position, element) in (first..).zip(elements.chunks_exact(size)) {
            out[self.row_major(position) * size..][..size].copy_from_slice(element);
        }
    }

    /// Where the element at this position of the file belongs.
    fn row_major(&self, position: usize) -> usize {
        if !self.encoding.column_major {
            return position;
        }
        let place =
            |(rest, flat): (usize, usize), extent: &usize| (rest / extent, flat * extent + rest % extent);
        self.shape.iter().fold((position, 0), place).1
    }

    fn unrepresentable(&self, position: usize, value: f64, ty: ElementType) -> Error {
        let (mut index, mut flat) = (self.shape.clone(), self.row_major(position));
        for extent in index.iter_mut().rev() {
            (*extent, flat) = (flat % *extent, flat / *extent);
        }
        let value = format!("{value:?}");
        let (value, what) = (value.trim_end_matches(".0"), self.describe());
        Error::invalid(format!("element {index:?} of {what} is {value}, which does not fit in {ty}"))
            .with_help("change the values, or give the tensor a type that holds them")
    }
}

impl ArraySource for Entry {
    fn read(&self, ty: ElementType, out: &mut [u8]) -> Result<()> {
        let size = self.check_readable()?;
        self.with_bytes(self.npy_header().unwrap_or(0), |from| self.stream(from, size, ty, out))
    }
}

impl std::fmt::Debug for Location {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Nowhere => f.write_str("nowhere"),
            Self::Memory(_) => f.write_str("in memory"),
            Self::File(_, extent) => extent.fmt(f),
        }
    }
}
