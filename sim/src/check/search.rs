//! Finds the programs and baselines in files and folders.

use std::fs;
use std::path::{Path, PathBuf};

use rustc_hash::FxHashSet;

use super::read_baseline;
use crate::Error;
use crate::file::document::{Document, read_text};
use crate::file::{extension, io_error};

const BASELINE_SUFFIX: &str = ".cycles.json";

pub(super) enum Found {
    Program,
    /// A baseline without its program.
    Orphan,
    Unreadable(Error),
}

pub(super) fn baseline_of(program: &Path) -> PathBuf {
    program.with_extension(&BASELINE_SUFFIX[1..])
}

/// Each once, in the order given, and by name within a folder.
pub(super) fn search(paths: &[PathBuf]) -> Vec<(PathBuf, Found)> {
    let mut search = Search::default();
    for path in paths {
        match fs::metadata(path) {
            Ok(found) if found.is_dir() => search.folder(path),
            Ok(_) if is_baseline(path) => search.baseline(path),
            Ok(_) => search.add(path, Found::Program),
            Err(cause) => search.add(path, Found::Unreadable(io_error("read", path, &cause))),
        }
    }
    search.found
}

#[derive(Default)]
struct Search {
    found: Vec<(PathBuf, Found)>,
    seen: FxHashSet<PathBuf>,
}

impl Search {
    fn add(&mut self, path: &Path, found: Found) {
        // A link to a program has a baseline of its own, so only the folder is resolved.
        let folder = std::path::absolute(path).ok().and_then(|path| path.parent()?.canonicalize().ok());
        let place = folder.zip(path.file_name()).map_or(path.into(), |(folder, name)| folder.join(name));
        if self.seen.insert(place) {
            self.found.push((path.into(), found));
        }
    }

    fn folder(&mut self, folder: &Path) {
        if !self.seen.insert(folder.canonicalize().unwrap_or(folder.into())) {
            return;
        }
        let entries =
            fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        let mut paths: Vec<PathBuf> = match entries {
            Ok(paths) => paths,
            Err(cause) => {
                return self.found.push((folder.into(), Found::Unreadable(io_error("read", folder, &cause))));
            }
        };
        paths.sort();
        // Hidden files, and build folders such as Cargo's, hold copies that nobody means to check.
        paths.retain(|path| !file_name(path).starts_with('.') && !path.join("CACHEDIR.TAG").exists());
        for path in paths {
            if path.is_dir() {
                self.folder(&path);
            } else if is_baseline(&path) {
                self.baseline(&path);
            } else if extension(&path) == "json" && is_program(&path) {
                self.add(&path, Found::Program);
            }
        }
    }

    /// A baseline stands for its program.
    fn baseline(&mut self, path: &Path) {
        let stem = path.with_extension("");
        match ["json", "jsonc"]
            .map(|extension| stem.with_extension(extension))
            .iter()
            .find(|program| is_program(program))
        {
            Some(program) => self.add(program, Found::Program),
            None if read_baseline(path).is_ok_and(|baseline| baseline.from_code) => {}
            None => self.add(path, Found::Orphan),
        }
    }
}

fn file_name(path: &Path) -> std::borrow::Cow<'_, str> {
    path.file_name().unwrap_or_default().to_string_lossy()
}

fn is_baseline(path: &Path) -> bool {
    file_name(path).ends_with(BASELINE_SUFFIX)
}

/// A file that cannot be read counts if it may be a program, so that a broken one is not passed over.
fn is_program(path: &Path) -> bool {
    if !path.is_file() {
        return false;
    }
    let Ok(text) = read_text(path) else { return true };
    let (mentions_program, has_baseline) = (text.contains("\"program\""), baseline_of(path).exists());
    (mentions_program || has_baseline)
        && Document::parse("", text).ok().is_none_or(|document| document.root.member("program").is_some())
}
