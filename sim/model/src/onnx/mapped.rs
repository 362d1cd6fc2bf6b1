//! Maps a file into memory, so that a model's weights are read only when they are used, and never held twice.

#![allow(unsafe_code)]

use std::fs::File;
use std::io;

use bytes::Bytes;
use memmap2::Mmap;

pub(super) fn map(file: &File) -> io::Result<Bytes> {
    // SAFETY: the map is only read. Another process may still write to the file, which no reader can prevent. Every
    // length is checked against the map, and the run makes sure that the file is unchanged before it reads weights.
    unsafe { Mmap::map(file) }.map(Bytes::from_owner)
}
