//! A file that a run reads, as it was when the run first opened it.

use std::fs::{File, Metadata};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use backend::error::{Error, Result};

/// Values are read long after a file's header, so each read first makes sure that it is still the same file.
#[derive(Clone, Debug)]
pub(crate) struct SourceFile {
    /// As the user spelt it.
    pub path: PathBuf,
    /// It stays right if the process moves to another folder.
    pub(super) absolute: PathBuf,
    pub(super) version: Version,
}

/// Changes whenever a file is replaced or written to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Version {
    inode: Option<Inode>,
    bytes: u64,
    modified: Option<SystemTime>,
}

/// A device and a file's number on it, which all the names of one file share.
pub(super) type Inode = (u64, u64);

impl SourceFile {
    /// Opens a file for the first time.
    pub fn open(path: &Path) -> Result<(Self, File)> {
        let open = || {
            let file = File::open(path)?;
            let (absolute, version) = (std::path::absolute(path)?, Version::of(&file.metadata()?));
            Ok((Self { path: path.to_owned(), absolute, version }, file))
        };
        open().map_err(|cause| Error::io("read", path, &cause))
    }

    pub fn bytes(&self) -> u64 {
        self.version.bytes
    }

    /// Reads from the file again. It is an error if the file has changed, before or during the reading.
    pub fn read_again<T>(&self, read: impl FnOnce(&File) -> Result<T>) -> Result<T> {
        let unreadable = |cause| Error::io("read", &self.path, &cause);
        let file = File::open(&self.absolute).map_err(unreadable)?;
        let check = || self.check_version(&file.metadata().map_err(unreadable)?);
        check()?;
        let content = read(&file);
        check().and(content)
    }

    pub(super) fn check_version(&self, now: &Metadata) -> Result<()> {
        if Version::of(now) != self.version {
            return Err(Error::invalid(format!(
                "`{}` changed while the run was using it",
                self.path.display()
            ))
            .with_help("run again once nothing else writes to it"));
        }
        Ok(())
    }
}

impl Version {
    pub fn of(metadata: &Metadata) -> Self {
        Self { inode: inode(metadata), bytes: metadata.len(), modified: metadata.modified().ok() }
    }
}

#[cfg(unix)]
pub(super) fn inode(metadata: &Metadata) -> Option<Inode> {
    use std::os::unix::fs::MetadataExt;
    Some((metadata.dev(), metadata.ino()))
}

#[cfg(not(unix))]
pub(super) fn inode(_: &Metadata) -> Option<Inode> {
    None
}
