//! Finds the programs and baselines in files and folders.

use std::path::{Path, PathBuf};

use backend::error::Error;
use rustc_hash::{FxHashMap, FxHashSet};
use walkdir::{DirEntry, WalkDir};

use super::baseline::{BASELINE_SUFFIX, baseline_of, read_baseline};
use crate::file::document::Document;
use crate::file::extension;

const EXTENSIONS: [&str; 2] = ["json", "jsonc"];

pub(super) enum Found {
    Program,
    /// A baseline without its program.
    Orphan,
    Unusable(Error),
}

/// Each once, in the order given, and by name within a folder.
pub(super) fn search(paths: &[PathBuf]) -> Vec<(PathBuf, Found)> {
    let mut found = Vec::new();
    for path in paths {
        let entries = WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter();
        for entry in entries.filter_entry(|entry| entry.depth() == 0 || !is_passed_over(entry)) {
            match entry {
                Ok(entry) if entry.file_type().is_dir() => {}
                Ok(entry) if is_baseline(entry.path()) => found.extend(program_of(entry.path())),
                Ok(entry) if entry.depth() == 0 || is_program(entry.path()) => {
                    found.push((entry.into_path(), Found::Program))
                }
                Ok(_) => {}
                Err(failure) => found.extend(unreadable(&failure)),
            }
        }
    }
    let mut seen = FxHashSet::default();
    found.retain(|(path, _)| seen.insert(place(path)));
    refuse_shared_baselines(&mut found);
    found
}

/// Hidden files, and build folders such as Cargo's, hold copies that nobody means to check.
fn is_passed_over(entry: &DirEntry) -> bool {
    entry.file_name().as_encoded_bytes().starts_with(b".") || entry.path().join("CACHEDIR.TAG").exists()
}

/// A link back to an outer folder hides nothing, and nor does a broken link that could be no program.
fn unreadable(failure: &walkdir::Error) -> Option<(PathBuf, Found)> {
    let (path, cause) = failure.path().zip(failure.io_error())?;
    let matters = failure.depth() == 0 || path.is_dir() || EXTENSIONS.contains(&extension(path).as_str());
    matters.then(|| (path.to_owned(), Found::Unusable(Error::io("read", path, cause))))
}

/// A baseline stands for its program.
fn program_of(baseline: &Path) -> Option<(PathBuf, Found)> {
    let mut programs =
        EXTENSIONS.iter().map(|extension| baseline.with_extension("").with_extension(extension));
    match programs.find(|program| is_program(program)) {
        Some(program) => Some((program, Found::Program)),
        None if read_baseline(baseline).is_ok_and(|baseline| baseline.from_code) => None,
        None => Some((baseline.to_owned(), Found::Orphan)),
    }
}

/// A link to a program has a baseline of its own, so only the folder is resolved.
fn place(path: &Path) -> PathBuf {
    let folder = path.with_file_name(".").canonicalize().ok();
    folder.zip(path.file_name()).map_or(path.into(), |(folder, name)| folder.join(name))
}

/// `a.json` and `a.jsonc` would both have `a.cycles.json`.
fn refuse_shared_baselines(found: &mut [(PathBuf, Found)]) {
    let mut owners: FxHashMap<PathBuf, Vec<PathBuf>> = FxHashMap::default();
    for (path, _) in found.iter().filter(|(_, found)| matches!(found, Found::Program)) {
        let twins = EXTENSIONS.iter().map(|extension| path.with_extension(extension));
        let own = owners.entry(place(&baseline_of(path))).or_default();
        own.extend(twins.filter(|twin| twin != path && is_program(twin)).chain([path.clone()]));
    }
    for (path, found) in found.iter_mut().filter(|(_, found)| matches!(found, Found::Program)) {
        let baseline = baseline_of(path);
        if let Some(other) = owners[&place(&baseline)].iter().find(|other| *other != path) {
            let (path, other, baseline) = (path.display(), other.display(), baseline.display());
            let error =
                Error::invalid(format!("`{path}` and `{other}` would share the baseline `{baseline}`"));
            *found = Found::Unusable(error.with_help("rename one of them"));
        }
    }
}

fn is_baseline(path: &Path) -> bool {
    path.as_os_str().as_encoded_bytes().ends_with(BASELINE_SUFFIX.as_bytes())
}

/// A file that cannot be read or parsed counts as one, so that a broken program is not passed over.
fn is_program(path: &Path) -> bool {
    EXTENSIONS.contains(&extension(path).as_str())
        && path.is_file()
        && Document::read(path).ok().is_none_or(|document| {
            let has = |key| document.root.member(key).is_some();
            // A saved summary has a `model` too, which names no file.
            has("program")
                || has("format")
                    && document.root.get("model").is_some_and(|model| model.get("file").is_some())
        })
}
