//! Where a program's baseline is, and reading it.

use std::path::{Path, PathBuf};

use backend::error::{Error, Result};
use traces::check::Baseline;

use crate::file::document::Document;

pub(super) const BASELINE_SUFFIX: &str = ".cycles.json";

pub(super) fn baseline_of(program: &Path) -> PathBuf {
    program.with_extension(&BASELINE_SUFFIX[1..])
}

/// Reads a baseline, or a saved summary as a baseline of one case.
pub(crate) fn read_baseline(path: &Path) -> Result<Baseline> {
    let document = Document::read(path)?;
    let json = document.root.to_serde(&|leaf| leaf.plain("a value").cloned())?;
    Baseline::from_json(json).map_err(|why| {
        Error::invalid(format!("cannot use `{}`: {why}", path.display()))
            .with_help("`ipusim check --bless` writes baselines, and `ipusim run --json` prints summaries")
    })
}
