//! Where a path really leads, and whether that can be written.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use atomic_write_file::AtomicWriteFile;
use backend::error::{Error, Result};

/// A place that a run may write to. Only the [ledger](super::Files) hands these out.
#[derive(Clone, Debug)]
pub(crate) struct Destination {
    /// As the user spelt it.
    pub path: PathBuf,
    /// With every symbolic link followed.
    pub(super) resolved: PathBuf,
    /// A pipe, a device or an open descriptor, which is appended to and never replaced.
    pub(super) is_stream: bool,
}

impl Destination {
    /// Fails now if writing would fail after a long run.
    pub(super) fn new(path: &Path) -> Result<Self> {
        let check = || {
            let (resolved, is_descriptor) = resolve(path)?;
            let old = fs::metadata(path).ok();
            if resolved.is_dir() || path.to_string_lossy().ends_with(std::path::is_separator) {
                return Err(io::Error::other("it is a folder"));
            }
            let is_stream =
                is_descriptor || old.as_ref().is_some_and(|old| !old.is_file()) || own_stream(path).is_some();
            if !is_stream {
                // A rename would replace a read-only file without complaint.
                if old.is_some_and(|old| old.permissions().readonly()) {
                    return Err(io::Error::other("it is read-only"));
                } else if resolved.exists() {
                    File::options().append(true).open(&resolved)?;
                }
                AtomicWriteFile::open(&resolved)?.discard()?;
            }
            Ok(Self { path: path.to_owned(), resolved, is_stream })
        };
        check().map_err(|cause| Error::io("write", path, &cause))
    }

    pub(super) fn open_stream(&self) -> io::Result<File> {
        own_stream(&self.path).map_or_else(|| File::options().append(true).open(&self.path), Ok)
    }
}

/// Follows symbolic links, even to a file that does not exist yet. Also says whether one of them names a
/// descriptor of this process, as `/dev/stdout` does.
pub(super) fn resolve(path: &Path) -> io::Result<(PathBuf, bool)> {
    const MOST_LINKS: usize = 40;
    let descriptors = fs::canonicalize("/dev/fd").ok();
    let (mut path, mut is_descriptor) = (std::path::absolute(path)?, false);
    for _ in 0..MOST_LINKS {
        let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else {
            return Ok((fs::canonicalize(&path)?, false));
        };
        let folder = fs::canonicalize(folder).map_err(|cause| match cause.kind() {
            io::ErrorKind::NotFound => io::Error::other("its folder does not exist"),
            _ => cause,
        })?;
        is_descriptor |= descriptors.as_ref() == Some(&folder);
        match fs::read_link(folder.join(name)) {
            Ok(target) => path = folder.join(target),
            Err(_) => return Ok((folder.join(name), is_descriptor)),
        }
    }
    Err(io::Error::other("its symbolic links go round in a circle"))
}

/// Stdout or stderr, if the path leads to the same file. Sharing their position keeps what is printed whole.
#[cfg(unix)]
fn own_stream(path: &Path) -> Option<File> {
    use std::os::fd::AsFd;

    use super::source::inode;

    let wanted = inode(&fs::metadata(path).ok()?);
    let streams = [io::stdout().as_fd().try_clone_to_owned(), io::stderr().as_fd().try_clone_to_owned()];
    let mut streams = streams.into_iter().flatten().map(File::from);
    streams.find(|stream| stream.metadata().is_ok_and(|found| inode(&found) == wanted))
}

#[cfg(not(unix))]
fn own_stream(_: &Path) -> Option<File> {
    None
}
