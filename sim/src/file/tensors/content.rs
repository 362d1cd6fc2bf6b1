//! One tensor on its way into a file.

use std::borrow::Cow;
use std::io;

use backend::array::{Array, ArraySource};
use isa::ElementType;

use super::entry::Entry;
use super::stored::Stored;

pub(super) struct OutgoingTensor<'a> {
    pub name: &'a str,
    pub shape: &'a [usize],
    pub stored: Stored,
    pub content: Payload<'a>,
}

#[derive(Clone, Copy)]
pub(super) enum Payload<'a> {
    New(&'a Array),
    /// A tensor of another file, which is read only when it is written.
    Kept(&'a Entry),
}

impl OutgoingTensor<'_> {
    /// The elements as `stored`, row-major and little-endian.
    pub fn bytes(&self) -> io::Result<Cow<'_, [u8]>> {
        let kept = match self.content {
            Payload::New(array) => return Ok(array.bytes().into()),
            Payload::Kept(entry) if entry.encoding.stored == self.stored => entry.plain_bytes(),
            Payload::Kept(entry) => {
                let mut widened = vec![0f32; self.shape.iter().product()];
                let read = entry.read(ElementType::F32, bytemuck::cast_slice_mut(&mut widened));
                read.map(|()| bytemuck::cast_slice(&widened).to_vec())
            }
        };
        kept.map(Cow::Owned).map_err(io::Error::other)
    }
}
