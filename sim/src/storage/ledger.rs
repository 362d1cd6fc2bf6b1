//! The ledger of all the files that a run reads and writes. It alone decides what may be written where.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use backend::error::{Error, Result};

use super::destination::{Destination, resolve};
use super::source::{Inode, SourceFile, Version, inode};

/// Files are known by where they really are, however their paths are spelt.
#[derive(Clone, Debug, Default)]
pub(crate) struct Files {
    uses: BTreeMap<PathBuf, Use>,
    /// Finds a file under a name that no link leads to: a hard link, or the same name in another letter case.
    by_inode: BTreeMap<Inode, PathBuf>,
}

#[derive(Clone, Debug, Default)]
struct Use {
    /// What the run reads it as, such as "the gradients".
    read_as: Option<&'static str>,
    /// Present while every reading of the file allows an update in place.
    updatable: Option<Updatable>,
    /// What the run writes to it, such as "the outputs".
    written_as: Option<String>,
}

#[derive(Clone, Debug)]
struct Updatable {
    file: SourceFile,
    /// The tensors that start from this file's tensors of the same names.
    loaded: BTreeSet<String>,
}

/// A destination for tensors, which may be a file that they were loaded from.
#[derive(Clone, Debug)]
pub(crate) struct TensorDestination {
    pub destination: Destination,
    /// For an update in place, the names of the file's tensors that may be replaced.
    pub replaceable: Option<BTreeSet<String>>,
}

impl Files {
    /// Records a file that nothing may replace. It need not exist.
    pub fn protect(&mut self, path: &Path, read_as: &'static str) {
        let entry = self.entry(path);
        (entry.read_as, entry.updatable) = (Some(read_as), None);
    }

    /// Protects every file that another run reads.
    pub fn protect_all(&mut self, other: &Self) {
        for (path, used) in &other.uses {
            used.read_as.iter().for_each(|read_as| self.protect(path, read_as));
        }
    }

    /// Records a file from which these tensors are loaded. Only their own new values may replace them.
    pub fn load(&mut self, file: &SourceFile, read_as: &'static str, tensors: BTreeSet<String>) {
        let updatable = Some(Updatable { file: file.clone(), loaded: tensors });
        self.entry(&file.absolute).merge(Use { read_as: Some(read_as), updatable, written_as: None });
    }

    /// Allows no update in place of a file from which such a tensor is loaded.
    pub fn forbid_updates(&mut self, read_as: &'static str, is_protected: impl Fn(&str) -> bool) {
        for entry in self.uses.values_mut() {
            if entry.updatable.take_if(|file| file.loaded.iter().any(|name| is_protected(name))).is_some() {
                entry.read_as = Some(read_as);
            }
        }
    }

    /// Reserves a path for `content`, such as "the report". Only the same content may go there again.
    pub fn claim(&mut self, path: &Path, content: &str) -> Result<Destination> {
        Ok(self.reserve(path, content, false)?.destination)
    }

    /// As [`claim`](Self::claim), for tensors, which may update the file that they came from.
    pub fn claim_for_tensors(&mut self, path: &Path, content: &str) -> Result<TensorDestination> {
        self.reserve(path, content, true)
    }

    /// Records that the run itself has updated this file, so that it can do so again.
    pub fn refresh(&mut self, destination: &Destination) {
        if let (Some(updatable), Ok(now)) =
            (&mut self.entry(&destination.resolved).updatable, fs::metadata(&destination.resolved))
        {
            updatable.file.version = Version::of(&now);
        }
    }

    fn reserve(&mut self, path: &Path, content: &str, may_update: bool) -> Result<TensorDestination> {
        let destination = Destination::new(path)?;
        let old = fs::metadata(path).ok();
        // Pipes and devices hold nothing that could be lost.
        if old.as_ref().is_some_and(|old| !old.is_file()) {
            return Ok(TensorDestination { destination, replaceable: None });
        }
        let refusal = |clash: String| {
            Err(Error::invalid(format!("cannot write {content} to `{}`, which {clash}", path.display()))
                .with_help(format!("give {content} a file of its own")))
        };
        let entry = self.entry(&destination.resolved);
        let replaceable = match (&entry.written_as, entry.read_as, entry.updatable.as_ref().zip(old)) {
            (Some(other), ..) if other != content && !destination.is_stream => {
                return refusal(format!("is also for {other}"));
            }
            (_, _, Some((updatable, old))) if may_update && !destination.is_stream => {
                updatable.file.check_version(&old)?;
                Some(updatable.loaded.clone())
            }
            (_, Some(source), _) => return refusal(format!("this run reads as {source}")),
            _ => None,
        };
        entry.written_as = Some(content.to_owned());
        Ok(TensorDestination { destination, replaceable })
    }

    fn entry(&mut self, path: &Path) -> &mut Use {
        let inode_of = |path: &Path| inode(&fs::metadata(path).ok()?);
        let mut key = resolve(path).map_or_else(|_| path.to_owned(), |(resolved, _)| resolved);
        if let Some(own) = inode_of(&key) {
            match self.by_inode.get(&own) {
                // The number of a deleted file is given out again, so the other name must still have it.
                Some(other) if inode_of(other) == Some(own) => key = other.clone(),
                _ => drop(self.by_inode.insert(own, key.clone())),
            }
        }
        self.uses.entry(key).or_default()
    }
}

impl Use {
    fn merge(&mut self, other: Self) {
        match (self.read_as, &mut self.updatable, other.updatable) {
            (Some(_), Some(own), Some(other)) => own.loaded.extend(other.loaded),
            (Some(_), None, _) => {}
            (_, _, updatable) => (self.read_as, self.updatable) = (other.read_as, updatable),
        }
    }
}
