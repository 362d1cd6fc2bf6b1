//! Replaces several files together: all of them, or none.
//!
//! Each is first written to a temporary file in its own folder. On Linux that has no name, so not even a
//! killed process leaves one behind. Only when all are safely on disk are they renamed.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};

use atomic_write_file::AtomicWriteFile;
use backend::error::{Error, Result};
use backend::interrupt;
use tempfile::TempPath;

use super::destination::Destination;

/// Dropping it before [`commit`](Self::commit) leaves every old file as it was.
#[derive(Default)]
pub(crate) struct Transaction {
    staged: Vec<(Destination, AtomicWriteFile)>,
}

/// What a file's content is written to.
pub(crate) struct Sink<'a> {
    pub writer: BufWriter<&'a File>,
    /// False for a stream.
    pub can_seek: bool,
}

impl Transaction {
    /// Replaces one file with these bytes.
    pub fn write(destination: &Destination, bytes: impl AsRef<[u8]>) -> Result<()> {
        let mut transaction = Self::default();
        transaction.stage(destination, |sink| sink.writer.write_all(bytes.as_ref()))?;
        transaction.commit()
    }

    /// Writes a file's new content, which a stream gets at once. `content` may fail with an [`Error`] of ours,
    /// wrapped by [`io::Error::other`].
    pub fn stage<T>(
        &mut self,
        destination: &Destination,
        content: impl FnOnce(&mut Sink) -> io::Result<T>,
    ) -> Result<T> {
        let fill = |file: &File| {
            let writer = BufWriter::with_capacity(1 << 16, file);
            let mut sink = Sink { writer, can_seek: !destination.is_stream };
            let result = content(&mut sink)?;
            sink.writer.flush().map(|()| result)
        };
        let written = if destination.is_stream {
            destination.open_stream().and_then(|stream| fill(&stream))
        } else {
            AtomicWriteFile::open(&destination.resolved).and_then(|file| {
                let result = fill(&file)?;
                // A network file system may report a full disk only now.
                file.sync_all()?;
                self.staged.push((destination.clone(), file));
                Ok(result)
            })
        };
        written.map_err(|cause| {
            cause.downcast().unwrap_or_else(|cause| Error::io("write", &destination.path, &cause))
        })
    }

    pub fn commit(self) -> Result<()> {
        interrupt::check();
        without_signals(|| {
            let (mut replaced, mut remaining) = (Vec::new(), self.staged.len());
            for (destination, file) in self.staged {
                remaining -= 1;
                let old = (remaining > 0).then(|| OldFile::keep(&destination));
                if let Err(cause) = file.commit() {
                    replaced.into_iter().for_each(OldFile::restore);
                    return Err(Error::io("write", &destination.path, &cause));
                }
                replaced.extend(old);
            }
            Ok(())
        })
    }
}

/// What a destination held before it was replaced, in case a later file of the transaction fails.
struct OldFile {
    destination: Destination,
    /// A second name for the old file, or why there is none.
    link: io::Result<TempPath>,
}

impl OldFile {
    fn keep(destination: &Destination) -> Self {
        let path = &destination.resolved;
        let link =
            tempfile::Builder::new().make_in(path.with_file_name(""), |link| fs::hard_link(path, link));
        Self { destination: destination.clone(), link: link.map(|link| link.into_temp_path()) }
    }

    /// The failure that called for this is the one to report, so its own are dropped.
    fn restore(self) {
        match self.link {
            Ok(link) => drop(link.persist(&self.destination.resolved)),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
                drop(fs::remove_file(&self.destination.resolved));
            }
            Err(_) => {}
        }
    }
}

/// Makes Ctrl-C and other signals wait until the renames are done.
#[cfg(unix)]
fn without_signals<T>(work: impl FnOnce() -> T) -> T {
    use nix::sys::signal::{SigSet, SigmaskHow};
    let before = SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK);
    let result = work();
    let _ = before.and_then(|mask| mask.thread_set_mask());
    result
}

#[cfg(not(unix))]
fn without_signals<T>(work: impl FnOnce() -> T) -> T {
    work()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(folder: &tempfile::TempDir) -> Vec<String> {
        let entries = fs::read_dir(folder.path()).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    #[test]
    fn a_failed_write_leaves_the_old_file_and_no_temporary_one() {
        let folder = tempfile::tempdir().unwrap();
        let destination = Destination::new(&folder.path().join("kept")).unwrap();
        Transaction::write(&destination, "old").unwrap();
        let failed: Result<()> = Transaction::default().stage(&destination, |sink| {
            sink.writer.write_all(b"half")?;
            Err(io::Error::other("disk full"))
        });
        assert!(failed.unwrap_err().message().ends_with("kept`: disk full"));
        assert_eq!(fs::read_to_string(&destination.path).unwrap(), "old");
        assert_eq!(names(&folder), ["kept"]);
    }

    #[test]
    fn a_failed_rename_undoes_those_before_it() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("old"), "old").unwrap();
        let mut transaction = Transaction::default();
        for name in ["old", "new", "blocked"] {
            let destination = Destination::new(&folder.path().join(name)).unwrap();
            transaction.stage(&destination, |sink| sink.writer.write_all(b"staged")).unwrap();
        }
        fs::create_dir(folder.path().join("blocked")).unwrap();
        assert!(transaction.commit().is_err());
        assert_eq!(fs::read_to_string(folder.path().join("old")).unwrap(), "old");
        assert!(!folder.path().join("new").exists());
    }

    #[test]
    fn a_new_file_has_ordinary_permissions() {
        let folder = tempfile::tempdir().unwrap();
        let [ours, plain] = ["ours", "plain"].map(|name| folder.path().join(name));
        Transaction::write(&Destination::new(&ours).unwrap(), "").unwrap();
        fs::write(&plain, "").unwrap();
        assert_eq!(fs::metadata(ours).unwrap().permissions(), fs::metadata(plain).unwrap().permissions());
    }
}
