//! Writes a file beside its target and then renames it, so that a failure loses nothing.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use parking_lot::Mutex;
use tempfile::NamedTempFile;

use super::io_error;
use crate::{Result, interrupt};

/// Replaces the file at `path` with what `content` writes.
pub(crate) fn write_with<T>(
    path: &Path,
    content: impl FnOnce(&mut BufWriter<&File>) -> io::Result<T>,
) -> Result<T> {
    let fill = |file: &File| {
        let mut writer = BufWriter::with_capacity(1 << 16, file);
        let result = content(&mut writer)?;
        writer.flush().map(|()| result)
    };
    let written = if is_stream(path) {
        File::create(path).and_then(|file| fill(&file))
    } else {
        Draft::beside(path).and_then(|draft| {
            let result = fill(draft.file.as_file())?;
            draft.publish().map(|()| result)
        })
    };
    written.map_err(|cause| io_error("write", path, &cause))
}

/// Replaces the file at `path` with these bytes.
pub(crate) fn write(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    write_with(path, |writer| writer.write_all(content.as_ref()))
}

/// Fails now if writing would fail after a long run.
pub(crate) fn check_writable(path: &Path) -> Result<()> {
    if is_stream(path) {
        Ok(())
    } else {
        Draft::beside(path).map(drop).map_err(|cause| io_error("write", path, &cause))
    }
}

/// A pipe or a device, which a rename would destroy.
fn is_stream(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|found| !found.is_file() && !found.is_dir())
}

/// The drafts that exist.
static DRAFTS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// Removes every draft, and lets no other be started. It is for a process that is about to end.
pub(crate) fn abandon_drafts() {
    // The lock may be this thread's own, if memory ran out while it was held.
    if let Some(drafts) = DRAFTS.try_lock_for(Duration::from_secs(1)) {
        drafts.iter().for_each(|draft| drop(fs::remove_file(draft)));
        std::mem::forget(drafts);
    }
}

/// It is removed unless it is published.
struct Draft {
    file: NamedTempFile,
    target: PathBuf,
    // Last, so that it is listed for as long as it exists.
    _listing: Listing,
}

struct Listing(PathBuf);

impl Draft {
    /// A symbolic link is written through.
    fn beside(path: &Path) -> io::Result<Self> {
        let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        let folder = match target.parent() {
            Some(folder) if !target.is_dir() && !path.to_string_lossy().ends_with('/') => folder,
            _ => return Err(io::Error::other("it is a folder")),
        };
        if !folder.is_dir() {
            return Err(io::Error::other("its folder does not exist"));
        }
        let mut drafts = DRAFTS.lock();
        // Opened as any other file is, so that it gets ordinary permissions.
        let file =
            tempfile::Builder::new().prefix(".ipusim-").make_in(folder, |path| File::create_new(path))?;
        drafts.push(file.path().to_owned());
        drop(drafts);
        let draft = Self { _listing: Listing(file.path().to_owned()), file, target };
        if let Ok(old) = fs::metadata(&draft.target) {
            draft.file.as_file().set_permissions(old.permissions())?;
        }
        Ok(draft)
    }

    fn publish(self) -> io::Result<()> {
        let (file, path) = self.file.into_parts();
        // A network file system reports a full disk only on closing, and dropping a file ignores that.
        #[cfg(unix)]
        nix::unistd::close(file)?;
        #[cfg(not(unix))]
        drop(file);
        interrupt::check();
        path.persist(self.target)?;
        Ok(())
    }
}

impl Drop for Listing {
    fn drop(&mut self) {
        DRAFTS.lock().retain(|draft| *draft != self.0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_write_leaves_the_old_file_and_no_draft() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("kept");
        write(&path, "old").unwrap();
        let failed: Result<()> = write_with(&path, |writer| {
            writer.write_all(b"half")?;
            Err(io::Error::other("disk full"))
        });
        assert!(failed.unwrap_err().message().ends_with("kept`: disk full"));
        assert_eq!(fs::read_to_string(&path).unwrap(), "old");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }

    #[test]
    fn a_new_file_has_ordinary_permissions() {
        let folder = tempfile::tempdir().unwrap();
        let [ours, plain] = ["ours", "plain"].map(|name| folder.path().join(name));
        write(&ours, "").unwrap();
        fs::write(&plain, "").unwrap();
        assert_eq!(fs::metadata(ours).unwrap().permissions(), fs::metadata(plain).unwrap().permissions());
    }
}
