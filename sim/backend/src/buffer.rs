//! Bytes that start on a cache line, so that any element type, and any vector, is aligned in them.

use std::ops::{Deref, DerefMut};

use memmap2::MmapMut;

use crate::error::{Error, Result};

const LINE: usize = 64;
const HUGE_PAGE: usize = 2 << 20;

#[derive(Default)]
pub struct Buffer {
    heap: Box<[u8]>,
    /// Large buffers are mapped instead, as huge pages are several times quicker to touch for the first time.
    pages: Option<MmapMut>,
    start: usize,
    len: usize,
}

impl Buffer {
    pub fn zeroed(len: usize) -> Self {
        let heap: Box<[u8]> = vec![0; len + LINE].into();
        Self { start: heap.as_ptr().addr().wrapping_neg() % LINE, heap, pages: None, len }
    }

    /// For sizes that a program chooses, which the host may not be able to hold.
    pub fn try_zeroed(len: usize, name: &str) -> Result<Self> {
        if len < HUGE_PAGE {
            return Ok(Self::zeroed(len));
        }
        let pages = MmapMut::map_anon(len.saturating_add(HUGE_PAGE)).map_err(|_| {
            Error::limit(format!("this computer has no room for the {len} bytes of `{name}`"))
                .with_help("`--timing-only` gives the cycles without holding the values")
        })?;
        let start = pages.as_ptr().addr().wrapping_neg() % HUGE_PAGE;
        // It is only advice, and covers whole huge pages alone, so that no memory is wasted.
        #[cfg(target_os = "linux")]
        drop(pages.advise_range(memmap2::Advice::HugePage, start, len / HUGE_PAGE * HUGE_PAGE));
        Ok(Self { heap: Box::default(), pages: Some(pages), start, len })
    }

    pub fn holding(bytes: &[u8]) -> Self {
        let mut buffer = Self::zeroed(bytes.len());
        buffer.copy_from_slice(bytes);
        buffer
    }

    /// At least `len` bytes of working space, with whatever was left in them.
    pub fn space(&mut self, len: usize) -> &mut [u8] {
        if self.len < len.max(1) {
            *self = Self::zeroed(len.next_power_of_two());
        }
        &mut self[..len]
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.pages.as_deref().unwrap_or(&self.heap)[self.start..][..self.len]
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.pages.as_deref_mut().unwrap_or(&mut self.heap)[self.start..][..self.len]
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
