//! One tensor on its way into a file.

use std::borrow::Cow;
use std::io;

use isa::ElementType;

use super::entry::Entry;
use super::stored::Stored;
use crate::array::{Array, Source};

pub(super) struct Item<'a> {
    pub name: &'a str,
    pub shape: &'a [usize],
    pub stored: Stored,
    pub content: Content<'a>,
}

#[derive(Clone, Copy)]
pub(super) enum Content<'a> {
    New(&'a Array),
    /// A tensor of another file, which is read only when it is written.
    Kept(&'a Entry),
}

impl Item<'_> {
    /// The elements as `stored`, row-major and little-endian.
    pub fn bytes(&self) -> io::Result<Cow<'_, [u8]>> {
        let kept = match self.content {
            Content::New(array) => return Ok(array.bytes().into()),
            Content::Kept(entry) if entry.encoding.stored == self.stored => entry.plain_bytes(),
            Content::Kept(entry) => {
                let mut widened = vec![0f32; self.shape.iter().product()];
                let read = entry.read(ElementType::F32, bytemuck::cast_slice_mut(&mut widened));
                read.map(|()| bytemuck::cast_slice(&widened).to_vec())
            }
        };
        kept.map(Cow::Owned).map_err(io::Error::other)
    }
}
