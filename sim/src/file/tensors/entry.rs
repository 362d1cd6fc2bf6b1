//! One tensor of a file, and the streaming of its values.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::PathBuf;

use flate2::CrcReader;
use flate2::read::DeflateDecoder;
use isa::ElementType;

use super::convert::{Misfit, convert};
use super::malformed;
use super::stored::Stored;
use crate::array::Source;
use crate::file::io_error;
use crate::{Error, Result, interrupt};

#[derive(Debug)]
pub(crate) struct Entry {
    pub name: String,
    pub shape: Vec<usize>,
    pub path: PathBuf,
    pub(super) layout: Layout,
    pub(super) location: Location,
}

#[derive(Debug)]
pub(super) struct Layout {
    pub stored: Stored,
    pub big_endian: bool,
    pub column_major: bool,
}

#[derive(Debug)]
pub(super) enum Location {
    /// The file gives only the shape.
    Nowhere,
    Offset(u64),
    Held(super::held::Bytes),
    /// A member of a zip archive, whose first `header` bytes come before the elements.
    Member {
        offset: u64,
        bytes: u64,
        deflated: bool,
        header: u64,
        checksum: u32,
    },
}

/// Elements converted at a time, few enough to stay in the cache.
const BLOCK: usize = 1 << 13;

impl Layout {
    pub fn plain(stored: Stored) -> Self {
        Self { stored, big_endian: false, column_major: false }
    }
}

impl Entry {
    /// The type in the file, such as `bf16`.
    pub fn type_name(&self) -> &str {
        self.layout.stored.name()
    }

    pub fn is_float(&self) -> bool {
        self.layout.stored.is_float()
    }

    /// False for an entry of a JSON file of shapes.
    pub fn has_values(&self) -> bool {
        !matches!(self.location, Location::Nowhere)
    }

    /// Its name and file, for a message.
    pub fn describe(&self) -> String {
        match self.name.as_str() {
            "" => format!("`{}`", self.path.display()),
            name => format!("`{name}` in `{}`", self.path.display()),
        }
    }

    /// The bytes of an element, or else why the values cannot be read.
    pub fn check_readable(&self) -> Result<usize> {
        if !self.has_values() {
            return Err(Error::invalid(format!("{} has a shape but no values", self.describe())));
        }
        self.layout.stored.size().ok_or_else(|| {
            Error::invalid(format!(
                "{} has the type `{}`, which cannot be converted",
                self.describe(),
                self.type_name()
            ))
            .with_help("save it as floats, integers or booleans")
        })
    }

    fn open_at(&self, offset: u64) -> Result<File> {
        let seek = |mut file: File| file.seek(SeekFrom::Start(offset)).map(|_| file);
        File::open(&self.path).and_then(seek).map_err(|cause| self.unreadable(&cause))
    }

    fn unreadable(&self, cause: &io::Error) -> Error {
        match cause.kind() {
            io::ErrorKind::UnexpectedEof | io::ErrorKind::InvalidData | io::ErrorKind::InvalidInput => {
                self.damaged()
            }
            _ => io_error("read", &self.path, cause),
        }
    }

    fn damaged(&self) -> Error {
        malformed(&self.path, format!("the values of `{}` are damaged or cut short", self.name))
    }

    fn stream(&self, from: &mut dyn Read, size: usize, ty: ElementType, out: &mut [u8]) -> Result<()> {
        let Layout { stored, big_endian, column_major } = &self.layout;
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
                .map_err(|Misfit(at, value)| self.misfit(first + at, value, ty))?;
            if *column_major {
                for (position, element) in (first..).zip(converted.chunks_exact(ty.size())) {
                    out[self.row_major(position) * ty.size()..][..ty.size()].copy_from_slice(element);
                }
            } else {
                out[first * ty.size()..][..converted.len()].copy_from_slice(converted);
            }
        }
        Ok(())
    }

    /// Where the element at this position of the file belongs.
    fn row_major(&self, position: usize) -> usize {
        if !self.layout.column_major {
            return position;
        }
        let place =
            |(rest, flat): (usize, usize), extent: &usize| (rest / extent, flat * extent + rest % extent);
        self.shape.iter().fold((position, 0), place).1
    }

    fn misfit(&self, position: usize, value: f64, ty: ElementType) -> Error {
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

impl Source for Entry {
    /// Opens the file afresh, so that threads share no position and many shards hold no descriptors.
    fn read(&self, ty: ElementType, out: &mut [u8]) -> Result<()> {
        let size = self.check_readable()?;
        match self.location {
            Location::Nowhere => Ok(()),
            Location::Held(ref bytes) => self.stream(&mut bytes.get(), size, ty, out),
            Location::Offset(offset) => self.stream(&mut self.open_at(offset)?, size, ty, out),
            Location::Member { offset, bytes, deflated, header, checksum } => {
                let packed = self.open_at(offset)?.take(bytes);
                let unpacked: Box<dyn Read> =
                    if deflated { Box::new(DeflateDecoder::new(packed)) } else { Box::new(packed) };
                let mut member = CrcReader::new(unpacked);
                let skip =
                    |from: &mut dyn Read| io::copy(from, &mut io::sink()).map_err(|e| self.unreadable(&e));
                skip(&mut member.by_ref().take(header))?;
                self.stream(&mut member, size, ty, out)?;
                // The archive may understate what follows, so one more byte is all that is asked for.
                let is_whole = skip(&mut member.by_ref().take(1))? == 0;
                if is_whole && member.crc().sum() == checksum { Ok(()) } else { Err(self.damaged()) }
            }
        }
    }
}
