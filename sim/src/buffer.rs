//! Bytes that start on a cache line, so that any element type, and any vector, is aligned in them.

use std::ops::{Deref, DerefMut};

use crate::{Error, Result};

const LINE: usize = 64;

#[derive(Default)]
pub(crate) struct Buffer {
    bytes: Box<[u8]>,
    start: usize,
    len: usize,
}

impl Buffer {
    pub fn zeroed(len: usize) -> Self {
        Self::within(vec![0; len + LINE].into(), len)
    }

    /// For sizes that a program chooses, which the host may not be able to hold.
    pub fn try_zeroed(len: usize, name: &str) -> Result<Self> {
        bytemuck::try_zeroed_slice_box(len + LINE).map(|bytes| Self::within(bytes, len)).map_err(|()| {
            Error::limit(format!("this computer has no room for the {len} bytes of `{name}`"))
                .with_help("`--timing-only` gives the cycles without holding the values")
        })
    }

    pub fn holding(bytes: &[u8]) -> Self {
        let mut buffer = Self::zeroed(bytes.len());
        buffer.copy_from_slice(bytes);
        buffer
    }

    fn within(bytes: Box<[u8]>, len: usize) -> Self {
        Self { start: bytes.as_ptr().addr().wrapping_neg() % LINE, bytes, len }
    }

    /// At least `len` bytes of working space, with whatever was left in them.
    pub fn space(&mut self, len: usize) -> &mut [u8] {
        if self.len < len || self.bytes.is_empty() {
            *self = Self::zeroed(len.next_power_of_two());
        }
        &mut self[..len]
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes[self.start..self.start + self.len]
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.bytes[self.start..self.start + self.len]
    }
}

impl Clone for Buffer {
    fn clone(&self) -> Self {
        if self.len == 0 { Self::default() } else { Self::holding(self) }
    }
}

impl PartialEq for Buffer {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl Eq for Buffer {}

impl std::fmt::Debug for Buffer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} bytes", self.len)
    }
}
