//! Tells a tensor file's format by its content, since files get renamed.

use std::io::{Read, Seek};
use std::path::Path;
use std::sync::Arc;

use backend::error::{Error, Result};

use super::collection::Contents;
use super::entry::malformed;
use super::{npy, npz, safetensors};
use crate::storage::SourceFile;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Format {
    Npy,
    Npz,
    Safetensors,
}

pub(super) fn open(path: &Path) -> Result<(Format, Contents)> {
    let unreadable = |cause| Error::io("read", path, &cause);
    // Opening a pipe would wait for its writer.
    if !path.metadata().map_err(unreadable)?.is_file() {
        return Err(malformed(path, "it is a pipe or a device").with_help("save it as a file first"));
    }
    let (source, mut file) = SourceFile::open(path)?;
    let (source, mut start) = (Arc::new(source), Vec::new());
    file.by_ref().take(16).read_to_end(&mut start).and_then(|_| file.rewind()).map_err(unreadable)?;
    Ok(match start[..] {
        _ if start.starts_with(npy::MAGIC) => (Format::Npy, vec![npy::open(source, file)?].into()),
        // The format lets white space come before its header's opening brace.
        [_, _, _, _, 0, 0, 0, 0, b'{' | b' ' | b'\t' | b'\n' | b'\r', ..] => {
            (Format::Safetensors, safetensors::open(&source, file)?)
        }
        [b'P', b'K', ..] => (Format::Npz, npz::open(&source, file)?.into()),
        [] => return Err(malformed(path, "it is empty")),
        _ if start.starts_with(b"version https:") => {
            return Err(malformed(path, "it is a Git LFS pointer")
                .with_help("fetch the real file with `git lfs pull`"));
        }
        _ => {
            return Err(malformed(path, "it does not start as a `.npy`, `.npz` or `.safetensors` file does"));
        }
    })
}
